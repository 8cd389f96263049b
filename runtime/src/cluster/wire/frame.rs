//! What the framers and the decoders of every format have in common.

use bytes::Bytes;
use kube::core::Status;

use super::error::FrameError;
use crate::{
    cluster::api::{Key, Kind},
    source::FeedEvent,
};

/// Cuts a body into frames, each of which is one object or one watch event.
pub(super) trait Framer: Send + Sync {
    /// Takes bytes from `chunk` up to the end of the next frame. `None` means that it took them
    /// all.
    fn next(&mut self, chunk: &mut Bytes) -> Result<Option<Bytes>, FrameError>;
}

pub(super) trait WatchFramer: Framer {
    fn is_between_frames(&self) -> bool;
}

pub(super) trait ListFramer: Framer {
    /// Call this at the end of the body. It fails unless the list is complete.
    fn end(&self) -> Result<ListEnd, FrameError>;
}

/// The metadata of one page of a list.
pub(super) struct ListEnd {
    pub(super) resource_version: String,
    /// `None` on the last page.
    pub(super) continue_token: Option<String>,
}

impl ListEnd {
    /// What the list lacks is empty.
    pub(super) fn new(resource_version: &str, continue_token: &str) -> Result<Self, FrameError> {
        if resource_version.is_empty() {
            return Err(FrameError::NoResourceVersion);
        }
        Ok(Self {
            resource_version: resource_version.to_owned(),
            continue_token: (!continue_token.is_empty()).then(|| continue_token.to_owned()),
        })
    }
}

/// Which state of which object a frame holds.
pub(crate) struct ObjectHead {
    pub(crate) key: Key,
    pub(crate) uid: Option<String>,
    pub(crate) resource_version: String,
}

pub(super) enum WatchFrame<K: Kind> {
    Event(FeedEvent<K>),
    Error(Box<Status>),
}

/// The annotation of the bookmark that ends a streaming list.
pub(super) const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";

/// The start of a frame that spans chunks.
pub(super) struct Partial {
    pub(super) bytes: Vec<u8>,
    limit: usize,
}

impl Partial {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            bytes: Vec::new(),
            limit,
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) -> Result<(), FrameError> {
        self.admit(bytes)?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn admit(&self, bytes: &[u8]) -> Result<(), FrameError> {
        if self.bytes.len() + bytes.len() > self.limit {
            Err(FrameError::TooLarge)
        } else {
            Ok(())
        }
    }

    /// Ends the frame after `end` bytes of `chunk`, or else keeps all of `chunk`.
    pub(super) fn take(
        &mut self,
        chunk: &mut Bytes,
        end: Option<usize>,
    ) -> Result<Option<Bytes>, FrameError> {
        let Some(end) = end else {
            self.push(&std::mem::take(chunk))?;
            return Ok(None);
        };
        let piece = chunk.split_to(end);
        // A frame that lies within one chunk is not copied.
        if self.bytes.is_empty() {
            self.admit(&piece)?;
            return Ok(Some(piece));
        }
        self.push(&piece)?;
        Ok(Some(std::mem::take(&mut self.bytes).into()))
    }
}
