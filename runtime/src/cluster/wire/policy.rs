//! What a cache keeps of an object that arrives: its bytes, or its decoded form.
//!
//! Bytes are kept only if they are known to decode, so that a read cannot fail, and only if they
//! hold nothing that the cache's type or transform would drop.

use std::any::TypeId;

use kube::core::{ApiResource, DynamicObject};

use super::{formats::is_generated, frame::ObjectHead};
use crate::{
    cluster::{
        api::{CacheOptions, Kind, Storage},
        client::{decode_json, inspect_json},
    },
    object::Revision,
    source::{FeedEvent, News},
    store::Content,
};

#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub(super) keep_managed_fields: bool,
    /// Whether the type is [generated](is_generated).
    pub(super) is_generated: bool,
    metadata_only: bool,
    keeps_bytes: bool,
}

impl Policy {
    pub(crate) fn new<K: Kind>(resource: &ApiResource, options: &CacheOptions<K>) -> Self {
        let is_generated = is_generated::<K>();
        let is_secret = resource.group.is_empty() && resource.plural == "secrets";
        // Nobody writes a type for a built-in kind but to leave something out.
        let is_slim = trimtab_protobuf::Kind::find(&resource.api_version, &resource.kind).is_some()
            && !is_generated
            && TypeId::of::<K>() != TypeId::of::<DynamicObject>();
        Self {
            keep_managed_fields: options.keep_managed_fields,
            is_generated,
            metadata_only: K::metadata_api(),
            keeps_bytes: matches!(options.storage, Storage::Default)
                && options.transform().is_none()
                && !is_secret
                && !is_slim,
        }
    }

    /// Whether it keeps the bytes of any object.
    pub(crate) fn keeps_bytes(self) -> bool {
        self.keeps_bytes
    }

    /// Decodes `json`. `bytes` are the same object as it would be stored.
    pub(super) fn decode<K: Kind>(self, json: &str, bytes: &[u8]) -> Result<Content<K>, String> {
        // A server that cannot give metadata alone gives whole objects.
        let is_more_than_asked =
            self.metadata_only && !json.starts_with(r#"{"kind":"PartialObjectMetadata""#);
        // A struct also decodes from a list, which a store would take for protobuf.
        if !self.keeps_bytes || is_more_than_asked || !json.starts_with('{') {
            return decode_json::<K>(json).map(Content::from);
        }
        let object: K = if self.is_generated {
            decode_json(json)?
        } else {
            match inspect_json::<K>(json) {
                Some(inspected) if inspected.drops_fields => return Ok(inspected.value.into()),
                Some(inspected) => inspected.value,
                None => return decode_json::<K>(json).map(Content::from),
            }
        };
        Ok(Content::Bytes {
            bytes: bytes.to_vec(),
            is_terminating: object.is_terminating(),
            object: Some(Box::new(object)),
        })
    }
}

impl ObjectHead {
    /// The event of an object that is in a list, is new or has changed.
    pub(super) fn changed<K: Kind>(self, content: Result<Content<K>, String>) -> FeedEvent<K> {
        let is_another =
            |object: &K| object.key() != self.key || object.incarnation() != self.uid.as_deref();
        let content = match content {
            Ok(content) if content.object().is_some_and(is_another) => {
                Err("its Rust type does not keep `metadata`".to_owned())
            }
            Ok(content) => Ok(content),
            Err(reason) => Err(format!("it does not decode at {reason}")),
        };
        let revision = Revision::new(self.uid.as_deref(), &self.resource_version);
        FeedEvent {
            version: self.resource_version,
            news: News::Changed(self.key, revision, content, Box::default()),
        }
    }

    pub(super) fn deleted<K: Kind>(self, last: Result<Content<K>, String>) -> FeedEvent<K> {
        FeedEvent {
            version: self.resource_version,
            news: News::Deleted(self.key, last.ok()),
        }
    }
}
