//! The server's refusals, with the codes, reasons and details that clients branch on.

use std::fmt::Display;

use serde_json::{Value, json};

use super::{json::Json, server::Kind};

const MODIFIED: &str =
    "the object has been modified; please apply your changes to the latest version and try again";

/// A failure `Status`.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) code: u16,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
    pub(crate) details: Box<Value>,
    /// Lets a paged list whose version has expired go on at a newer one.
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
        Self::new(404, "the server could not find the requested resource")
    }

    pub(crate) fn not_found(kind: &Kind, name: &str) -> Self {
        Self::new(404, format!("{} {name:?} not found", kind.qualified())).about(
            &kind.group,
            &kind.plural,
            name,
        )
    }

    pub(crate) fn already_exists(kind: &Kind, name: &str, terminating: bool) -> Self {
        let prefix = if terminating {
            "object is being deleted: "
        } else {
            ""
        };
        let failure = Self::new(
            409,
            format!("{prefix}{} {name:?} already exists", kind.qualified()),
        );
        Self {
            reason: "AlreadyExists",
            ..failure
        }
        .about(&kind.group, &kind.plural, name)
    }

    pub(crate) fn conflict(kind: &Kind, name: &str, why: impl Display) -> Self {
        let message = format!(
            "Operation cannot be fulfilled on {} {name:?}: {why}",
            kind.qualified()
        );
        Self::new(409, message).about(&kind.group, &kind.plural, name)
    }

    /// The optimistic-lock conflict.
    pub(crate) fn modified(kind: &Kind, name: &str) -> Self {
        Self::conflict(kind, name, MODIFIED)
    }

    pub(crate) fn forbidden(kind: &Kind, name: &str, why: impl Display) -> Self {
        let message = format!("{} {name:?} is forbidden: {why}", kind.qualified());
        Self::new(403, message).about(&kind.group, &kind.plural, name)
    }

    pub(crate) fn expired(asked: u64, oldest: u64) -> Self {
        Self::new(410, format!("too old resource version: {asked} ({oldest})"))
    }

    pub(crate) fn too_large_version(asked: u64, current: u64) -> Self {
        Self::new(
            504,
            format!("Timeout: Too large resource version: {asked}, current: {current}"),
        )
        .detail(
            "causes",
            json!([{"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}]),
        )
        .detail("retryAfterSeconds", 1)
    }

    /// A 422 for one bad parameter. `options` is a kind such as `ListOptions`.
    pub(crate) fn bad_option(
        options: &str,
        reason: Reason,
        field: &str,
        detail: impl Display,
    ) -> Self {
        let mut causes = Causes::default();
        causes.add(reason, field, detail);
        causes.into_failure("meta.k8s.io", options, "")
    }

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
}

impl From<Failure> for crate::Error {
    fn from(failure: Failure) -> Self {
        Self::Refused {
            code: failure.code,
            message: failure.message,
        }
    }
}

/// Why a field is invalid.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reason {
    Required,
    Invalid,
    WrongType,
    NotSupported,
    Duplicate,
    Forbidden,
    NotFound,
    TooLong,
    TooMany,
}

impl Reason {
    fn code_and_words(self) -> (&'static str, &'static str) {
        match self {
            Self::Required => ("FieldValueRequired", "Required value"),
            Self::Invalid => ("FieldValueInvalid", "Invalid value"),
            Self::WrongType => ("FieldValueTypeInvalid", "Invalid value"),
            Self::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
            Self::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            Self::Forbidden => ("FieldValueForbidden", "Forbidden"),
            Self::NotFound => ("FieldValueNotFound", "Not found"),
            Self::TooLong => ("FieldValueTooLong", "Too long"),
            Self::TooMany => ("FieldValueTooMany", "Too many"),
        }
    }
}

/// Collects everything that is wrong with one object, for a single 422.
#[derive(Default)]
pub(crate) struct Causes(Vec<Value>);

impl Causes {
    pub(crate) fn add(&mut self, reason: Reason, field: &str, detail: impl Display) {
        let ((code, words), detail) = (reason.code_and_words(), detail.to_string());
        let message = if detail.is_empty() {
            words.to_owned()
        } else {
            format!("{words}: {detail}")
        };
        self.0
            .push(json!({"reason": code, "message": message, "field": field}));
    }

    pub(crate) fn invalid(&mut self, field: &str, value: &Value, why: impl Display) {
        self.add(Reason::Invalid, field, format_args!("{value}: {why}"));
    }

    pub(crate) fn required(&mut self, field: &str) {
        self.add(Reason::Required, field, "");
    }

    pub(crate) fn immutable(&mut self, field: &str, old: &Value, new: &Value) {
        if old != new {
            self.invalid(field, new, "field is immutable");
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn finish(self, kind: &Kind, name: &str) -> Result<(), Failure> {
        if self.is_empty() {
            Ok(())
        } else {
            Err(self.into_failure(&kind.group, &kind.kind, name))
        }
    }

    pub(crate) fn into_failure(self, group: &str, kind: &str, name: &str) -> Failure {
        let lines: Vec<_> = self
            .0
            .iter()
            .map(|c| format!("{}: {}", c["field"].text(), c["message"].text()))
            .collect();
        let all = if let [only] = lines.as_slice() {
            only.clone()
        } else {
            format!("[{}]", lines.join(", "))
        };
        let dot = if group.is_empty() { "" } else { "." };
        Failure::new(
            422,
            format!("{kind}{dot}{group} {name:?} is invalid: {all}"),
        )
        .about(group, kind, name)
        .detail("causes", self.0)
    }
}
