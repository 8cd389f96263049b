//! Reads the bytes that a cache has kept as the server sent them.

use std::{any::Any, borrow::Cow};

use kube::core::ObjectMeta;
use serde::Deserialize;
use trimtab_protobuf::Metadata;

use super::collection::Collection;
use crate::{cluster::api::Kind, store::Encoding};

/// One cache can hold both formats. JSON starts with a brace, and a message with its metadata.
pub(crate) struct WireBytes {
    pub(super) kind: Option<&'static trimtab_protobuf::Kind>,
}

impl WireBytes {
    pub(crate) fn new(collection: &Collection) -> Self {
        Self {
            kind: collection.formats.protobuf_kind(collection.metadata_only),
        }
    }

    fn json<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if is_json(bytes) {
            return Some(bytes.into());
        }
        let mut json = Vec::with_capacity(3 * bytes.len());
        self.kind?.to_json(bytes, &mut json).ok()?;
        Some(json.into())
    }
}

fn is_json(bytes: &[u8]) -> bool {
    bytes.starts_with(b"{")
}

/// Checking UTF-8 once is faster than letting the parser check each string.
fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Option<T> {
    serde_json::from_str(str::from_utf8(json).ok()?).ok()
}

fn metadata(bytes: &[u8]) -> Option<ObjectMeta> {
    #[derive(Deserialize)]
    struct Object {
        metadata: ObjectMeta,
    }
    if is_json(bytes) {
        return Some(parse::<Object>(bytes)?.metadata);
    }
    let mut json = Vec::with_capacity(1024);
    Metadata::of(bytes).ok()?.to_json(&mut json).ok()?;
    parse(&json)
}

impl<K: Kind> Encoding<K> for WireBytes {
    fn decode(&self, bytes: &[u8]) -> Option<K> {
        parse(&self.json(bytes)?)
    }

    fn head(&self, bytes: &[u8]) -> Option<Box<dyn Any>> {
        Some(Box::new(metadata(bytes)?))
    }
}
