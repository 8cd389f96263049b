//! Reads a request and its reply for what they did to stored objects.

use std::collections::BTreeMap;

use http::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, de::IgnoredAny};

use super::Key;

/// These take a POST, and store nothing.
const NOT_STORED: [&str; 5] = ["attach", "exec", "portforward", "proxy", "token"];
/// These answer with the whole object.
const WHOLE_OBJECT: [&str; 6] = [
    "",
    "status",
    "approval",
    "ephemeralcontainers",
    "finalize",
    "resize",
];

/// A request that may change stored objects.
#[derive(Debug, PartialEq)]
pub(super) struct Write {
    pub(super) group: String,
    pub(super) plural: String,
    /// Its name is empty if the server chooses it, or if the request is about a whole collection.
    pub(super) key: Key,
    method: Method,
    subresource: String,
}

/// What became of the written object.
#[derive(Debug, PartialEq)]
pub(super) enum Aftermath {
    /// It exists, at this version.
    Stored {
        key: Key,
        uid: Option<String>,
        version: String,
        labels: BTreeMap<String, String>,
    },
    /// The reply does not tell. If it gave a uid, the object with that uid is probably gone.
    Unknown { key: Key, uid: Option<String> },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Body {
    metadata: Meta,
    /// Of a Status. A custom resource may have a field of this name, with any type.
    details: serde_json::Value,
    /// Of DeleteOptions.
    dry_run: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    finalizers: Option<Vec<IgnoredAny>>,
    deletion_timestamp: Option<IgnoredAny>,
    deletion_grace_period_seconds: Option<i64>,
}

fn read(body: &[u8]) -> Body {
    serde_json::from_slice(body).unwrap_or_default()
}

impl Write {
    pub(super) fn parse(method: &Method, uri: &Uri, body: &[u8]) -> Option<Self> {
        let segments: Vec<_> = uri
            .path()
            .split('/')
            .filter(|part| !part.is_empty())
            .collect();
        let segments: Vec<_> = segments
            .iter()
            .map(|part| percent_decode_str(part).decode_utf8_lossy())
            .collect();
        let segments: Vec<_> = segments.iter().map(|part| &**part).collect();
        let (group, rest) = match &*segments {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] if group.is_empty() => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |at| rest.get(at).copied().unwrap_or("");
        // A DELETE that has a body takes its options from there alone.
        let dry_run = if method == Method::DELETE && !body.is_empty() {
            read(body)
                .dry_run
                .as_array()
                .is_some_and(|stages| !stages.is_empty())
        } else {
            form_urlencoded::parse(uri.query().unwrap_or("").as_bytes())
                .any(|(name, _)| name == "dryRun")
        };
        (!dry_run && !rest.is_empty() && !NOT_STORED.contains(&part(2))).then(|| Self {
            group: group.to_owned(),
            plural: part(0).to_owned(),
            key: Key::new(namespace, part(1)),
            method: method.clone(),
            subresource: part(2).to_owned(),
        })
    }

    /// For a request whose reply did not arrive. A create has its name in its body.
    pub(super) fn lost(&self, request: &[u8]) -> Aftermath {
        let name = (self.method == Method::POST && self.key.name().is_empty())
            .then(|| read(request).metadata.name);
        let key = name
            .flatten()
            .map_or_else(|| self.key.clone(), |name| self.key.sibling(&name));
        Aftermath::Unknown { key, uid: None }
    }

    /// `None` if nothing was written, and nothing was learned either.
    pub(super) fn answered(
        &self,
        request: &[u8],
        code: StatusCode,
        reply: &[u8],
    ) -> Option<Aftermath> {
        if !code.is_success() {
            // A 404 or a 409 wrote nothing, but shows that the caller's view is behind. Its next read should not be.
            let behind = code == StatusCode::CONFLICT
                || code == StatusCode::NOT_FOUND && !self.key.name().is_empty();
            return (behind || code.is_server_error() || code == StatusCode::REQUEST_TIMEOUT)
                .then(|| self.lost(request));
        }
        let Body {
            metadata: meta,
            details,
            ..
        } = read(reply);
        let terminating = meta.deletion_timestamp.is_some();
        let held = meta.finalizers.is_some_and(|all| !all.is_empty())
            || meta.deletion_grace_period_seconds > Some(0);
        // A reply about an object that is now gone carries no version, or the one from before.
        let exists = if terminating {
            held
        } else {
            self.method != Method::DELETE
        };
        Some(match (meta.name, meta.resource_version) {
            _ if !WHOLE_OBJECT.contains(&&*self.subresource) => self.lost(request),
            (Some(name), Some(version)) if exists => {
                let (key, labels) = (self.key.sibling(&name), meta.labels.unwrap_or_default());
                Aftermath::Stored {
                    key,
                    uid: meta.uid,
                    version,
                    labels,
                }
            }
            _ if self.key.name().is_empty() => self.lost(request),
            _ => Aftermath::Unknown {
                key: self.key.clone(),
                uid: meta.uid.or(details["uid"].as_str().map(Into::into)),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(method: Method, uri: &str, body: &str) -> Option<String> {
        let write = Write::parse(&method, &uri.parse().unwrap(), body.as_bytes())?;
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
