//! A list in pages, whose objects are handed over as they arrive.

use super::{
    body::FrameReader,
    codecs::{Frame, list_framer},
    collection::Collection,
    error::{FrameError, ReadError},
    frame::ListFramer,
};
use crate::cluster::client::ListSlot;

pub(crate) const PAGE_SIZE: usize = 500;

/// A consistent list. It never asks for `resourceVersion` 0, which a lagging replica may answer
/// from the past.
pub(crate) struct Pages {
    collection: Collection,
    /// The page that is being read.
    page: Option<Page>,
    /// Empty if the list is not paged.
    limit: String,
    /// Empty until the first page has ended.
    continue_token: String,
}

struct Page {
    reader: FrameReader<dyn ListFramer>,
    _slot: ListSlot,
}

pub(crate) enum Listed {
    Item(Frame),
    End { resource_version: String },
}

impl Pages {
    pub(crate) fn new(collection: Collection) -> Self {
        Self {
            collection,
            page: None,
            limit: PAGE_SIZE.to_string(),
            continue_token: String::new(),
        }
    }

    /// Everything in one reply, which needs no continue token that could expire.
    pub(super) fn unpaged(collection: Collection) -> Self {
        Self {
            limit: String::new(),
            ..Self::new(collection)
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
                    let parameters = [("limit", &*self.limit), ("continue", &*self.continue_token)];
                    unopened.insert(open(&self.collection, &parameters).await?)
                }
            };
            if let Some(item) = page.reader.next().await? {
                return Ok(Listed::Item(item));
            }
            let end = page.reader.framer.end()?;
            self.page = None;
            let Some(token) = end.continue_token else {
                return Ok(Listed::End {
                    resource_version: end.resource_version,
                });
            };
            // The same token would give the same page for ever.
            if token == self.continue_token {
                return Err(FrameError::Malformed.into());
            }
            self.continue_token = token;
        }
    }
}

async fn open(collection: &Collection, parameters: &[(&str, &str)]) -> Result<Page, ReadError> {
    let opened = collection.list(parameters).await?;
    let framer = list_framer(opened.format, collection.size_limit);
    Ok(Page {
        reader: FrameReader::new(opened.body, opened.format, framer),
        _slot: opened.slot,
    })
}

/// The `resourceVersion` that the server has reached, from a consistent list of one item.
pub(crate) async fn current_resource_version(collection: &Collection) -> Result<String, ReadError> {
    // With selectors the server might scan the collection for one match. But an account may be
    // allowed only a list that names its object.
    let mut collection = if collection.scope.fields.contains("metadata.name=") {
        collection.clone()
    } else {
        collection.without_selectors()
    };
    collection.metadata_only = true;
    let ask = async || {
        let mut page = open(&collection, &[("limit", "1")]).await?;
        while page.reader.next().await?.is_some() {}
        Ok(page.reader.framer.end()?.resource_version)
    };
    match ask().await {
        Err(ReadError::Frame(FrameError::Protobuf(_))) => {
            collection.formats.give_up_protobuf();
            ask().await
        }
        answer => answer,
    }
}
