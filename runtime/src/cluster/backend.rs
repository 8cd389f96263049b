//! The [`ListerWatcher`] of one Kubernetes collection: a streaming list if the server has them, otherwise pages.

use std::{cmp::Ordering, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Kind,
    decode::{Decoder, WatchLine},
    endpoint::{Endpoint, Listed, Pages, Reader, Trouble},
    frames::Lines,
};
use crate::source::{ListerWatcher, SourceError, SourceEvent, SourceStream, async_trait};

/// After a refusal, pages are used for this long. The server may have been upgraded by then.
const PAGES_FOR: Duration = Duration::from_secs(3600);
/// A server that ignores the request for a streaming list never marks its end. This many such lists count as a refusal.
const UNFINISHED_LISTS: u32 = 2;
/// A list of no more objects than this is never paused to save CPU.
const SMALL_LIST: u64 = 200;

pub(super) struct Backend {
    endpoint: Endpoint,
    decoder: Decoder,
    streaming: Arc<Mutex<Streaming>>,
}

#[derive(Default)]
struct Streaming {
    refused_at: Option<Instant>,
    unfinished: u32,
}

impl Streaming {
    fn refuse(&mut self) {
        *self = Self {
            refused_at: Some(Instant::now()),
            unfinished: 0,
        };
    }

    fn is_worth_trying(&mut self) -> bool {
        if self.unfinished >= UNFINISHED_LISTS {
            self.refuse();
        }
        self.refused_at.is_none_or(|at| at.elapsed() >= PAGES_FOR)
    }
}

impl Backend {
    pub(super) fn new(endpoint: Endpoint, keep_managed_fields: bool) -> Self {
        let decoder = Decoder::new(&endpoint.scope.resource, keep_managed_fields);
        Self {
            endpoint,
            decoder,
            streaming: Arc::default(),
        }
    }

    async fn open_watch(&self, parameters: &[(&str, &str)]) -> Result<Events, Trouble> {
        let parameters = [
            &[("watch", "true"), ("allowWatchBookmarks", "true")],
            parameters,
        ]
        .concat();
        let reader = self
            .endpoint
            .open(&parameters, Lines::new(self.endpoint.size_limit))
            .await?;
        Ok(Events {
            reader,
            decoder: self.decoder.clone(),
            endpoint: self.endpoint.clone(),
            listing: None,
            count: 0,
        })
    }

    async fn streaming_list<K: Kind>(&self) -> Result<SourceStream<K>, Trouble> {
        // The timeout covers the list too, so it is long.
        let parameters = [
            ("sendInitialEvents", "true"),
            ("resourceVersionMatch", "NotOlderThan"),
            ("timeoutSeconds", "3600"),
        ];
        let mut events = self.open_watch(&parameters).await?;
        self.streaming.lock().unfinished += 1;
        events.listing = Some(self.streaming.clone());
        // A refusal can arrive as the first event.
        let first = events.next().await?;
        let first = first
            .ok_or_else(|| Trouble::Transport("the list ended before it was complete".into()))?;
        Ok(stream::iter([Ok(first)])
            .chain(events.into_stream())
            .boxed())
    }
}

#[async_trait]
impl<K: Kind> ListerWatcher<K> for Backend {
    async fn list(&self) -> Result<SourceStream<K>, SourceError> {
        if self.streaming.lock().is_worth_trying() {
            match self.streaming_list().await {
                Ok(stream) => return Ok(stream),
                Err(Trouble::Status(status))
                    if matches!(status.code, 400 | 405 | 422 | 500 | 501) =>
                {
                    tracing::debug!(
                        informer = self.endpoint.scope.name(),
                        "no streaming list; using pages"
                    );
                    self.streaming.lock().refuse();
                }
                Err(trouble) => return Err(self.endpoint.error("list", trouble)),
            }
        }
        let next = |state: Option<(Pages, Decoder)>| async move {
            let Some((mut pages, mut decoder)) = state else {
                return Ok(None);
            };
            let event = match pages.next().await {
                Ok(Listed::End { version }) => {
                    return Ok(Some((SourceEvent::Listed { version }, None)));
                }
                Ok(Listed::Item(frame)) => decoder.item(&frame).map_err(Trouble::from),
                Err(trouble) => Err(trouble),
            };
            Ok(Some((
                event.map_err(|trouble| pages.endpoint.error("list", trouble))?,
                Some((pages, decoder)),
            )))
        };
        Ok(stream::try_unfold(Some((self.endpoint.pages(), self.decoder.clone())), next).boxed())
    }

    async fn watch(&self, after: &str) -> Result<SourceStream<K>, SourceError> {
        let events = self
            .open_watch(&[("resourceVersion", after), ("timeoutSeconds", "600")])
            .await;
        Ok(events
            .map_err(|trouble| self.endpoint.error("watch", trouble))?
            .into_stream())
    }

    async fn compare_with(&self, version: &str) -> Result<Option<Ordering>, SourceError> {
        let current = self
            .endpoint
            .current_version()
            .await
            .map_err(|trouble| self.endpoint.error("list", trouble))?;
        Ok(current
            .parse::<u64>()
            .ok()
            .zip(version.parse().ok())
            .map(|(current, ours)| current.cmp(&ours)))
    }
}

struct Events {
    reader: Reader<Lines>,
    decoder: Decoder,
    endpoint: Endpoint,
    /// Set until the end of a streaming list.
    listing: Option<Arc<Mutex<Streaming>>>,
    count: u64,
}

impl Events {
    async fn next<K: Kind>(&mut self) -> Result<Option<SourceEvent<K>>, Trouble> {
        self.count += 1;
        self.reader.bulk = self.listing.is_some() && self.count > SMALL_LIST;
        let line = match self.reader.next().await {
            Ok(Some(line)) => line,
            Ok(None) if !self.reader.framer.is_between_frames() => {
                return Err(Trouble::Transport(
                    "the stream ended inside an object".into(),
                ));
            }
            Ok(None) => return Ok(None),
            // Without etcd's progress reports a quiet kind gets no bookmarks, so this alone is no error.
            Err(Trouble::Silent) if self.listing.is_none() => return Ok(None),
            Err(trouble) => return Err(trouble),
        };
        match self.decoder.line(&line)? {
            WatchLine::Error(status) => Err(Trouble::Status(status)),
            // A server that ignored the request goes on with a plain watch, whose bookmarks keep it open for ever.
            WatchLine::Event(SourceEvent::Bookmark { .. }) if self.listing.is_some() => Ok(None),
            WatchLine::Event(event) => {
                if let Some(streaming) = self
                    .listing
                    .take_if(|_| matches!(event, SourceEvent::Listed { .. }))
                {
                    streaming.lock().unfinished = 0;
                }
                Ok(Some(event))
            }
        }
    }

    fn into_stream<K: Kind>(self) -> SourceStream<K> {
        let next = |mut events: Box<Self>| async move {
            match events.next().await {
                Ok(event) => Ok(event.map(|event| (event, events))),
                Err(trouble) => Err(events.endpoint.error(
                    if events.listing.is_some() {
                        "list"
                    } else {
                        "watch"
                    },
                    trouble,
                )),
            }
        };
        stream::try_unfold(Box::new(self), next).boxed()
    }
}
