//! What a write asks for: its target, its options and its body.

use std::sync::Arc;

use serde_json::Value;

use super::User;
use crate::fake::{
    base::{Clock, Json, copy_path},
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
    /// The write is that of a Scale, which stands for the replicas of its object.
    Scale,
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
    /// `None` for the administrator.
    pub(crate) user: Option<User>,
    pub(crate) dry_run: bool,
    pub(crate) validation: Validation,
    /// What the steps so far have to tell the client.
    pub(crate) warnings: Vec<String>,
    /// Whether the object had no labels before its defaults.
    pub(crate) unlabelled: bool,
    /// Whether it was sent with `binaryData: {}`, which an immutable ConfigMap takes for a change.
    pub(crate) empty_binary_data: bool,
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
            user: None,
            dry_run: false,
            unlabelled: false,
            empty_binary_data: false,
            validation: Validation::Strict,
            warnings: Vec::new(),
        }
    }

    /// The dotted paths that it cannot change.
    fn ignored(&self) -> &'static [&'static str] {
        match self.part {
            Part::Main if self.kind.has_status => &["status"],
            Part::Status => self.kind.status_ignores,
            Part::Main | Part::Scale | Part::Whole => &[],
        }
    }

    /// Undoes what this write may not change.
    pub(super) fn confine(&self, old: &Value, new: &mut Value) {
        if self.part == Part::Status && self.kind.is_custom() {
            let submitted = std::mem::replace(new, old.clone());
            return new.copy_from(&submitted, "status");
        }
        for path in self.ignored() {
            copy_path(new, old, path);
        }
    }

    /// The same for a new object, whose status starts empty.
    pub(super) fn confine_new(&self, new: &mut Value) {
        if self.ignored().contains(&"status") && !self.kind.strategy.creates_with_status() {
            new.unset("status");
        }
    }

    /// Its field manager, as of now.
    pub(super) fn editor(&self, clock: &Clock) -> Editor<'_> {
        Editor {
            name: &self.manager,
            api_version: &self.kind.api_version,
            subresource: match self.part {
                Part::Status => "status",
                Part::Scale => "scale",
                Part::Main | Part::Whole => "",
            },
            ignored: self.ignored(),
            time: clock.stamp(),
            shape: self.kind.shape(),
        }
    }
}
