//! Decodes one frame. `managedFields` is cut out of the text, so it is never built.
//!
//! The usual watch event is decoded in one pass. Anything else takes two, of which the first reads only the
//! metadata, so an object that does not fit its Rust type is still known by name and version.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use kube::core::{ApiResource, Status};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::value::RawValue;

use super::{Key, Kind, frames::find_managed_fields, redact};
use crate::{
    error::{contain, truncated},
    source::SourceEvent,
};

/// The frame is not what an API server sends.
#[derive(Debug)]
pub(super) struct Malformed;

#[derive(Deserialize)]
pub(super) struct Head<'a> {
    kind: Option<IgnoredAny>,
    #[serde(borrow, default)]
    pub(super) metadata: Meta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Meta<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    uid: Option<String>,
    pub(super) resource_version: String,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl Meta<'_> {
    /// A raw value borrows from the text that it was read from, so its address gives its place.
    fn managed_fields_in(&self, text: &str) -> Option<Range<usize>> {
        let value = self.managed_fields?.get();
        let start = value.as_ptr() as usize - text.as_ptr() as usize;
        Some(start..start + value.len())
    }

    pub(super) fn key(&self) -> Result<Key, Malformed> {
        if self.name.is_empty() {
            Err(Malformed)
        } else {
            Ok(Key::new(&self.namespace, &self.name))
        }
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    object: Head<'a>,
}

#[derive(Deserialize)]
struct Wrapped<T> {
    object: T,
}

pub(super) enum WatchLine<K: Kind> {
    Event(SourceEvent<K>),
    Error(Box<Status>),
}

pub(super) fn parse<'a, T: Deserialize<'a>>(frame: &'a [u8]) -> Result<(T, &'a str), Malformed> {
    let text = std::str::from_utf8(frame).map_err(|_| Malformed)?;
    Ok((serde_json::from_str(text).map_err(|_| Malformed)?, text))
}

/// The version and the continue token of a list whose items were taken out.
pub(super) fn list_end(envelope: &[u8]) -> Result<(String, String), Malformed> {
    #[derive(Deserialize)]
    struct List {
        metadata: kube::core::ListMeta,
        /// Required, so that a mangled key cannot pass for an empty list.
        #[serde(rename = "items", deserialize_with = "Option::deserialize")]
        _items: Option<[IgnoredAny; 0]>,
    }
    let meta = parse::<List>(envelope)?.0.metadata;
    let version = meta
        .resource_version
        .filter(|version| !version.is_empty())
        .ok_or(Malformed)?;
    Ok((version, meta.continue_.unwrap_or_default()))
}

/// The error names the field and never quotes its value.
pub(super) fn typed<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let decode = || {
        serde_json::from_str(text).map_err(|error| {
            // Tracking the path is slow, so it is done only now.
            let tracked = serde_path_to_error::deserialize::<_, T>(
                &mut serde_json::Deserializer::from_str(text),
            );
            let path = tracked
                .err()
                .map(|error| error.path().to_string())
                .unwrap_or_default();
            format!(
                "{}: {}",
                truncated(&path, 200).escape_debug(),
                redact::serde_error(&error)
            )
        })
    };
    contain(decode).unwrap_or_else(|| Err("its `Deserialize` panicked".to_owned()))
}

#[derive(Clone)]
pub(super) struct Decoder {
    keep_managed_fields: bool,
    /// The start of an object, with the type fields that the items of a built-in list lack.
    opening: String,
    scratch: String,
}

impl Decoder {
    pub(super) fn new(resource: &ApiResource, keep_managed_fields: bool) -> Self {
        let types = serde_json::json!({"apiVersion": resource.api_version, "kind": resource.kind})
            .to_string();
        Self {
            keep_managed_fields,
            opening: format!("{},", &types[..types.len() - 1]),
            scratch: String::new(),
        }
    }

    pub(super) fn item<K: Kind>(&mut self, frame: &[u8]) -> Result<SourceEvent<K>, Malformed> {
        let (head, text) = parse::<Head>(frame)?;
        let object = typed(self.prepare(
            text,
            head.metadata.managed_fields_in(text),
            head.kind.is_none(),
        ));
        changed(head.metadata, object)
    }

