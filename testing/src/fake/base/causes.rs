//! What is wrong with the fields of one object, and the 422 that reports it.

use std::{cell::RefCell, fmt::Display};

use serde_json::{Value, json};

use super::{Failure, Json};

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
    /// The `reason` of a cause.
    fn code(self) -> &'static str {
        match self {
            Self::Required => "FieldValueRequired",
            Self::Invalid => "FieldValueInvalid",
            Self::WrongType => "FieldValueTypeInvalid",
            Self::NotSupported => "FieldValueNotSupported",
            Self::Duplicate => "FieldValueDuplicate",
            Self::Forbidden => "FieldValueForbidden",
            Self::NotFound => "FieldValueNotFound",
            Self::TooLong => "FieldValueTooLong",
            Self::TooMany => "FieldValueTooMany",
        }
    }

    /// How the `message` of a cause begins.
    fn words(self) -> &'static str {
        match self {
            Self::Required => "Required value",
            Self::Invalid | Self::WrongType => "Invalid value",
            Self::NotSupported => "Unsupported value",
            Self::Duplicate => "Duplicate value",
            Self::Forbidden => "Forbidden",
            Self::NotFound => "Not found",
            Self::TooLong => "Too long",
            Self::TooMany => "Too many",
        }
    }
}

/// Collects everything that is wrong with one object, for a single 422.
#[derive(Default)]
pub(crate) struct Causes(RefCell<Vec<Value>>);

impl Causes {
    pub(crate) fn add(&self, reason: Reason, field: &str, detail: impl Display) {
        let detail = detail.to_string();
        let message = if detail.is_empty() {
            reason.words().to_owned()
        } else {
            format!("{}: {detail}", reason.words())
        };
        let cause = json!({"reason": reason.code(), "message": message, "field": field});
        self.0.borrow_mut().push(cause);
    }

    pub(crate) fn invalid(&self, field: &str, value: &Value, why: impl Display) {
        self.add(Reason::Invalid, field, format_args!("{value}: {why}"));
    }

    pub(crate) fn required(&self, field: &str) {
        self.add(Reason::Required, field, "");
    }

    pub(crate) fn immutable(&self, field: &str, old: &Value, new: &Value) {
        if old != new {
            self.invalid(field, new, "field is immutable");
        }
    }

    pub(crate) fn has_any(&self, reasons: &[Reason]) -> bool {
        self.0.borrow().iter().any(|cause| {
            reasons
                .iter()
                .any(|reason| cause["reason"] == reason.code())
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub(crate) fn into_failure(self, group: &str, kind: &str, name: &str) -> Failure {
        let line =
            |cause: &Value| format!("{}: {}", cause["field"].text(), cause["message"].text());
        let causes = self.0.into_inner();
        let lines: Vec<_> = causes.iter().map(line).collect();
        let all = match lines.as_slice() {
            [only] => only.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        let dot = if group.is_empty() { "" } else { "." };
        let message = format!("{kind}{dot}{group} {name:?} is invalid: {all}");
        Failure::new(422, message)
            .about(group, kind, name)
            .detail("causes", causes)
    }
}

/// A 422 for one bad parameter. `options` is a kind such as `ListOptions`.
pub(crate) fn bad_option(
    options: &str,
    reason: Reason,
    field: &str,
    detail: impl Display,
) -> Failure {
    let causes = Causes::default();
    causes.add(reason, field, detail);
    causes.into_failure("meta.k8s.io", options, "")
}
