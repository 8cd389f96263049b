//! The [`Feed`] of one Kubernetes collection: a streaming list if the server has them,
//! otherwise pages.

use std::{
    cmp::Ordering,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use futures::{StreamExt, stream};

use super::{
    codecs::Decoder,
    collection::Collection,
    error::ReadError,
    open_watch::{OpenWatch, Purpose},
    pages::{Listed, Pages, current_resource_version},
    policy::Policy,
    strategy::ListStrategy,
};
use crate::{
    cluster::{api::Kind, claims::ClaimReader, client::ListSlot},
    source::{Feed, FeedEvent, FeedStream, News, SourceError, async_trait},
};

pub(crate) struct ListWatch {
    collection: Collection,
    decoder: Decoder,
    strategy: Arc<ListStrategy>,
    /// Set from an expired continue token until a list ends. New pages could be as slow.
    token_expired: Arc<AtomicBool>,
}

impl ListWatch {
    pub(crate) fn new(
        collection: Collection,
        policy: Policy,
        strategy: Arc<ListStrategy>,
        claims: Arc<ClaimReader>,
    ) -> Self {
        let decoder = Decoder::new(&collection.scope.resource, policy, claims);
        Self {
            collection,
            decoder,
            strategy,
            token_expired: Arc::default(),
        }
    }

    async fn open_watch(
        &self,
        parameters: &[(&str, &str)],
        purpose: Purpose,
        slot: ListSlot,
    ) -> Result<OpenWatch, ReadError> {
        Ok(OpenWatch::new(
            self.collection.watch(parameters, slot).await?,
            purpose,
            self.collection.clone(),
            self.decoder.clone(),
            self.strategy.clone(),
        ))
    }

    /// `None` if the server has no streaming lists.
    async fn streaming_list<K: Kind>(&self) -> Result<Option<FeedStream<K>>, ReadError> {
        let slot = self.collection.transport.list_slot().await;
        // Another partition may have found that out while this one waited.
        if !self.strategy.should_stream() {
            return Ok(None);
        }
        let parameters = [
            ("sendInitialEvents", "true"),
            ("resourceVersionMatch", "NotOlderThan"),
            // The timeout covers the list too, so it is long.
            ("timeoutSeconds", "3600"),
        ];
        let mut watch = match self.open_watch(&parameters, Purpose::List, slot).await {
            Ok(watch) => watch,
            Err(error) => return self.check_refusal(error).map(|()| None),
        };
        // A refusal can arrive as the first event.
        match watch.next().await {
            Ok(Some(first)) => {
                let events = stream::iter([Ok(first)]).chain(watch.into_stream());
                Ok(Some(events.boxed()))
            }
            Ok(None) => {
                self.strategy.streaming_broke();
                Ok(None)
            }
            Err(error) => {
                self.strategy.streaming_broke();
                self.check_refusal(error).map(|()| None)
            }
        }
    }

    /// Gives `error` back, unless it says that the server has no streaming lists.
    fn check_refusal(&self, error: ReadError) -> Result<(), ReadError> {
        let ReadError::Refused(status) = &error else {
            return Err(error);
        };
        if !matches!(status.code, 400 | 405 | 422 | 500 | 501) {
            return Err(error);
        }
        let informer = self.collection.scope.name();
        tracing::debug!(informer, "no streaming list; using pages");
        self.strategy.refuse_streaming();
        if status.message.contains("RequestWatchProgress") {
            self.strategy.note_old_etcd();
        }
        Ok(())
    }

    fn paged_list<K: Kind>(&self) -> FeedStream<K> {
        let collection = self.collection.clone();
        let list = PagedList {
            pages: if self.token_expired.load(SeqCst) {
                Pages::unpaged(collection)
            } else {
                Pages::new(collection)
            },
            decoder: self.decoder.clone(),
            token_expired: self.token_expired.clone(),
            has_ended: false,
        };
        let next = |mut list: PagedList| async move {
            match list.next().await {
                Ok(event) => Ok(event.map(|event| (event, list))),
                Err(error) => {
                    if matches!(&error, ReadError::Refused(status) if status.code == 410) {
                        list.token_expired.store(true, SeqCst);
                    }
                    Err(list.pages.collection().error("list", error))
                }
            }
        };
        stream::try_unfold(list, next).boxed()
    }
}

#[async_trait]
impl<K: Kind> Feed<K> for ListWatch {
    async fn list(&self) -> Result<FeedStream<K>, SourceError> {
        if self.strategy.should_stream() {
            match self.streaming_list().await {
                Ok(Some(stream)) => return Ok(stream),
                Ok(None) => {}
                Err(error) => return Err(self.collection.error("list", error)),
            }
        }
        Ok(self.paged_list())
    }

    async fn watch(&self, after: &str) -> Result<FeedStream<K>, SourceError> {
        // The last bookmark comes 2 s before the timeout, and not at all if that is any shorter.
        let (purpose, seconds) = match self.strategy.catch_up_from(after) {
            Some(wanted) => (Purpose::CatchUp(wanted), "3"),
            None => (Purpose::Follow, "600"),
        };
        let parameters = [("resourceVersion", after), ("timeoutSeconds", seconds)];
        let slot = self.collection.transport.list_slot().await;
        match self.open_watch(&parameters, purpose, slot).await {
            Ok(watch) => Ok(watch.into_stream()),
            Err(error) => Err(self.collection.error("watch", error)),
        }
    }

    async fn compare_with(&self, version: &str) -> Result<Option<Ordering>, SourceError> {
        let current = current_resource_version(&self.collection).await;
        let current = current.map_err(|error| self.collection.error("list", error))?;
        match (current.parse::<u64>(), version.parse::<u64>()) {
            (Ok(current), Ok(ours)) => Ok(Some(current.cmp(&ours))),
            _ => Ok(None),
        }
    }
}

struct PagedList {
    pages: Pages,
    decoder: Decoder,
    token_expired: Arc<AtomicBool>,
    has_ended: bool,
}

impl PagedList {
    async fn next<K: Kind>(&mut self) -> Result<Option<FeedEvent<K>>, ReadError> {
        if self.has_ended {
            return Ok(None);
        }
        match self.pages.next().await? {
            Listed::Item(frame) => Ok(Some(self.decoder.item(&frame)?)),
            Listed::End { resource_version } => {
                self.has_ended = true;
                self.token_expired.store(false, SeqCst);
                Ok(Some(FeedEvent {
                    version: resource_version,
                    news: News::Listed,
                }))
            }
        }
    }
}
