//! Why a write is refused.

use serde_json::{Value, json};

use crate::{cluster::redact, error::BoxError};

/// Refuses a write. Its text goes to whoever sent the write.
///
/// `?` makes one from any error, which the client gets as a 500.
///
/// ```
/// use trimtab::webhook::Denial;
///
/// let invalid = Denial::field("spec.storage", "cannot shrink").and("spec.instances", "must be odd");
/// let forbidden = Denial::new("only the platform team may delete a production database");
/// ```
#[derive(Debug)]
pub struct Denial {
    pub(super) code: u16,
    pub(super) message: String,
    /// Each field's path, and what is wrong with it.
    causes: Vec<(String, String)>,
}

impl Denial {
    /// A 403, for a write that is not allowed whatever it holds.
    pub fn new(message: impl Into<String>) -> Self {
        Self::with_code(403, message)
    }

    /// A 422 that names a field, as the server's own validation does. `path` is such as
    /// `spec.ports[0].name`.
    pub fn field(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self::with_code(422, "").and(path, message)
    }

    /// Names one more field.
    #[must_use]
    pub fn and(mut self, path: impl Into<String>, message: impl Into<String>) -> Self {
        self.causes.push((path.into(), message.into()));
        self
    }

    pub(super) fn with_code(code: u16, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            causes: Vec::new(),
        }
    }

    /// The `Status` of the reply. kubectl shows a 422 only by its details.
    pub(super) fn status(&self, group: &str, kind: &str, name: &str) -> Value {
        let fields = self
            .causes
            .iter()
            .map(|(path, message)| format!("{path}: {message}"));
        let summary = Some(self.message.clone()).filter(|message| !message.is_empty());
        let parts: Vec<_> = summary.into_iter().chain(fields).collect();
        let reason = match self.code {
            400 => "BadRequest",
            403 => "Forbidden",
            413 => "RequestEntityTooLarge",
            422 => "Invalid",
            _ => "InternalError",
        };
        let mut status = json!({"status": "Failure", "code": self.code, "reason": reason, "message": parts.join("; ")});
        if !self.causes.is_empty() {
            let cause = |(path, message): &(String, String)| json!({"reason": "FieldValueInvalid", "field": path, "message": message});
            let causes: Vec<_> = self.causes.iter().map(cause).collect();
            status["details"] =
                json!({"group": group, "kind": kind, "name": name, "causes": causes});
        }
        status
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Denial {
    fn from(error: E) -> Self {
        let error: BoxError = error.into();
        Self::with_code(500, redact::describe(&*error))
    }
}
