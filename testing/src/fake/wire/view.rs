//! The forms in which a client can ask for objects: whole, metadata only, or as a Table.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Call, protobuf, table};
use crate::fake::{
    base::{Clock, Failure, Json},
    kinds::Kind,
    storage::Object,
};

const META_V1: &str = "meta.k8s.io/v1";

#[derive(Clone, Copy)]
enum Form {
    Whole,
    Metadata,
    Table(table::RowObject),
}

/// Whether a reply is a list. The events of a watch have one object each.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cardinality {
    One,
    List,
}

/// Renders the objects of one kind in the form that one request asked for.
#[derive(Clone)]
pub(super) struct View {
    pub(super) kind: Arc<Kind>,
    form: Form,
    is_protobuf: bool,
    clock: Clock,
}

impl View {
    /// Goes by the first form in `Accept` that the server knows.
    pub(super) fn negotiate(
        call: &Call,
        kind: &Arc<Kind>,
        clock: Clock,
        cardinality: Cardinality,
    ) -> Result<Self, Failure> {
        let offer = first_offer(call, kind).filter(|offer| offer.suits(cardinality));
        let Some(offer) = offer else {
            let why = format!(
                "the fake API server cannot answer this request as {}",
                call.accept
            );
            return Err(Failure::new(406, why));
        };
        Ok(Self {
            kind: kind.clone(),
            form: offer.form,
            is_protobuf: offer.is_protobuf,
            clock,
        })
    }

    /// One line of a watch as it is sent. A whole reply is converted by
    /// [`Reply::in_format`](super::Reply::in_format).
    pub(super) fn frame(&self, line: Vec<u8>) -> Bytes {
        if self.is_protobuf {
            protobuf::event(&line)
        } else {
            line.into()
        }
    }

    /// The start of an event, which breaks off.
    pub(super) fn fragment(&self) -> Bytes {
        Bytes::from_static(if self.is_protobuf {
            b"\0\0\0\x40\x0a\x08MODIFIED\x12"
        } else {
            br#"{"type":"MODIFIED","object":{"metadata":{"na"#
        })
    }

    fn write(&self, object: &Arc<Object>, out: &mut Vec<u8>) {
        match self.form {
            Form::Whole => object.write(&self.kind, out),
            Form::Metadata => object.write_metadata(out),
            Form::Table(_) => out.extend(self.list(
                &[object],
                json!({"resourceVersion": object.revision.to_string()}),
            )),
        }
    }

    pub(super) fn object(&self, object: &Arc<Object>) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(object, &mut out);
        out
    }

    pub(super) fn event(&self, event_type: &str, object: &Arc<Object>) -> Vec<u8> {
        let mut out = format!(r#"{{"type":"{event_type}","object":"#).into_bytes();
        self.write(object, &mut out);
        out.extend_from_slice(b"}\n");
        out
    }

    pub(super) fn bookmark(&self, revision: u64) -> Vec<u8> {
        self.bookmark_with(&json!({"resourceVersion": revision.to_string()}))
    }

    /// The bookmark that ends the initial events of a streaming list.
    pub(super) fn initial_events_end(&self, revision: u64) -> Vec<u8> {
        self.bookmark_with(&json!({
            "resourceVersion": revision.to_string(),
            "annotations": {"k8s.io/initial-events-end": "true"},
        }))
    }

    fn bookmark_with(&self, metadata: &Value) -> Vec<u8> {
        let mut object = match self.form {
            Form::Whole => opening(&self.kind.kind, &self.kind.api_version, metadata),
            Form::Metadata => opening("PartialObjectMetadata", META_V1, metadata),
            Form::Table(_) => opening("Table", META_V1, metadata),
        };
        // The object is the zero value of its Go type, which is not a valid object of the kind.
        if matches!(self.form, Form::Whole) {
            object += self.kind.strategy.zero_value_members();
        }
        object.push('}');
        format!("{{\"type\":\"BOOKMARK\",\"object\":{object}}}\n").into_bytes()
    }

    /// Keeps the key order of a real server, on which a streaming decoder's work depends.
    pub(super) fn list(&self, objects: &[&Arc<Object>], mut metadata: Value) -> Vec<u8> {
        let Kind {
            api_version, kind, ..
        } = &*self.kind;
        let mut tail = String::new();
        let head = match self.form {
            Form::Table(rows) => {
                return table::render(&self.kind, objects, metadata, rows, self.clock.now());
            }
            Form::Metadata => opening("PartialObjectMetadataList", META_V1, &metadata),
            // A list of custom resources is a Go map, whose keys come out sorted.
            Form::Whole if self.kind.is_custom() => {
                metadata.set_default("continue", "");
                tail = format!(r#","kind":"{kind}List","metadata":{metadata}"#);
                format!(r#"{{"apiVersion":"{api_version}""#)
            }
            Form::Whole => opening(&format!("{kind}List"), api_version, &metadata),
        };
        // Go writes a slice that was never appended to as null.
        if objects.is_empty() && matches!(self.form, Form::Metadata) {
            return format!("{head},\"items\":null}}\n").into_bytes();
        }
        let mut out = format!("{head},\"items\":[").into_bytes();
        for (index, object) in objects.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            match self.form {
                Form::Whole if !self.kind.is_custom() => object.write_untyped(&self.kind, &mut out),
                _ => self.write(object, &mut out),
            }
        }
        out.extend_from_slice(format!("]{tail}}}\n").as_bytes());
        out
    }
}

/// The start of a JSON object, up to the end of its metadata.
fn opening(kind: &str, api_version: &str, metadata: &Value) -> String {
    format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{metadata}"#)
}

/// One entry of `Accept`.
pub(super) struct Offer {
    form: Form,
    /// Set if its kind is that of one object, or of a list.
    cardinality: Option<Cardinality>,
    pub(super) is_protobuf: bool,
}

impl Offer {
    /// The wrong kind of metadata is refused, whatever else is offered after it.
    fn suits(&self, cardinality: Cardinality) -> bool {
        self.cardinality.is_none_or(|only| only == cardinality)
    }
}

/// The first that the server knows.
pub(super) fn first_offer(call: &Call, kind: &Kind) -> Option<Offer> {
    call.accept.split(',').find_map(|offer| {
        let mut parts = offer.split(';').map(str::trim);
        let is_protobuf = match parts.next().unwrap_or_default() {
            "" | "*/*" | "application/*" | "application/json" => false,
            trimtab_protobuf::MEDIA_TYPE => true,
            _ => return None,
        };
        let (form, cardinality) = match parts.find_map(|part| part.strip_prefix("as=")) {
            None | Some("") if !is_protobuf || kind.go_type().is_some() => (Form::Whole, None),
            Some("Table") if !is_protobuf => {
                let rows = table::RowObject::parse(call.param("includeObject"));
                (Form::Table(rows), None)
            }
            Some("PartialObjectMetadata") => (Form::Metadata, Some(Cardinality::One)),
            Some("PartialObjectMetadataList") => (Form::Metadata, Some(Cardinality::List)),
            _ => return None,
        };
        Some(Offer {
            form,
            cardinality,
            is_protobuf,
        })
    })
}
