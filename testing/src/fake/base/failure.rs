//! The server's refusals, with the codes, reasons and details that clients branch on.

use std::fmt::{self, Display};

use serde_json::{Value, json};

use super::Json;

const MODIFIED: &str =
    "the object has been modified; please apply your changes to the latest version and try again";

/// A resource as messages name it, such as `deployments.apps`.
#[derive(Clone, Copy)]
pub(crate) struct GroupResource<'a> {
    pub(crate) group: &'a str,
    pub(crate) plural: &'a str,
}

impl Display for GroupResource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.group.is_empty() {
            f.write_str(self.plural)
        } else {
            write!(f, "{}.{}", self.plural, self.group)
        }
    }
}

/// A failure `Status`.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) code: u16,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
    pub(crate) details: Box<Value>,
    /// Lets a paged list whose `resourceVersion` has expired go on at a newer one.
    pub(crate) continue_token: Option<String>,
}

impl Failure {
    /// A failure with the reason that goes with `code`.
    pub(crate) fn new(code: u16, message: impl Display) -> Self {
        let reason = match code {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            406 => "NotAcceptable",
            409 => "Conflict",
            410 => "Expired",
            413 => "RequestEntityTooLarge",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            500 => "InternalError",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "",
        };
        Self {
            code,
            reason,
            message: message.to_string(),
            details: Box::default(),
            continue_token: None,
        }
    }

    /// The 500 without a reason, which a real server gives for some mistakes of the caller.
    pub(crate) fn unclassified(message: impl Display) -> Self {
        Self {
            reason: "",
            ..Self::new(500, message)
        }
    }

    pub(crate) fn no_such_path() -> Self {
        // kubectl reads the details without looking whether there are any.
        Self {
            details: Box::new(json!({})),
            ..Self::new(404, "the server could not find the requested resource")
        }
    }

    pub(crate) fn not_found(resource: GroupResource<'_>, name: &str) -> Self {
        let message = format!("{resource} {name:?} not found");
        Self::new(404, message).about(resource.group, resource.plural, name)
    }

    pub(crate) fn already_exists(resource: GroupResource<'_>, name: &str) -> Self {
        let mut failure = Self::new(409, format!("{resource} {name:?} already exists"));
        failure.reason = "AlreadyExists";
        failure.about(resource.group, resource.plural, name)
    }

    pub(crate) fn conflict(resource: GroupResource<'_>, name: &str, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        Self::new(409, message).about(resource.group, resource.plural, name)
    }

    /// The optimistic-lock conflict.
    pub(crate) fn modified(resource: GroupResource<'_>, name: &str) -> Self {
        Self::conflict(resource, name, MODIFIED)
    }

    pub(crate) fn forbidden(resource: GroupResource<'_>, name: &str, why: impl Display) -> Self {
        let message = format!("{resource} {name:?} is forbidden: {why}");
        Self::new(403, message).about(resource.group, resource.plural, name)
    }

    pub(crate) fn expired(asked: u64, oldest: u64) -> Self {
        Self::new(410, format!("too old resource version: {asked} ({oldest})"))
    }

    pub(crate) fn too_large_resource_version(asked: u64, current: u64) -> Self {
        let message = format!("Timeout: Too large resource version: {asked}, current: {current}");
        let cause = json!({
            "reason": "ResourceVersionTooLarge",
            "message": "Too large resource version",
        });
        Self::new(504, message)
            .detail("causes", vec![cause])
            .detail("retryAfterSeconds", 1)
    }

    /// Names the object in the details. Empty parts are left out.
    pub(crate) fn about(mut self, group: &str, kind: &str, name: &str) -> Self {
        for (key, value) in [("name", name), ("group", group), ("kind", kind)] {
            if !value.is_empty() {
                self.details.set(key, value);
            }
        }
        self
    }

    pub(crate) fn detail(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.details.set(key, value);
        self
    }

    pub(crate) fn to_status(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {},
            "status": "Failure", "message": self.message, "code": self.code,
        });
        if !self.reason.is_empty() {
            status.set("reason", self.reason);
        }
        if !self.details.is_null() {
            status.set("details", (*self.details).clone());
        }
        if let Some(token) = &self.continue_token {
            status.at("metadata").set("continue", token.as_str());
        }
        status
    }

    /// The line in which a watch reports it.
    pub(crate) fn to_error_event(&self) -> String {
        format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", self.to_status())
    }
}

impl From<Failure> for crate::Error {
    fn from(failure: Failure) -> Self {
        Self::Refused {
            code: failure.code,
            message: failure.message,
        }
    }
}
