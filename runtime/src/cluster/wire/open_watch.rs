//! Reads one watch, which may begin with a streaming list.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};

use super::{
    body::FrameReader,
    codecs::{Decoder, is_change, watch_framer},
    collection::{Collection, Opened},
    error::ReadError,
    frame::{WatchFrame, WatchFramer},
    strategy::ListStrategy,
};
use crate::{
    cluster::{api::Kind, client::ListSlot},
    source::{FeedEvent, FeedStream, News, SourceError},
};

/// A list of no more objects than this is never paused to save CPU.
const SMALL_LIST: u64 = 200;
/// A server that ignores the request for a streaming list never marks its end, and goes idle.
const IDLE_LIST: Duration = Duration::from_secs(10);
/// A little more than the timeout of a watch that catches up.
const IDLE_CATCH_UP: Duration = Duration::from_secs(5);

/// What a watch has to do before it is an ordinary one.
pub(super) enum Purpose {
    Follow,
    /// Bring every object, and then the bookmark that ends them.
    List,
    /// Reach this `resourceVersion`.
    CatchUp(u64),
}

pub(super) struct OpenWatch {
    reader: FrameReader<dyn WatchFramer>,
    decoder: Decoder,
    collection: Collection,
    strategy: Arc<ListStrategy>,
    purpose: Purpose,
    /// Kept until the end of a streaming list.
    slot: Option<ListSlot>,
    events_read: u64,
}

impl OpenWatch {
    pub(super) fn new(
        opened: Opened,
        purpose: Purpose,
        collection: Collection,
        decoder: Decoder,
        strategy: Arc<ListStrategy>,
    ) -> Self {
        let framer = watch_framer(opened.format, collection.size_limit);
        let mut reader = FrameReader::new(opened.body, opened.format, framer);
        reader.idle_allowance = match purpose {
            Purpose::Follow => None,
            Purpose::List => Some(IDLE_LIST),
            Purpose::CatchUp(_) => Some(IDLE_CATCH_UP),
        };
        Self {
            reader,
            decoder,
            collection,
            strategy,
            slot: matches!(purpose, Purpose::List).then_some(opened.slot),
            purpose,
            events_read: 0,
        }
    }

    pub(super) async fn next<K: Kind>(&mut self) -> Result<Option<FeedEvent<K>>, ReadError> {
        let is_listing = matches!(self.purpose, Purpose::List);
        self.events_read += 1;
        self.reader.bulk = is_listing && self.events_read > SMALL_LIST;
        let frame = match self.reader.next().await {
            Ok(Some(frame)) => frame,
            Ok(None) if self.reader.framer.is_between_frames() => return Ok(None),
            Ok(None) => {
                return Err(ReadError::Transport(
                    "the stream ended inside an object".into(),
                ));
            }
            Err(ReadError::Silent) if is_listing => return Ok(self.give_up_listing()),
            // Without etcd's progress reports a quiet kind gets no bookmarks, so this is no error.
            Err(ReadError::Silent) => return Ok(None),
            Err(error) => return Err(error),
        };
        if is_listing && is_change(&frame) {
            return Ok(self.give_up_listing());
        }
        match self.decoder.event(&frame)? {
            WatchFrame::Error(status) => Err(ReadError::Refused(status)),
            WatchFrame::Event(event) if is_listing && matches!(event.news, News::Bookmark) => {
                Ok(self.give_up_listing())
            }
            WatchFrame::Event(event) => {
                self.note_progress(&event);
                Ok(Some(event))
            }
        }
    }

    /// The server has taken the streaming list for a plain watch, which would stay open for ever.
    fn give_up_listing<K: Kind>(&self) -> Option<FeedEvent<K>> {
        self.strategy.refuse_streaming();
        None
    }

    fn note_progress<K: Kind>(&mut self, event: &FeedEvent<K>) {
        let version = &event.version;
        match self.purpose {
            Purpose::List if matches!(event.news, News::Listed) => {
                self.strategy.streaming_worked();
            }
            Purpose::CatchUp(wanted) if version.parse().is_ok_and(|got: u64| got >= wanted) => {}
            _ => return,
        }
        self.purpose = Purpose::Follow;
        self.slot = None;
        self.reader.idle_allowance = None;
    }

    /// What the informer is told when the stream has ended, by `error` if there is one.
    fn ending(&self, error: Option<ReadError>) -> Result<(), SourceError> {
        let is_listing = matches!(self.purpose, Purpose::List);
        if is_listing {
            self.strategy.streaming_broke();
        }
        match (error, &self.purpose) {
            (Some(error), _) => {
                let verb = if is_listing { "list" } else { "watch" };
                Err(self.collection.error(verb, error))
            }
            (None, Purpose::CatchUp(_)) => Err(SourceError::relist(
                "no bookmark told that the cache is up to date",
            )),
            (None, _) => Ok(()),
        }
    }

    pub(super) fn into_stream<K: Kind>(self) -> FeedStream<K> {
        // Boxed, because the state is moved for each event.
        let next = |mut watch: Box<Self>| async move {
            match watch.next().await {
                Ok(Some(event)) => Ok(Some((event, watch))),
                Ok(None) => watch.ending(None).map(|()| None),
                Err(error) => watch.ending(Some(error)).map(|()| None),
            }
        };
        stream::try_unfold(Box::new(self), next).boxed()
    }
}
