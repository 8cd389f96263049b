//! Reads a request and its reply for what they did to stored objects.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, de::IgnoredAny};

use super::user_agent::PROGRAM;
use crate::cluster::api::Key;

/// These subresources take a POST, and store nothing.
const NOT_STORED: [&str; 5] = ["attach", "exec", "portforward", "proxy", "token"];
/// These answer with the whole object.
const WHOLE_OBJECT: [&str; 5] = [
    "status",
    "approval",
    "ephemeralcontainers",
    "finalize",
    "resize",
];

/// A request that may change stored objects.
#[derive(Debug, PartialEq)]
pub(crate) struct WriteRequest {
    pub(crate) group: String,
    pub(crate) plural: String,
    /// That of the collection, for a create or for the deletion of many objects.
    pub(crate) key: Key,
    method: Method,
    subresource: Option<String>,
    field_manager: Option<String>,
    body: Bytes,
}

/// What became of the written object.
#[derive(Debug, PartialEq)]
pub(crate) enum WriteResult {
    /// It exists, at this `resourceVersion`.
    Stored {
        key: Key,
        uid: Option<String>,
        resource_version: String,
        labels: BTreeMap<String, String>,
        /// The write changed nothing, and that state is another field manager's work.
        is_foreign: bool,
    },
    /// It does not exist. With a uid, this write deleted it.
    Gone { key: Key, uid: Option<String> },
    /// Nothing was written, because the sender's view is behind.
    Conflict { key: Key, expected: Precondition },
    /// The reply does not tell.
    Unknown { key: Key },
}

/// What the sender of a write took to be true.
#[derive(Debug, PartialEq)]
pub(crate) enum Precondition {
    Absent,
    ResourceVersion(String),
    Other,
}

impl WriteResult {
    pub(crate) fn key(&self) -> &Key {
        let (Self::Stored { key, .. }
        | Self::Gone { key, .. }
        | Self::Conflict { key, .. }
        | Self::Unknown { key }) = self;
        key
    }
}

/// What is needed of the body of any request or reply.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Body {
    metadata: Metadata,
    /// Of a Status. A custom resource may have a field of this name, with any type.
    details: serde_json::Value,
    /// Of DeleteOptions.
    dry_run: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    finalizers: Option<Vec<IgnoredAny>>,
    deletion_timestamp: Option<IgnoredAny>,
    deletion_grace_period_seconds: Option<i64>,
    managed_fields: Option<Vec<FieldManager>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FieldManager {
    manager: String,
    /// Of its last change, in UTC and whole seconds, so that the text sorts by time.
    time: Option<String>,
}

impl Body {
    fn read(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }
}

impl Metadata {
    /// Whether finalizers or a grace period keep a deleted object in storage.
    fn is_held(&self) -> bool {
        let has_finalizers = self.finalizers.as_ref().is_some_and(|all| !all.is_empty());
        has_finalizers || self.deletion_grace_period_seconds > Some(0)
    }

    /// Whether another field manager has changed the object later than this one. For a write that
    /// names none, the server takes the name from the `User-Agent`, if there is one.
    fn has_later_writer_than(&self, manager: Option<&str>) -> bool {
        let names = manager.map_or([&**PROGRAM, "unknown"], |name| [name; 2]);
        let entries = || self.managed_fields.iter().flatten();
        let ours = entries().filter(|entry| names.contains(&&*entry.manager));
        let last_change = ours.filter_map(|entry| entry.time.as_ref()).max();
        last_change.is_some() && entries().any(|entry| entry.time.as_ref() > last_change)
    }
}

