//! Decodes one frame. `managedFields` is cut out of the text, so it is never built.
//!
//! The usual watch event is decoded in one pass. For anything else the metadata is read first,
//! so an object that does not fit its Rust type is still known by name and
//! `resourceVersion`.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use kube::core::ApiResource;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::frames::find_managed_fields;
use crate::{
    cluster::{
        api::{Key, Kind},
        wire::{
            error::FrameError::{self, Malformed},
            frame::{INITIAL_EVENTS_END, ObjectHead, WatchFrame},
            policy::Policy,
        },
    },
    object::Revision,
    source::{FeedEvent, News},
    store::Content,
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

    fn into_head(self) -> Result<ObjectHead, FrameError> {
        if self.name.is_empty() {
            return Err(Malformed);
        }
        Ok(ObjectHead {
            key: Key::new(&self.namespace, &self.name),
            uid: self.uid,
            resource_version: self.resource_version,
        })
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub(crate) fn is_change(line: &[u8]) -> bool {
    line.starts_with(br#"{"type":"MODIFIED""#) || line.starts_with(br#"{"type":"DELETED""#)
}

fn utf8(frame: &[u8]) -> Result<&str, FrameError> {
    std::str::from_utf8(frame).map_err(|_| Malformed)
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, FrameError> {
    serde_json::from_str(text).map_err(|_| Malformed)
}

pub(crate) fn object_head(frame: &[u8]) -> Result<ObjectHead, FrameError> {
    parse::<Head>(utf8(frame)?)?.metadata.into_head()
}

/// Decodes the frames of one collection. It keeps a buffer, so each stream has a clone.
#[derive(Clone)]
pub(crate) struct Decoder {
    policy: Policy,
    /// The start of an object, with the type fields that the items of a built-in list lack.
    opening: String,
    scratch: String,
}

impl Decoder {
    pub(crate) fn new(resource: &ApiResource, policy: Policy) -> Self {
        let types = serde_json::json!({"apiVersion": resource.api_version, "kind": resource.kind})
            .to_string();
        Self {
            policy,
            opening: format!("{},", &types[..types.len() - 1]),
            scratch: String::new(),
        }
    }

    pub(crate) fn item<K: Kind>(&mut self, frame: &[u8]) -> Result<FeedEvent<K>, FrameError> {
        let text = utf8(frame)?;
        let head = parse::<Head>(text)?;
        let content = self.content(
            text,
            head.metadata.managed_fields_in(text),
            head.kind.is_none(),
        );
        Ok(head.metadata.into_head()?.changed(content))
    }

    pub(crate) fn line<K: Kind>(&mut self, frame: &[u8]) -> Result<WatchFrame<K>, FrameError> {
        if let Some(event) = self.usual_line(frame) {
            return Ok(WatchFrame::Event(event));
        }
        let Line { kind, object } = parse(utf8(frame)?)?;
        let text = object.get();
        if kind == "ERROR" {
            return Ok(WatchFrame::Error(parse(text)?));
        }
        let metadata = parse::<Head>(text)?.metadata;
        if metadata.resource_version.is_empty() {
            return Err(Malformed);
        }
        let managed_fields = metadata.managed_fields_in(text);
        let content = || self.content(text, managed_fields, false);
        Ok(WatchFrame::Event(match &*kind {
            "ADDED" | "MODIFIED" => metadata.into_head()?.changed(content()),
            "DELETED" => metadata.into_head()?.deleted(content()),
            "BOOKMARK" => FeedEvent {
                version: metadata.resource_version,
                news: if ends_the_list(text)? {
                    News::Listed
                } else {
                    News::Bookmark
                },
            },
            _ => return Err(Malformed),
        }))
    }

    /// An addition or a change, spelled as an API server spells it, whose object decodes.
    fn usual_line<K: Kind>(&mut self, frame: &[u8]) -> Option<FeedEvent<K>> {
        let starts = [
            r#"{"type":"ADDED","object":"#,
            r#"{"type":"MODIFIED","object":"#,
        ];
        let rest = starts
            .iter()
            .find_map(|start| frame.strip_prefix(start.as_bytes()))?;
        let bytes = rest.strip_suffix(b"}\n")?;
        let managed_fields = find_managed_fields(bytes)?;
        let text = utf8(bytes).ok()?;
        let content = self.content::<K>(text, Some(managed_fields), false).ok()?;
        let object = content.object()?;
        let meta = object.meta();
        let is_set = |field: &Option<String>| field.as_ref().is_some_and(|text| !text.is_empty());
        if !(is_set(&meta.name) && is_set(&meta.uid) && is_set(&meta.resource_version)) {
            return None;
        }
        let version = meta.resource_version.clone()?;
        let revision = Revision::new(meta.uid.as_deref(), &version);
        let news = News::Changed(object.key(), revision, Ok(content), Box::default());
        Some(FeedEvent { version, news })
    }

    fn content<K: Kind>(
        &mut self,
        text: &str,
        managed_fields: Option<Range<usize>>,
        add_types: bool,
    ) -> Result<Content<K>, String> {
        let policy = self.policy;
        let json = self.prepare(text, managed_fields, add_types);
        policy.decode(json, json.as_bytes())
    }

    /// `text` as it should be decoded.
    fn prepare<'a>(
        &'a mut self,
        text: &'a str,
        managed_fields: Option<Range<usize>>,
        add_types: bool,
    ) -> &'a str {
        let skipped = managed_fields.filter(|_| !self.policy.keep_managed_fields);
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

fn ends_the_list(bookmark: &str) -> Result<bool, FrameError> {
    #[derive(Deserialize)]
    struct Bookmark {
        metadata: Annotated,
    }
    #[derive(Deserialize)]
    struct Annotated {
        annotations: Option<BTreeMap<String, String>>,
    }
    let bookmark = parse::<Bookmark>(bookmark)?;
    let annotations = bookmark.metadata.annotations.unwrap_or_default();
    Ok(annotations
        .get(INITIAL_EVENTS_END)
        .is_some_and(|value| value == "true"))
}

#[cfg(test)]
mod tests;
