//! A cache that the manager can do without, such as that of a CRD that may not be installed.
//!
//! Its informer always runs. While the kind is absent the store is empty at the version
//! [`ABSENT`], and the watch is a poll of discovery. So nothing is started or stopped, and a reader
//! sees the objects and the kind's presence change together.

use std::{cmp::Ordering, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use kube::core::ApiResource;
use parking_lot::Mutex;

use crate::{
    cluster::{api::Kind, discovery::Discovery, wire::ListWatch},
    source::{Feed, FeedEvent, FeedStream, News, SourceError, async_trait},
    store::ABSENT,
};

const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// What one user of a cache says of it. The greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Optional,
    Required,
}

/// What all the users of one cache have said. Nothing else is locked while its lock is.
#[derive(Default)]
pub(super) struct Needs(Mutex<Option<Need>>);

impl Needs {
    pub(super) fn add(&self, need: Need) {
        let mut greatest = self.0.lock();
        *greatest = (*greatest).max(Some(need));
    }

    pub(super) fn is_optional(&self) -> bool {
        *self.0.lock() == Some(Need::Optional)
    }
}

/// Tells whether a kind is installed. A list cannot, because without a permission it gets a 403
/// either way.
#[derive(Clone)]
pub(super) struct Probe {
    pub(super) discovery: Arc<Discovery>,
    pub(super) resource: ApiResource,
}

impl Probe {
    async fn is_installed(&self) -> Result<bool, SourceError> {
        let answer = self.discovery.is_served(&self.resource).await;
        answer.map_err(|error| SourceError::retry(error.to_string()))
    }
}

/// Passes everything on to `present`, unless the cache is optional.
pub(super) struct OptionalFeed {
    pub(super) present: ListWatch,
    pub(super) needs: Arc<Needs>,
    pub(super) probe: Probe,
}

fn absent<K: Kind>(news: News<K>) -> FeedEvent<K> {
    FeedEvent {
        version: ABSENT.to_owned(),
        news,
    }
}

/// A 404 is no refusal, so it leaves the manager ready. The next list asks discovery.
fn excuse(error: SourceError) -> SourceError {
    if error.is_missing {
        SourceError::relist("its CRD has been removed")
    } else {
        error
    }
}

fn excused<K: Kind>(
    opened: Result<FeedStream<K>, SourceError>,
) -> Result<FeedStream<K>, SourceError> {
    Ok(opened.map_err(excuse)?.map_err(excuse).boxed())
}

#[async_trait]
impl<K: Kind> Feed<K> for OptionalFeed {
    async fn list(&self) -> Result<FeedStream<K>, SourceError> {
        if !self.needs.is_optional() {
            return self.present.list().await;
        }
        if self.probe.is_installed().await? {
            return excused(self.present.list().await);
        }
        Ok(stream::iter([Ok(absent(News::Listed))]).boxed())
    }

    async fn watch(&self, after: &str) -> Result<FeedStream<K>, SourceError> {
        if after == ABSENT {
            let poll = |probe: Probe| async move {
                tokio::time::sleep(POLL_INTERVAL).await;
                if probe.is_installed().await? {
                    return Err(SourceError::relist("its CRD has been installed"));
                }
                Ok(Some((absent(News::Bookmark), probe)))
            };
            return Ok(stream::try_unfold(self.probe.clone(), poll).boxed());
        }
        let opened = self.present.watch(after).await;
        if self.needs.is_optional() {
            excused(opened)
        } else {
            opened
        }
    }

    async fn compare_with(&self, version: &str) -> Result<Option<Ordering>, SourceError> {
        if version == ABSENT {
            return Ok(None);
        }
        let order = Feed::<K>::compare_with(&self.present, version).await;
        if self.needs.is_optional() {
            order.map_err(excuse)
        } else {
            order
        }
    }
}
