//! Chooses the framer and the decoder for the format of a reply.

use std::sync::Arc;

use bytes::Bytes;
use kube::core::ApiResource;
use serde_json::Value;

use super::{
    error::FrameError,
    formats::Format,
    frame::{ListFramer, ObjectHead, WatchFrame, WatchFramer},
    json,
    policy::Policy,
    protobuf,
};
use crate::{
    cluster::{api::Kind, claims::ClaimReader},
    source::{FeedEvent, News},
};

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
    claims: Arc<ClaimReader>,
}

impl Decoder {
    pub(super) fn new(resource: &ApiResource, policy: Policy, claims: Arc<ClaimReader>) -> Self {
        Self {
            json: json::Decoder::new(resource, policy),
            policy,
            claims,
        }
    }

    pub(super) fn item<K: Kind>(&mut self, item: &Frame) -> Result<FeedEvent<K>, FrameError> {
        let mut event = match item.format {
            Format::Json => self.json.item(&item.bytes)?,
            Format::Protobuf(kind) => protobuf::item(kind, self.policy, &item.bytes)?,
        };
        if let News::Changed(.., claims) = &mut event.news {
            *claims = self
                .claims
                .read(&item.bytes, || whole_object(item.format, &item.bytes));
        }
        Ok(event)
    }

    pub(super) fn event<K: Kind>(&mut self, event: &Frame) -> Result<WatchFrame<K>, FrameError> {
        let mut decoded = match event.format {
            Format::Json => self.json.line(&event.bytes)?,
            Format::Protobuf(kind) => protobuf::event(kind, self.policy, &event.bytes)?,
        };
        if let WatchFrame::Event(FeedEvent {
            news: News::Changed(.., claims),
            ..
        }) = &mut decoded
        {
            *claims = self.claims.read(&event.bytes, || object_of_event(event));
        }
        Ok(decoded)
    }
}

/// With its `managedFields`.
fn whole_object(format: Format, bytes: &[u8]) -> Option<Value> {
    let Format::Protobuf(kind) = format else {
        return serde_json::from_slice(bytes).ok();
    };
    let mut json = Vec::with_capacity(2 * bytes.len());
    kind.to_json(bytes, &mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

fn object_of_event(event: &Frame) -> Option<Value> {
    match event.format {
        Format::Json => Some(
            whole_object(event.format, &event.bytes)?
                .get_mut("object")?
                .take(),
        ),
        Format::Protobuf(_) => {
            let object = trimtab_protobuf::Event::read(&event.bytes).ok()?.object;
            whole_object(event.format, object.message)
        }
    }
}
