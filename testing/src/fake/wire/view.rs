//! The forms in which a client can ask for objects: whole, metadata only, or as a Table.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Call, table};
use crate::fake::{
    failure::Failure,
    json::Json,
    server::{Clock, Kind, Object},
};

#[derive(Clone, Copy)]
enum Form {
    Whole,
    Metadata,
    Table(table::RowObject),
}

#[derive(Clone)]
pub(super) struct View {
    pub(super) kind: Arc<Kind>,
    form: Form,
    clock: Clock,
}

impl View {
    /// Picks the first form in `Accept` that can be served. `many` says whether the reply is a list.
    pub(super) fn negotiate(
        call: &Call,
        kind: &Arc<Kind>,
        clock: Clock,
        many: bool,
    ) -> Result<Self, Failure> {
        let offer = |offer: &str| {
            let mut parts = offer.split(';').map(str::trim);
            let is_json = matches!(
                parts.next(),
                Some("" | "*/*" | "application/*" | "application/json")
            );
            is_json.then(|| {
                parts
                    .find_map(|part| part.strip_prefix("as="))
                    .unwrap_or_default()
                    .to_owned()
            })
        };
        let form =
            call.accept
                .split(',')
                .filter_map(offer)
                .find_map(|target| match target.as_str() {
                    "" => Some(Some(Form::Whole)),
                    "Table" => Some(Some(Form::Table(table::RowObject::parse(
                        call.param("includeObject"),
                    )))),
                    "PartialObjectMetadata" => Some((!many).then_some(Form::Metadata)),
                    "PartialObjectMetadataList" => Some(many.then_some(Form::Metadata)),
                    _ => None,
                });
        let refused = || {
            Failure::new(
                406,
                format!(
                    "the fake API server cannot answer this request as {}",
                    call.accept
                ),
            )
        };
        Ok(Self {
            kind: kind.clone(),
            form: form.flatten().ok_or_else(refused)?,
            clock,
        })
    }

    fn write(&self, object: &Arc<Object>, out: &mut Vec<u8>) {
        match self.form {
            Form::Whole => object.write(&self.kind, out),
            Form::Metadata => object.write_metadata(out),
            Form::Table(_) => out.extend(self.list(
                &[object],
                json!({"resourceVersion": object.version.to_string()}),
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

    pub(super) fn bookmark(&self, version: u64, ends_initial_events: bool) -> Vec<u8> {
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if ends_initial_events {
            metadata.set("annotations", json!({"k8s.io/initial-events-end": "true"}));
        }
        let (api_version, kind) = match self.form {
            Form::Whole => (&*self.kind.api_version, &*self.kind.kind),
            Form::Metadata => ("meta.k8s.io/v1", "PartialObjectMetadata"),
            Form::Table(_) => ("meta.k8s.io/v1", "Table"),
        };
        // The object is the zero value of its Go type, which is not a valid object of the kind.
        let is_pod = kind == "Pod" && !self.kind.is_custom();
        let rest = if is_pod {
            r#","spec":{"containers":null},"status":{}"#
        } else {
            ""
        };
        let object = format!(
            r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{metadata}{rest}}}"#
        );
        format!("{{\"type\":\"BOOKMARK\",\"object\":{object}}}\n").into_bytes()
    }

    /// Keeps the key order of a real server, on which a streaming decoder's work depends.
    pub(super) fn list(&self, objects: &[&Arc<Object>], mut metadata: Value) -> Vec<u8> {
        let Kind {
            api_version, kind, ..
        } = &*self.kind;
        let head = |kind, api_version| {
            format!(r#"{{"kind":"{kind}List","apiVersion":"{api_version}","metadata":{metadata}"#)
        };
        let (head, tail) = match self.form {
            Form::Table(rows) => {
                return table::render(&self.kind, objects, metadata, rows, self.clock.now());
            }
            Form::Metadata => (
                head("PartialObjectMetadata", "meta.k8s.io/v1"),
                String::new(),
            ),
            Form::Whole if self.kind.is_custom() => {
                metadata.set_default("continue", "");
                (
                    format!(r#"{{"apiVersion":"{api_version}""#),
                    format!(r#","kind":"{kind}List","metadata":{metadata}"#),
                )
            }
            Form::Whole => (head(kind, api_version), String::new()),
        };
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
