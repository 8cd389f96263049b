//! A list in pages, whose objects are handed over as they arrive.

use bytes::Bytes;

use super::{
    body::FrameReader,
    collection::Collection,
    error::{FrameError, ReadError},
    json::{Items, list_end},
};

const PAGE_SIZE: &str = "500";

/// A consistent list. It never asks for `resourceVersion` 0, which a lagging replica may answer
/// from the past.
pub(crate) struct Pages {
    collection: Collection,
    /// The page that is being read.
    page: Option<FrameReader<Items>>,
    /// Empty until the first page has ended.
    continue_token: String,
}

pub(crate) enum Listed {
    Item(Bytes),
    End { resource_version: String },
}

impl Pages {
    pub(crate) fn new(collection: Collection) -> Self {
        Self {
            collection,
            page: None,
            continue_token: String::new(),
        }
    }

    pub(super) fn collection(&self) -> &Collection {
        &self.collection
    }

    pub(crate) async fn next(&mut self) -> Result<Listed, ReadError> {
        loop {
            let page = match &mut self.page {
                Some(page) => page,
                unopened => {
                    let parameters = [("limit", PAGE_SIZE), ("continue", &self.continue_token)];
                    unopened.insert(open(&self.collection, &parameters).await?)
                }
            };
            if let Some(item) = page.next().await? {
                return Ok(Listed::Item(item));
            }
            let end = list_end(page.framer.envelope())?;
            let Some(token) = end.continue_token else {
                return Ok(Listed::End {
                    resource_version: end.resource_version,
                });
            };
            // The same token would give the same page for ever.
            if token == self.continue_token {
                return Err(FrameError::Malformed.into());
            }
            self.page = None;
            self.continue_token = token;
        }
    }
}

async fn open(
    collection: &Collection,
    parameters: &[(&str, &str)],
) -> Result<FrameReader<Items>, ReadError> {
    let body = collection.list(parameters).await?;
    Ok(FrameReader::new(body, Items::new(collection.size_limit)))
}

/// The `resourceVersion` that the server has reached, from a consistent list of one item.
pub(super) async fn current_resource_version(collection: &Collection) -> Result<String, ReadError> {
    // With selectors the server might scan the collection for one match. But an account may be
    // allowed only a list that names its object.
    let mut collection = if collection.scope.fields.contains("metadata.name=") {
        collection.clone()
    } else {
        collection.without_selectors()
    };
    collection.metadata_only = true;
    let mut page = open(&collection, &[("limit", "1")]).await?;
    while page.next().await?.is_some() {}
    Ok(list_end(page.framer.envelope())?.resource_version)
}
