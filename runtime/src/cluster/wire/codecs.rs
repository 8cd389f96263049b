//! Chooses the framer and the decoder for the format of a reply.

use bytes::Bytes;
use kube::core::ApiResource;

use super::{
    error::FrameError,
    formats::Format,
    frame::{ListFramer, ObjectHead, WatchFrame, WatchFramer},
    json,
    policy::Policy,
    protobuf,
};
use crate::{cluster::api::Kind, source::FeedEvent};

/// One object of a list, or one event of a watch.
pub(crate) struct Frame {
    pub(super) format: Format,
    pub(super) bytes: Bytes,
}

/// `limit` is the most bytes of one frame.
pub(super) fn list_framer(format: Format, limit: usize) -> Box<dyn ListFramer> {
    match format {
        Format::Json => Box::new(json::Items::new(limit)),
        Format::Protobuf(kind) => Box::new(protobuf::Items::new(kind, limit)),
    }
}

pub(super) fn watch_framer(format: Format, limit: usize) -> Box<dyn WatchFramer> {
    match format {
        Format::Json => Box::new(json::Lines::new(limit)),
        Format::Protobuf(_) => Box::new(protobuf::Events::new(limit)),
    }
}

pub(crate) fn object_head(item: &Frame) -> Result<ObjectHead, FrameError> {
    match item.format {
        Format::Json => json::object_head(&item.bytes),
        Format::Protobuf(_) => protobuf::object_head(&item.bytes),
    }
}

/// Whether it is an event that no streaming list has before its end.
pub(super) fn is_change(event: &Frame) -> bool {
    match event.format {
        Format::Json => json::is_change(&event.bytes),
        Format::Protobuf(_) => protobuf::is_change(&event.bytes),
    }
}

/// Decodes the frames of one collection. It keeps a buffer, so each stream has a clone.
#[derive(Clone)]
pub(super) struct Decoder {
    json: json::Decoder,
    policy: Policy,
}

impl Decoder {
    pub(super) fn new(resource: &ApiResource, policy: Policy) -> Self {
        Self {
            json: json::Decoder::new(resource, policy),
            policy,
        }
    }

    pub(super) fn item<K: Kind>(&mut self, item: &Frame) -> Result<FeedEvent<K>, FrameError> {
        match item.format {
            Format::Json => self.json.item(&item.bytes),
            Format::Protobuf(kind) => protobuf::item(kind, self.policy, &item.bytes),
        }
    }

    pub(super) fn event<K: Kind>(&mut self, event: &Frame) -> Result<WatchFrame<K>, FrameError> {
        match event.format {
            Format::Json => self.json.line(&event.bytes),
            Format::Protobuf(kind) => protobuf::event(kind, self.policy, &event.bytes),
        }
    }
}
