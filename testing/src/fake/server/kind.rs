//! What the server knows about one version of one kind.

use std::sync::Arc;

use serde_json::Value;

use crate::fake::{json::Json, merge::Shape, rules::Schema};

pub(crate) struct Kind {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) plural: String,
    pub(crate) singular: String,
    pub(crate) short_names: Vec<String>,
    pub(crate) categories: Vec<String>,
    pub(crate) namespaced: bool,
    pub(crate) has_status: bool,
    pub(crate) has_generation: bool,
    /// Where its objects are stored. All versions of a kind share one collection; a CRD's has the CRD's name.
    pub(crate) collection: Arc<str>,
    /// Top-level fields that are stored under another name, as (served, stored).
    pub(crate) renames: &'static [(&'static str, &'static str)],
    /// What field selectors may name besides name and namespace, as (label, stored path).
    pub(crate) selectable: Vec<(String, String)>,
    /// The columns of a Table, after the name.
    pub(crate) columns: Vec<Column>,
    pub(crate) form: Form,
    /// The warning that each request gets, if this version is deprecated.
    pub(crate) deprecation: Option<String>,
}

/// Where the structure of a kind comes from.
pub(crate) enum Form {
    /// A pass through the kind's Rust type, which rejects wrong types and drops unknown fields.
    Builtin(fn(&Value) -> Result<Value, String>),
    Custom(Box<Schema>),
}

pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) data_type: String,
    pub(crate) json_path: String,
    pub(crate) priority: i64,
}

impl Column {
    pub(crate) fn new(name: &str, data_type: &str, json_path: &str) -> Self {
        Self {
            name: name.into(),
            data_type: data_type.into(),
            json_path: json_path.into(),
            priority: 0,
        }
    }

    pub(crate) fn age() -> Self {
        Self::new("Age", "date", ".metadata.creationTimestamp")
    }
}

impl Kind {
    pub(crate) fn is(&self, other: &Kind) -> bool {
        self.collection == other.collection
    }

    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.form, Form::Custom(_))
    }

    /// The Kind of a built-in, and `""` for a custom resource, whatever that calls itself.
    pub(crate) fn builtin(&self) -> &str {
        if self.is_custom() { "" } else { &self.kind }
    }

    pub(crate) fn qualified(&self) -> String {
        qualified(&self.group, &self.plural)
    }

    pub(crate) fn shape(&self) -> Shape<'_> {
        match &self.form {
            Form::Builtin(_) => Shape::Named {
                parent: "",
                name: &self.kind,
            },
            Form::Custom(schema) => Shape::Root(schema),
        }
    }

    pub(crate) fn to_storage(&self, value: Value) -> Value {
        rename(value, self.renames.iter().copied())
    }

    pub(crate) fn to_served(&self, value: Value) -> Value {
        rename(
            value,
            self.renames
                .iter()
                .map(|&(served, stored)| (stored, served)),
        )
    }
}

/// A resource as messages name it, such as `deployments.apps`.
pub(crate) fn qualified(group: &str, plural: &str) -> String {
    if group.is_empty() {
        plural.to_owned()
    } else {
        format!("{plural}.{group}")
    }
}

fn rename<'a>(mut value: Value, names: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    for (from, to) in names {
        if let Some(field) = value.unset(from) {
            value.set(to, field);
        }
    }
    value
}
