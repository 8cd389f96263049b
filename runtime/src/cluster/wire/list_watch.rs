//! The [`ListerWatcher`] of one Kubernetes collection: a streaming list if the server has them,
//! otherwise pages.

use std::{cmp::Ordering, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    body::FrameReader,
    collection::Collection,
    error::ReadError,
    json::{Decoder, Lines, WatchLine},
    pages::{Listed, Pages, current_resource_version},
};
use crate::{
    cluster::api::Kind,
    source::{ListerWatcher, SourceError, SourceEvent, SourceStream, async_trait},
};

/// After a refusal, pages are used for this long. The server may have been upgraded by then.
const PAGES_FOR: Duration = Duration::from_secs(3600);
/// A server that ignores the request for a streaming list never marks its end. This many such
/// lists count as a refusal.
const UNFINISHED_LISTS: u32 = 2;
/// A list of no more objects than this is never paused to save CPU.
const SMALL_LIST: u64 = 200;

pub(crate) struct ListWatch {
    collection: Collection,
    decoder: Decoder,
    streaming: Arc<Mutex<StreamingSupport>>,
}

/// What is known of whether the server offers streaming lists.
#[derive(Default)]
struct StreamingSupport {
    refused_at: Option<Instant>,
    /// How many have begun since the last one that ended.
    unfinished: u32,
}

impl StreamingSupport {
    fn refuse(&mut self) {
        self.refused_at = Some(Instant::now());
        self.unfinished = 0;
    }

    fn is_worth_trying(&mut self) -> bool {
        if self.unfinished >= UNFINISHED_LISTS {
            self.refuse();
        }
        self.refused_at.is_none_or(|at| at.elapsed() >= PAGES_FOR)
    }
}

impl ListWatch {
    pub(crate) fn new(collection: Collection, keep_managed_fields: bool) -> Self {
        let decoder = Decoder::new(&collection.scope.resource, keep_managed_fields);
        Self {
            collection,
            decoder,
            streaming: Arc::default(),
        }
    }

    async fn open_watch(&self, parameters: &[(&str, &str)]) -> Result<OpenWatch, ReadError> {
        let body = self.collection.watch(parameters).await?;
        Ok(OpenWatch {
            reader: FrameReader::new(body, Lines::new(self.collection.size_limit)),
            decoder: self.decoder.clone(),
            collection: self.collection.clone(),
            listing: None,
            events_read: 0,
        })
    }

    async fn streaming_list<K: Kind>(&self) -> Result<SourceStream<K>, ReadError> {
        let parameters = [
            ("sendInitialEvents", "true"),
            ("resourceVersionMatch", "NotOlderThan"),
            // The timeout covers the list too, so it is long.
            ("timeoutSeconds", "3600"),
        ];
        let mut watch = self.open_watch(&parameters).await?;
        self.streaming.lock().unfinished += 1;
        watch.listing = Some(self.streaming.clone());
        // A refusal can arrive as the first event.
        let Some(first) = watch.next().await? else {
            return Err(ReadError::Transport(
                "the list ended before it was complete".into(),
            ));
        };
        Ok(stream::iter([Ok(first)]).chain(watch.into_stream()).boxed())
    }

    fn paged_list<K: Kind>(&self) -> SourceStream<K> {
        let list = PagedList {
            pages: Pages::new(self.collection.clone()),
            decoder: self.decoder.clone(),
            has_ended: false,
        };
        let next = |mut list: PagedList| async move {
            match list.next().await {
                Ok(event) => Ok(event.map(|event| (event, list))),
                Err(error) => Err(list.pages.collection().error("list", error)),
            }
        };
        stream::try_unfold(list, next).boxed()
    }
}

#[async_trait]
impl<K: Kind> ListerWatcher<K> for ListWatch {
    async fn list(&self) -> Result<SourceStream<K>, SourceError> {
        if self.streaming.lock().is_worth_trying() {
            match self.streaming_list().await {
                Ok(stream) => return Ok(stream),
                Err(ReadError::Refused(status))
                    if matches!(status.code, 400 | 405 | 422 | 500 | 501) =>
                {
                    let informer = self.collection.scope.name();
                    tracing::debug!(informer, "no streaming list; using pages");
                    self.streaming.lock().refuse();
                }
                Err(error) => return Err(self.collection.error("list", error)),
            }
        }
        Ok(self.paged_list())
    }

    async fn watch(&self, after: &str) -> Result<SourceStream<K>, SourceError> {
        let parameters = [("resourceVersion", after), ("timeoutSeconds", "600")];
        match self.open_watch(&parameters).await {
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
    has_ended: bool,
}

impl PagedList {
    async fn next<K: Kind>(&mut self) -> Result<Option<SourceEvent<K>>, ReadError> {
        if self.has_ended {
            return Ok(None);
        }
        match self.pages.next().await? {
            Listed::Item(frame) => Ok(Some(self.decoder.item(&frame)?)),
            Listed::End { resource_version } => {
                self.has_ended = true;
                Ok(Some(SourceEvent::Listed {
                    version: resource_version,
                }))
            }
        }
    }
}

/// A watch, which may begin with a streaming list.
struct OpenWatch {
    reader: FrameReader<Lines>,
    decoder: Decoder,
    collection: Collection,
    /// Set until the end of a streaming list.
    listing: Option<Arc<Mutex<StreamingSupport>>>,
    events_read: u64,
}

impl OpenWatch {
    async fn next<K: Kind>(&mut self) -> Result<Option<SourceEvent<K>>, ReadError> {
        let is_listing = self.listing.is_some();
        self.events_read += 1;
        self.reader.bulk = is_listing && self.events_read > SMALL_LIST;
        let line = match self.reader.next().await {
            Ok(Some(line)) => line,
            Ok(None) if self.reader.framer.is_between_frames() => return Ok(None),
            Ok(None) => {
                return Err(ReadError::Transport(
                    "the stream ended inside an object".into(),
                ));
            }
            // Without etcd's progress reports a quiet kind gets no bookmarks, so this is no error.
            Err(ReadError::Silent) if !is_listing => return Ok(None),
            Err(error) => return Err(error),
        };
        match self.decoder.line(&line)? {
            WatchLine::Error(status) => Err(ReadError::Refused(status)),
            // A server that ignored the request for a streaming list goes on with a plain watch,
            // whose bookmarks keep it open for ever.
            WatchLine::Event(SourceEvent::Bookmark { .. }) if is_listing => Ok(None),
            WatchLine::Event(event) => {
                if matches!(event, SourceEvent::Listed { .. })
                    && let Some(streaming) = self.listing.take()
                {
                    streaming.lock().unfinished = 0;
                }
                Ok(Some(event))
            }
        }
    }

    fn into_stream<K: Kind>(self) -> SourceStream<K> {
        // Boxed, because the state is moved for each event.
        let next = |mut watch: Box<Self>| async move {
            match watch.next().await {
                Ok(event) => Ok(event.map(|event| (event, watch))),
                Err(error) => {
                    let verb = if watch.listing.is_some() {
                        "list"
                    } else {
                        "watch"
                    };
                    Err(watch.collection.error(verb, error))
                }
            }
        };
        stream::try_unfold(Box::new(self), next).boxed()
    }
}