impl WriteRequest {
    /// `None` for a request that stores nothing.
    pub(crate) fn parse(method: &Method, uri: &Uri, body: Bytes) -> Option<Self> {
        let decoded: Vec<_> = uri
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty())
            .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
            .collect();
        let segments: Vec<&str> = decoded.iter().map(|segment| &**segment).collect();
        let (group, rest) = match &*segments {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            // These are subresources of a Namespace, and not resources inside it.
            ["namespaces", _, "status" | "finalize"] if group.is_empty() => (None, rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, rest),
        };
        let plural = rest.first()?;
        let subresource = rest.get(2).copied();
        if subresource.is_some_and(|name| NOT_STORED.contains(&name))
            || is_dry_run(method, uri, &body)
        {
            return None;
        }
        let collection = Key::collection(namespace);
        Some(Self {
            group: group.to_owned(),
            plural: (*plural).to_owned(),
            key: match rest.get(1) {
                Some(name) => collection.sibling(name),
                None => collection,
            },
            method: method.clone(),
            subresource: subresource.map(str::to_owned),
            field_manager: parameter(uri, "fieldManager"),
            body,
        })
    }

    /// The object that it is about. A create has its name in its body, unless the server chooses it.
    pub(crate) fn target(&self) -> Key {
        if self.is_create()
            && let Some(name) = Body::read(&self.body).metadata.name
        {
            return self.key.sibling(&name);
        }
        self.key.clone()
    }

    fn is_create(&self) -> bool {
        self.method == Method::POST && self.key.is_collection()
    }

    /// The result of a request whose reply did not arrive, or does not tell.
    pub(crate) fn unknown_result(&self) -> WriteResult {
        WriteResult::Unknown { key: self.target() }
    }

    /// `None` if nothing was written, and nothing was learned either.
    pub(crate) fn result(&self, code: StatusCode, reply: &[u8]) -> Option<WriteResult> {
        if code.is_success() {
            return Some(self.result_of_success(Body::read(reply)));
        }
        if code.is_server_error() || code == StatusCode::REQUEST_TIMEOUT {
            return Some(self.unknown_result());
        }
        // A 404 or a 409 wrote nothing, but shows that the caller's view is behind. Its next read
        // should not be.
        match code {
            StatusCode::NOT_FOUND if !self.key.is_collection() => Some(WriteResult::Gone {
                key: self.key.clone(),
                uid: None,
            }),
            StatusCode::CONFLICT => self.result_of_conflict(),
            _ => None,
        }
    }

    fn result_of_conflict(&self) -> Option<WriteResult> {
        let key = self.target();
        if key.is_collection() {
            return None;
        }
        let expected = if self.is_create() {
            Precondition::Absent
        } else {
            let version = Body::read(&self.body).metadata.resource_version;
            version.map_or(Precondition::Other, Precondition::ResourceVersion)
        };
        Some(WriteResult::Conflict { key, expected })
    }

    fn result_of_success(&self, reply: Body) -> WriteResult {
        if self
            .subresource
            .as_deref()
            .is_some_and(|name| !WHOLE_OBJECT.contains(&name))
        {
            return self.unknown_result();
        }
        let metadata = reply.metadata;
        // A reply about an object that is now gone has no `resourceVersion`, or the one from
        // before.
        let exists = match metadata.deletion_timestamp {
            Some(_) => metadata.is_held(),
            None => self.method != Method::DELETE,
        };
        let is_foreign = metadata.has_later_writer_than(self.field_manager.as_deref());
        if exists
            && let Some(name) = metadata.name
            && let Some(resource_version) = metadata.resource_version
        {
            return WriteResult::Stored {
                key: self.key.sibling(&name),
                uid: metadata.uid,
                resource_version,
                labels: metadata.labels.unwrap_or_default(),
                is_foreign,
            };
        }
        // A Namespace is also held by the finalizers in its spec.
        let is_namespace = self.group.is_empty() && self.plural == "namespaces";
        if exists || is_namespace || self.key.is_collection() {
            return self.unknown_result();
        }
        let uid_of_status = reply.details["uid"].as_str().map(str::to_owned);
        WriteResult::Gone {
            key: self.key.clone(),
            uid: metadata.uid.or(uid_of_status),
        }
    }
}

fn is_dry_run(method: &Method, uri: &Uri, body: &[u8]) -> bool {
    // A DELETE that has a body takes its options from there alone.
    if method == Method::DELETE && !body.is_empty() {
        let stages = Body::read(body).dry_run;
        return stages.as_array().is_some_and(|stages| !stages.is_empty());
    }
    parameter(uri, "dryRun").is_some()
}

fn parameter(uri: &Uri, wanted: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    let (_, value) = pairs.find(|(name, _)| name == wanted)?;
    Some(value.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(method: Method, uri: &str, body: &str) -> Option<String> {
        let write = WriteRequest::parse(&method, &uri.parse().unwrap(), body.to_owned().into())?;
        Some(format!("{} {} {}", write.group, write.plural, write.key))
    }

    #[test]
    fn a_path_gives_its_resource_and_object() {
        let put = |uri| target(Method::PUT, uri, "");
        assert_eq!(
            put("/apis/apps/v1/namespaces/a/deployments/b/scale").unwrap(),
            "apps deployments a/b"
        );
        assert_eq!(put("/api/v1/namespaces/a").unwrap(), " namespaces a");
        assert_eq!(
            put("/api/v1/namespaces/a/finalize").unwrap(),
            " namespaces a"
        );
        assert_eq!(
            put("/apis/g/v1/roles/system%3Aa?").unwrap(),
            "g roles system:a"
        );
        assert_eq!(put("/api/v1/namespaces/a/pods/b/exec"), None);
        assert_eq!(put("/version"), None);
    }

    #[test]
    fn a_delete_with_a_body_ignores_a_dry_run_in_its_query() {
        let uri = "/api/v1/nodes/a?dryRun=All";
        assert!(target(Method::DELETE, uri, "").is_none());
        assert!(target(Method::DELETE, uri, "{}").is_some());
        assert!(target(Method::DELETE, "/api/v1/nodes/a", r#"{"dryRun":["All"]}"#).is_none());
    }
}
