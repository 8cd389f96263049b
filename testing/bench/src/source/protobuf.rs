//! Lists and watches of pods as protobuf.
//!
//! A pod is encoded from its JSON, which takes far longer than writing that JSON. A workload that
//! times a sync has them encoded ahead.

use std::iter;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use trimtab_protobuf::{Kind, MEDIA_TYPE, WATCH_MEDIA_TYPE};

use super::state::{Change, Encoded};
use super::writer::{Chunks, Writer};
use crate::pods::{Pods, Shape};

pub(super) struct Protobuf {
    kind: &'static Kind,
    pods: Pods,
    ahead: Arc<Encoded>,
}

impl Protobuf {
    pub(super) fn new(shape: Shape, ahead: Arc<Encoded>) -> Self {
        Self {
            kind: core_kind("Pod"),
            pods: Pods::new(shape),
            ahead,
        }
    }

    pub(super) fn message(&mut self, change: &Change) -> Vec<u8> {
        if let Some(message) = self.ahead.get(&change.version) {
            return message.clone();
        }
        let mut text = String::new();
        self.pods
            .write(&mut text, change.number, change.version, false);
        let pod = serde_json::from_str(&text).expect("the generator writes JSON");
        encode(self.kind, &pod)
    }
}

impl Writer for Protobuf {
    /// A list starts with its length, so it is written whole, as on a real server.
    fn list(mut self: Box<Self>, metadata: Value, items: Vec<Change>) -> Chunks {
        Box::new(iter::once_with(move || {
            let messages: Vec<_> = items.iter().map(|item| self.message(item)).collect();
            let body = self.kind.list(&metadata, &messages);
            body.expect("the metadata is a ListMeta").into()
        }))
    }

    fn events(&mut self, changes: &[Change]) -> Bytes {
        let frame = |change: &Change| self.kind.event(change.kind, &self.message(change));
        changes
            .iter()
            .map(frame)
            .collect::<Vec<_>>()
            .concat()
            .into()
    }

    fn notice(&self, event_type: &str, object: &Value) -> Bytes {
        let kind = core_kind(object["kind"].as_str().unwrap_or_default());
        kind.event(event_type, &encode(kind, object)).into()
    }

    fn failure(&self, status: &Value) -> Bytes {
        let kind = core_kind("Status");
        kind.body(&encode(kind, status)).into()
    }

    fn content_type(&self) -> &'static str {
        MEDIA_TYPE
    }

    fn watch_content_type(&self) -> &'static str {
        WATCH_MEDIA_TYPE
    }
}

fn core_kind(name: &str) -> &'static Kind {
    Kind::find("v1", name).expect("the source sends only Pods and Statuses")
}

fn encode(kind: &Kind, object: &Value) -> Vec<u8> {
    kind.encode(object)
        .expect("the source writes valid objects")
}
