//! The entries of the request log.

use std::{fmt, time::Duration};

use super::{Fault, wire::Call};

/// One request to a [`FakeCluster`](crate::FakeCluster). It holds nothing of the object that was
/// sent or returned.
///
/// Parts that the request does not have are empty strings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The name of the link that it came through.
    pub link: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete`, `deletecollection` or
    /// `unknown`.
    pub verb: &'static str,
    /// The plural, such as `pods`. Empty for discovery.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The namespace in the path.
    pub namespace: String,
    /// The name in the path. For a create it is the name that the object got, which an interceptor
    /// does not see yet.
    pub name: String,
    /// The path and the query.
    pub path: String,
    /// The HTTP status that the client got. `None` if it got none, and in an interceptor.
    pub code: Option<u16>,
    /// When it was handled, since the cluster was made.
    pub elapsed: Duration,
    /// Whether it changed what is stored.
    pub changed: bool,
    /// The fault that it met.
    pub fault: Option<Fault>,
}

impl Request {
    pub(super) fn new(link: &str, call: &Call, elapsed: Duration) -> Self {
        Self {
            link: link.into(),
            verb: call.verb.name(),
            resource: call.plural.clone(),
            subresource: call.subresource.clone(),
            namespace: call.namespace.clone(),
            name: call.name.clone(),
            path: call.uri.clone(),
            code: None,
            elapsed,
            changed: false,
            fault: None,
        }
    }

    /// Whether it asks for a change, whatever came of it.
    pub fn is_write(&self) -> bool {
        matches!(
            self.verb,
            "create" | "update" | "patch" | "delete" | "deletecollection"
        )
    }
}

/// One line, such as `1.250s operator: patch pods/status default/web-0 -> 200`.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = if self.resource.is_empty() {
            &self.path
        } else {
            &self.resource
        };
        write!(
            f,
            "{:.3}s {}: {} {target}",
            self.elapsed.as_secs_f64(),
            self.link,
            self.verb
        )?;
        if !self.subresource.is_empty() {
            write!(f, "/{}", self.subresource)?;
        }
        match (self.namespace.as_str(), self.name.as_str()) {
            ("", "") => {}
            ("", name) => write!(f, " {name}")?,
            (namespace, "") => write!(f, " in {namespace}")?,
            (namespace, name) => write!(f, " {namespace}/{name}")?,
        }
        match self.code {
            Some(code) => write!(f, " -> {code}")?,
            None => f.write_str(" -> no reply")?,
        }
        let succeeded = self.code.is_some_and(|code| code < 300);
        if succeeded && self.is_write() && !self.changed {
            f.write_str(", no change")?;
        } else if !succeeded && self.changed {
            f.write_str(", but stored")?;
        }
        if let Some(fault) = self.fault {
            write!(f, " [{fault:?}]")?;
        }
        Ok(())
    }
}
