//! Lists and watches as JSON.

use std::iter;

use bytes::Bytes;
use serde_json::Value;

use super::served::Served;
use super::state::Change;
use super::writer::{Chunks, OBJECTS_PER_CHUNK, Writer};
use crate::databases;
use crate::pods::{Pods, put};

pub(super) const MEDIA_TYPE: &str = "application/json";

/// Room for the largest pod, so that a chunk is allocated once.
const BYTES_PER_OBJECT: usize = 10_000;

pub(super) enum Json {
    Pods(Pods),
    Databases,
}

impl Json {
    pub(super) fn new(served: Served) -> Self {
        match served {
            Served::Pods(shape) => Self::Pods(Pods::new(shape)),
            Served::Databases => Self::Databases,
        }
    }

    fn write(&mut self, out: &mut String, change: &Change, typed: bool) {
        match self {
            Self::Pods(pods) => pods.write(out, change.number, change.version, typed),
            Self::Databases => databases::write(out, change.number, change.version),
        }
    }
}

impl Writer for Json {
    fn list(mut self: Box<Self>, metadata: Value, items: Vec<Change>) -> Chunks {
        // A server sorts the keys of a list of custom resources, so its metadata comes last.
        let (head, tail) = match *self {
            Self::Pods(_) => (
                format!(r#"{{"kind":"PodList","apiVersion":"v1","metadata":{metadata},"items":["#),
                "]}".to_owned(),
            ),
            Self::Databases => (
                r#"{"apiVersion":"bench.example.com/v1","items":["#.to_owned(),
                format!(r#"],"kind":"DatabaseList","metadata":{metadata}}}"#),
            ),
        };
        let chunks = (0..items.len())
            .step_by(OBJECTS_PER_CHUNK)
            .map(move |start| {
                let mut out = String::with_capacity(OBJECTS_PER_CHUNK * BYTES_PER_OBJECT);
                for item in items[start..].iter().take(OBJECTS_PER_CHUNK) {
                    if start > 0 || !out.is_empty() {
                        out.push(',');
                    }
                    self.write(&mut out, item, false);
                }
                out
            });
        let body = iter::once(head).chain(chunks).chain([tail + "\n"]);
        Box::new(body.map(Bytes::from))
    }

    fn events(&mut self, changes: &[Change]) -> Bytes {
        let mut out = String::with_capacity(changes.len() * BYTES_PER_OBJECT);
        for change in changes {
            put!(out, r#"{{"type":"{}","object":"#, change.kind);
            self.write(&mut out, change, true);
            out.push_str("}\n");
        }
        out.into()
    }

    fn notice(&self, event_type: &str, object: &Value) -> Bytes {
        format!("{{\"type\":\"{event_type}\",\"object\":{object}}}\n").into()
    }

    fn failure(&self, status: &Value) -> Bytes {
        status.to_string().into()
    }

    fn content_type(&self) -> &'static str {
        MEDIA_TYPE
    }
}