    pub(super) fn line<K: Kind>(&mut self, frame: &[u8]) -> Result<WatchLine<K>, Malformed> {
        if let Some(event) = self.usual_line(frame) {
            return Ok(WatchLine::Event(event));
        }
        let (
            Line {
                kind,
                object: Head { metadata, .. },
            },
            text,
        ) = parse(frame)?;
        if kind == "ERROR" {
            return Ok(WatchLine::Error(parse::<Wrapped<_>>(frame)?.0.object));
        }
        if metadata.resource_version.is_empty() {
            return Err(Malformed);
        }
        let mut object = || {
            let wrapped =
                typed::<Wrapped<K>>(self.prepare(text, metadata.managed_fields_in(text), false));
            wrapped
                .map(|wrapped| wrapped.object)
                .map_err(|reason| reason.replacen("object.", "", 1))
        };
        Ok(WatchLine::Event(match &*kind {
            "ADDED" | "MODIFIED" => {
                let object = object();
                changed(metadata, object)?
            }
            "DELETED" => SourceEvent::Deleted {
                last: object().ok(),
                key: metadata.key()?,
                version: metadata.resource_version,
            },
            "BOOKMARK" if ends_the_list(frame)? => SourceEvent::Listed {
                version: metadata.resource_version,
            },
            "BOOKMARK" => SourceEvent::Bookmark {
                version: metadata.resource_version,
            },
            _ => return Err(Malformed),
        }))
    }

    /// An addition or a change, spelled as an API server spells it, whose object decodes.
    fn usual_line<K: Kind>(&mut self, frame: &[u8]) -> Option<SourceEvent<K>> {
        let starts = [
            r#"{"type":"ADDED","object":"#,
            r#"{"type":"MODIFIED","object":"#,
        ];
        let object = starts
            .iter()
            .find_map(|start| frame.strip_prefix(start.as_bytes()))?
            .strip_suffix(b"}\n")?;
        let text = self.prepare(
            std::str::from_utf8(object).ok()?,
            Some(find_managed_fields(object)?),
            false,
        );
        let object: K = contain(|| serde_json::from_str(text).ok())??;
        let meta = object.meta();
        let identified = [&meta.name, &meta.uid, &meta.resource_version]
            .iter()
            .all(|field| field.as_ref().is_some_and(|text| !text.is_empty()));
        let version = meta.resource_version.clone().filter(|_| identified)?;
        Some(SourceEvent::Changed { object, version })
    }

    /// `text` as it should be decoded.
    fn prepare<'a>(
        &'a mut self,
        text: &'a str,
        managed_fields: Option<Range<usize>>,
        add_types: bool,
    ) -> &'a str {
        let skipped = managed_fields.filter(|_| !self.keep_managed_fields);
        if skipped.is_none() && !add_types {
            return text;
        }
        self.scratch.clear();
        self.scratch.shrink_to(text.len().max(64 << 10));
        let mut from = 0;
        if add_types && text.starts_with('{') {
            self.scratch.push_str(&self.opening);
            from = 1;
        }
        if let Some(skipped) = skipped {
            self.scratch.push_str(&text[from..skipped.start]);
            self.scratch.push_str("null");
            from = skipped.end;
        }
        self.scratch.push_str(&text[from..]);
        &self.scratch
    }
}

fn changed<K: Kind>(
    meta: Meta<'_>,
    object: Result<K, String>,
) -> Result<SourceEvent<K>, Malformed> {
    let (key, version) = (meta.key()?, meta.resource_version);
    let reason = match object {
        Ok(object) if object.key() == key && object.incarnation() == meta.uid.as_deref() => {
            return Ok(SourceEvent::Changed { object, version });
        }
        Ok(_) => "its Rust type does not keep `metadata`".to_owned(),
        Err(reason) => format!("it does not decode at {reason}"),
    };
    Ok(SourceEvent::Undecodable {
        key,
        incarnation: meta.uid,
        version,
        reason,
    })
}

fn ends_the_list(bookmark: &[u8]) -> Result<bool, Malformed> {
    #[derive(Deserialize)]
    struct Bookmark {
        metadata: Annotated,
    }
    #[derive(Deserialize)]
    struct Annotated {
        annotations: Option<BTreeMap<String, String>>,
    }
    let annotations = parse::<Wrapped<Bookmark>>(bookmark)?
        .0
        .object
        .metadata
        .annotations
        .unwrap_or_default();
    Ok(annotations
        .get("k8s.io/initial-events-end")
        .is_some_and(|value| value == "true"))
}

#[cfg(test)]
mod tests;
