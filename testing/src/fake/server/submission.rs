//! What a write asks for: its target, its options and its body.

use std::sync::Arc;

use serde_json::Value;

use crate::fake::{
    base::{Clock, Json},
    kinds::Kind,
    merge::{Conflicts, Editor},
};

/// The verb of a write, with its body.
pub(crate) enum Submission {
    Create(Value),
    Update(Value),
    Patch(Patch),
}

pub(crate) enum Patch {
    Merge(Value),
    Json(Value),
    Strategic(Value),
    Apply { config: Value, conflicts: Conflicts },
}

/// The part of an object that a write may change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Main,
    Status,
    /// Both at once, which only the test helpers and the server itself can do.
    Whole,
}

/// What to do about unknown fields.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Validation {
    Ignore,
    Warn,
    Strict,
}

/// The target and the options of one write.
pub(crate) struct Write {
    pub(crate) kind: Arc<Kind>,
    pub(crate) namespace: String,
    /// Empty for a create, where the object says it.
    pub(crate) name: String,
    pub(crate) part: Part,
    /// The field manager.
    pub(crate) manager: String,
    pub(crate) dry_run: bool,
    pub(crate) validation: Validation,
    /// What the steps so far have to tell the client.
    pub(crate) warnings: Vec<String>,
}

impl Write {
    /// A write by the test helpers or by the server itself.
    pub(crate) fn internal(kind: &Arc<Kind>, namespace: &str, name: &str, manager: &str) -> Self {
        Self {
            kind: kind.clone(),
            namespace: if kind.namespaced {
                namespace.into()
            } else {
                String::new()
            },
            name: name.into(),
            part: Part::Whole,
            manager: manager.into(),
            dry_run: false,
            validation: Validation::Strict,
            warnings: Vec::new(),
        }
    }

    /// Undoes what this write may not change.
    pub(super) fn confine(&self, old: &Value, new: &mut Value) {
        match self.part {
            Part::Main if self.kind.has_status => new.copy_from(old, "status"),
            // On a built-in kind, a write of the status may change the metadata too. Here it may
            // not.
            Part::Status if self.kind.is_custom() => {
                let submitted = std::mem::replace(new, old.clone());
                new.copy_from(&submitted, "status");
            }
            Part::Status => new.copy_from(old, "spec"),
            Part::Main | Part::Whole => {}
        }
    }

    /// Its field manager, as of now.
    pub(super) fn editor(&self, clock: &Clock) -> Editor<'_> {
        Editor {
            name: &self.manager,
            api_version: &self.kind.api_version,
            status: self.part == Part::Status,
            time: clock.stamp(),
            shape: self.kind.shape(),
        }
    }
}
