//! A stored object, and the JSON that is served for it.

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;
use serde::{Serialize, Serializer, de::DeserializeOwned, ser::SerializeMap};
use serde_json::Value;

use crate::fake::{base::Json, kinds::Kind, merge::Manager};

/// An object at one `resourceVersion`.
///
/// It never changes, so its JSON and its decoded forms are made once, and are shared by storage,
/// history and watches. `value` always has `metadata`. The only lock is that of the decoded forms,
/// under which no other is taken.
pub(crate) struct Object {
    /// The content without `apiVersion` and `kind`, which depend on how it is asked for, and
    /// `managedFields`.
    pub(crate) value: Value,
    pub(crate) managers: Vec<Manager>,
    /// Its `resourceVersion`. No stored object has 0, which is what a dry-run create answers with.
    pub(crate) revision: u64,
    /// The length of its JSON before escaping, which is what etcd's limit applies to.
    pub(crate) size: usize,
    json: Vec<u8>,
    decoded: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Object {
    /// How the uids of the bootstrap objects begin. A random one has a 4 in the third group.
    pub(crate) const BOOTSTRAP_UID: &str = "00000000-0000-0000-0000-";

    pub(crate) fn new(mut value: Value, managers: Vec<Manager>, revision: u64) -> Self {
        value
            .at("metadata")
            .set("resourceVersion", revision.to_string());
        Self {
            revision,
            ..Self::unstored(value, managers)
        }
    }

    /// An object that has never been stored, and so has no `resourceVersion`.
    pub(crate) fn unstored(value: Value, managers: Vec<Manager>) -> Self {
        let json = to_json(&Content {
            value: &value,
            managers: &managers,
        });
        Self {
            value,
            managers,
            revision: 0,
            size: json.len(),
            json: escape_html(json),
            decoded: Mutex::default(),
        }
    }

    /// The same content under another `resourceVersion`, as a `DELETED` event carries it.
    pub(crate) fn at_revision(&self, revision: u64) -> Arc<Self> {
        Arc::new(Self::new(
            self.value.clone(),
            self.managers.clone(),
            revision,
        ))
    }

    pub(crate) fn metadata(&self) -> &Value {
        &self.value["metadata"]
    }

    pub(crate) fn name(&self) -> &str {
        self.metadata()["name"].text()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.metadata()["namespace"].text()
    }

    pub(crate) fn uid(&self) -> &str {
        self.metadata()["uid"].text()
    }

    pub(crate) fn generation(&self) -> i64 {
        self.metadata()["generation"].int()
    }

    pub(crate) fn owners(&self) -> &[Value] {
        self.metadata()["ownerReferences"].items()
    }

    /// The reference to the owner that controls it.
    pub(crate) fn controller(&self) -> Option<&Value> {
        self.owners()
            .iter()
            .find(|owner| owner["controller"] == true)
    }

    /// Whether it is one of the roles and classes that every cluster starts with.
    pub(crate) fn is_bootstrap(&self) -> bool {
        self.uid().starts_with(Self::BOOTSTRAP_UID)
    }

    pub(crate) fn is_terminating(&self) -> bool {
        !self.metadata()["deletionTimestamp"].is_null()
    }

    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        self.metadata()["finalizers"]
            .items()
            .iter()
            .any(|finalizer| finalizer == name)
    }

    /// Appends the JSON without `apiVersion` and `kind`, as a list of built-ins holds it.
    pub(crate) fn write_untyped(&self, kind: &Kind, out: &mut Vec<u8>) {
        if kind.conversion.is_none() {
            out.extend_from_slice(&self.json);
        } else {
            let content = Content {
                value: &kind.to_served(&self.value),
                managers: &self.managers,
            };
            out.extend(escape_html(to_json(&content)));
        }
    }

    pub(crate) fn write(&self, kind: &Kind, out: &mut Vec<u8>) {
        out.reserve(self.json.len() + 128);
        for part in [
            r#"{"apiVersion":""#,
            &kind.api_version,
            r#"","kind":""#,
            &kind.kind,
            "\"",
        ] {
            out.extend_from_slice(part.as_bytes());
        }
        // The content always has `metadata`, so its opening brace can become the comma.
        let brace = out.len();
        self.write_untyped(kind, out);
        out[brace] = b',';
    }

    pub(crate) fn write_metadata(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(
            br#"{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":"#,
        );
        let metadata = Metadata {
            value: self.metadata(),
            managers: &self.managers,
        };
        out.extend(escape_html(to_json(&metadata)));
        out.push(b'}');
    }

    pub(crate) fn decode<K: DeserializeOwned>(&self, kind: &Kind) -> serde_json::Result<K> {
        let mut json = Vec::new();
        self.write(kind, &mut json);
        serde_json::from_slice(&json)
    }

    /// Decodes on the first call for each type. `None` if the object does not fit the type.
    pub(crate) fn shared<K: DeserializeOwned + Send + Sync + 'static>(
        &self,
        kind: &Kind,
    ) -> Option<Arc<K>> {
        let mut decoded = self.decoded.lock();
        if let Some(known) = decoded.iter().find_map(|any| any.clone().downcast().ok()) {
            return Some(known);
        }
        let typed = Arc::new(self.decode::<K>(kind).ok()?);
        decoded.push(typed.clone());
        Some(typed)
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("JSON with string keys always serializes")
}

/// Escapes as Go does, which can make an object six times as large on the wire as in storage.
fn escape_html(json: Vec<u8>) -> Vec<u8> {
    if ![b'<', b'>', b'&'].iter().any(|byte| json.contains(byte)) {
        return json;
    }
    let mut escaped = Vec::with_capacity(json.len() + 64);
    for byte in json {
        match byte {
            b'<' => escaped.extend_from_slice(br"\u003c"),
            b'>' => escaped.extend_from_slice(br"\u003e"),
            b'&' => escaped.extend_from_slice(br"\u0026"),
            _ => escaped.push(byte),
        }
    }
    escaped
}

/// A whole object, with `metadata` first.
struct Content<'a> {
    value: &'a Value,
    managers: &'a [Manager],
}

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        let metadata = Metadata {
            value: &self.value["metadata"],
            managers: self.managers,
        };
        map.serialize_entry("metadata", &metadata)?;
        for (key, value) in self.value.members().filter(|(key, _)| *key != "metadata") {
            map.serialize_entry(key, value)?;
        }
        map.end()
    }
}

/// The metadata, with `managedFields` put back.
struct Metadata<'a> {
    value: &'a Value,
    managers: &'a [Manager],
}

impl Serialize for Metadata<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in self.value.members() {
            map.serialize_entry(key, value)?;
        }
        if !self.managers.is_empty() {
            map.serialize_entry("managedFields", self.managers)?;
        }
        map.end()
    }
}
