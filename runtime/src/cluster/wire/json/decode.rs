//! Decodes one frame. `managedFields` is cut out of the text, so it is never built.
//!
//! The usual watch event is decoded in one pass. Anything else takes two, of which the first reads
//! only the metadata, so an object that does not fit its Rust type is still known by name and
//! `resourceVersion`.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use kube::core::{ApiResource, Status};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::frames::find_managed_fields;
use crate::{
    cluster::{
        api::{Key, Kind},
        client::decode_json,
        wire::error::FrameError::{self, Malformed},
    },
    error::contain,
    source::SourceEvent,
};

/// The first pass over an object.
#[derive(Deserialize)]
struct Head<'a> {
    kind: Option<IgnoredAny>,
    #[serde(borrow, default)]
    metadata: Meta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    uid: Option<String>,
    resource_version: String,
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

    fn key(&self) -> Result<Key, FrameError> {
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

pub(crate) enum WatchLine<K: Kind> {
    Event(SourceEvent<K>),
    Error(Box<Status>),
}

/// Whether a line is an event that no streaming list has before its end.
pub(crate) fn is_change(line: &[u8]) -> bool {
    line.starts_with(br#"{"type":"MODIFIED""#) || line.starts_with(br#"{"type":"DELETED""#)
}

fn utf8(frame: &[u8]) -> Result<&str, FrameError> {
    std::str::from_utf8(frame).map_err(|_| Malformed)
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, FrameError> {
    serde_json::from_str(text).map_err(|_| Malformed)
}

/// Which state of which object a frame holds.
pub(crate) struct ObjectHead {
    pub(crate) key: Key,
    pub(crate) resource_version: String,
}

pub(crate) fn object_head(frame: &[u8]) -> Result<ObjectHead, FrameError> {
    let metadata = parse::<Head>(utf8(frame)?)?.metadata;
    Ok(ObjectHead {
        key: metadata.key()?,
        resource_version: metadata.resource_version,
    })
}

/// The metadata of one page of a list.
pub(crate) struct ListEnd {
    pub(crate) resource_version: String,
    /// `None` on the last page.
    pub(crate) continue_token: Option<String>,
}

/// `envelope` is a list whose items were taken out.
pub(crate) fn list_end(envelope: &[u8]) -> Result<ListEnd, FrameError> {
    #[derive(Deserialize)]
    struct List {
        #[serde(default)]
        metadata: kube::core::ListMeta,
        /// Required, so that a mangled key cannot pass for an empty list.
        #[serde(rename = "items", deserialize_with = "Option::deserialize")]
        _items: Option<[IgnoredAny; 0]>,
    }
    let metadata = parse::<List>(utf8(envelope)?)?.metadata;
    let non_empty = |text: Option<String>| text.filter(|text| !text.is_empty());
    Ok(ListEnd {
        resource_version: non_empty(metadata.resource_version)
            .ok_or(FrameError::NoResourceVersion)?,
        continue_token: non_empty(metadata.continue_),
    })
}

/// Decodes the frames of one collection. It keeps a buffer, so each stream has a clone.
#[derive(Clone)]
pub(crate) struct Decoder {
    keep_managed_fields: bool,
    /// The start of an object, with the type fields that the items of a built-in list lack.
    opening: String,
    scratch: String,
}

impl Decoder {
    pub(crate) fn new(resource: &ApiResource, keep_managed_fields: bool) -> Self {
        let types = serde_json::json!({"apiVersion": resource.api_version, "kind": resource.kind})
            .to_string();
        Self {
            keep_managed_fields,
            opening: format!("{},", &types[..types.len() - 1]),
            scratch: String::new(),
        }
    }

    pub(crate) fn item<K: Kind>(&mut self, frame: &[u8]) -> Result<SourceEvent<K>, FrameError> {
        let text = utf8(frame)?;
        let head = parse::<Head>(text)?;
        let managed_fields = head.metadata.managed_fields_in(text);
        let lacks_types = head.kind.is_none();
        let object = decode_json(self.prepare(text, managed_fields, lacks_types));
        changed(head.metadata, object)
    }

    pub(crate) fn line<K: Kind>(&mut self, frame: &[u8]) -> Result<WatchLine<K>, FrameError> {
        if let Some(event) = self.usual_line(frame) {
            return Ok(WatchLine::Event(event));
        }
        let text = utf8(frame)?;
        let Line { kind, object: head } = parse(text)?;
        let metadata = head.metadata;
        if kind == "ERROR" {
            return Ok(WatchLine::Error(parse::<Wrapped<_>>(text)?.object));
        }
        if metadata.resource_version.is_empty() {
            return Err(Malformed);
        }
        let mut object = || {
            let prepared = self.prepare(text, metadata.managed_fields_in(text), false);
            match decode_json::<Wrapped<K>>(prepared) {
                Ok(wrapped) => Ok(wrapped.object),
                // The path of the field should start at the object.
                Err(reason) => Err(reason.replacen("object.", "", 1)),
            }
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
            "BOOKMARK" if ends_the_list(text)? => SourceEvent::Listed {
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
        let rest = starts
            .iter()
            .find_map(|start| frame.strip_prefix(start.as_bytes()))?;
        let bytes = rest.strip_suffix(b"}\n")?;
        let managed_fields = find_managed_fields(bytes)?;
        let text = self.prepare(utf8(bytes).ok()?, Some(managed_fields), false);
        let object: K = contain(|| serde_json::from_str(text).ok())??;
        let meta = object.meta();
        let is_set = |field: &Option<String>| field.as_ref().is_some_and(|text| !text.is_empty());
        if !(is_set(&meta.name) && is_set(&meta.uid) && is_set(&meta.resource_version)) {
            return None;
        }
        let version = meta.resource_version.clone()?;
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
) -> Result<SourceEvent<K>, FrameError> {
    let key = meta.key()?;
    let version = meta.resource_version;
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

fn ends_the_list(bookmark: &str) -> Result<bool, FrameError> {
    #[derive(Deserialize)]
    struct Bookmark {
        metadata: Annotated,
    }
    #[derive(Deserialize)]
    struct Annotated {
        annotations: Option<BTreeMap<String, String>>,
    }
    let bookmark = parse::<Wrapped<Bookmark>>(bookmark)?.object;
    let annotations = bookmark.metadata.annotations.unwrap_or_default();
    Ok(annotations
        .get("k8s.io/initial-events-end")
        .is_some_and(|value| value == "true"))
}

#[cfg(test)]
mod tests;
