//! Decodes one frame. `managedFields` is cut out of the message, so it is never built.
//!
//! Where the cache keeps bytes, the usual object is only checked against the table, which shows
//! that it would decode.

use trimtab_protobuf::{Error::Malformed, Event, Kind as MessageKind, Metadata};

use crate::{
    cluster::{
        api::{Key, Kind},
        client::protobuf_status,
        wire::{
            error::FrameError,
            frame::{INITIAL_EVENTS_END, ObjectHead, WatchFrame},
            policy::Policy,
        },
    },
    source::{FeedEvent, News},
    store::Content,
};

pub(crate) fn is_change(frame: &[u8]) -> bool {
    Event::read(frame).is_ok_and(|event| matches!(event.event_type, "MODIFIED" | "DELETED"))
}

pub(crate) fn object_head(message: &[u8]) -> Result<ObjectHead, FrameError> {
    head(&Metadata::of(message)?)
}

fn head(metadata: &Metadata<'_>) -> Result<ObjectHead, FrameError> {
    if metadata.name.is_empty() {
        return Err(Malformed.into());
    }
    Ok(ObjectHead {
        key: Key::new(metadata.namespace, metadata.name),
        uid: (!metadata.uid.is_empty()).then(|| metadata.uid.to_owned()),
        resource_version: metadata.resource_version.to_owned(),
    })
}

pub(crate) fn item<K: Kind>(
    kind: &MessageKind,
    policy: Policy,
    message: &[u8],
) -> Result<FeedEvent<K>, FrameError> {
    let metadata = Metadata::of(message)?;
    Ok(head(&metadata)?.changed(content(kind, policy, &metadata, message)?))
}

pub(crate) fn event<K: Kind>(
    kind: &MessageKind,
    policy: Policy,
    frame: &[u8],
) -> Result<WatchFrame<K>, FrameError> {
    let Event { event_type, object } = Event::read(frame)?;
    if event_type == "ERROR" {
        let status = protobuf_status(&object).ok_or(Malformed)?;
        return Ok(WatchFrame::Error(status.boxed()));
    }
    let metadata = Metadata::of(object.message)?;
    if !object.types.is(kind) || metadata.resource_version.is_empty() {
        return Err(Malformed.into());
    }
    let content = || content(kind, policy, &metadata, object.message);
    Ok(WatchFrame::Event(match event_type {
        "ADDED" | "MODIFIED" => head(&metadata)?.changed(content()?),
        "DELETED" => head(&metadata)?.deleted(content()?),
        "BOOKMARK" => FeedEvent {
            version: metadata.resource_version.to_owned(),
            news: match metadata.annotation(INITIAL_EVENTS_END)? {
                Some(b"true") => News::Listed,
                _ => News::Bookmark,
            },
        },
        _ => return Err(Malformed.into()),
    }))
}

/// The inner error is the reason why the object does not fit its Rust type.
fn content<K: Kind>(
    kind: &MessageKind,
    policy: Policy,
    metadata: &Metadata<'_>,
    message: &[u8],
) -> Result<Result<Content<K>, String>, FrameError> {
    let mut bytes = Vec::new();
    if policy.keep_managed_fields {
        bytes.extend_from_slice(message);
    } else {
        metadata.write_object_without_managed_fields(&mut bytes)?;
    }
    if policy.keeps_bytes() && policy.is_generated && !kind.check(&bytes)?.may_not_decode {
        return Ok(Ok(Content::Bytes {
            bytes,
            is_terminating: metadata.is_terminating,
            object: None,
        }));
    }
    let mut json = Vec::with_capacity(3 * bytes.len());
    if kind.to_json(&bytes, &mut json)?.has_unknown_fields && !policy.is_generated {
        return Err(FrameError::UnknownFields);
    }
    let json = str::from_utf8(&json).map_err(|_| Malformed)?;
    Ok(policy.decode(json, &bytes))
}
