//! What the server knows about one API version of one kind.

use std::sync::Arc;

use serde_json::Value;

use super::strategy::Strategy;
use crate::fake::{
    base::{GroupResource, Json},
    merge::Shape,
    schema::Schema,
};

/// One API version of one kind: its names, where it is stored, and its strategy.
///
/// It never changes. When a CRD changes, new kinds replace those that it defined. The built-in ones
/// are made once and shared by all clusters of the process.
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
    /// Where its objects are stored. All API versions of a kind share one collection; a CRD's has
    /// the CRD's name.
    pub(crate) collection: Arc<str>,
    pub(crate) renames: &'static [Rename],
    /// What field selectors may name besides name and namespace.
    pub(crate) selectable: Vec<SelectableField>,
    /// The columns of a Table, after the name.
    pub(crate) columns: Vec<Column>,
    pub(crate) form: Form,
    pub(crate) strategy: Box<dyn Strategy>,
    /// The warning that each request gets, if this API version is deprecated.
    pub(crate) deprecation: Option<String>,
}

/// Where the structure of a kind comes from.
pub(crate) enum Form {
    /// A pass through the kind's Rust type, which rejects wrong types and drops unknown fields.
    Builtin(fn(&Value) -> Result<Value, String>),
    Custom(Arc<Schema>),
}

/// A top-level field that is stored under another name.
pub(crate) struct Rename {
    pub(super) served: &'static str,
    pub(super) stored: &'static str,
}

pub(crate) struct SelectableField {
    /// What a selector calls it.
    pub(crate) label: String,
    /// Its dotted path in the stored form.
    pub(crate) path: String,
}

impl SelectableField {
    /// A field whose label is its path.
    pub(super) fn at(path: &str) -> Self {
        Self {
            label: path.into(),
            path: path.into(),
        }
    }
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
    /// Whether the two are views of the same objects.
    pub(crate) fn is(&self, other: &Kind) -> bool {
        self.collection == other.collection
    }

    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.form, Form::Custom(_))
    }

    /// The fields of its Go type. `None` if it has no protobuf form.
    pub(crate) fn go_type(&self) -> Option<&'static trimtab_protobuf::Kind> {
        match self.form {
            Form::Builtin(_) => trimtab_protobuf::Kind::find(&self.api_version, &self.kind),
            Form::Custom(_) => None,
        }
    }

    pub(crate) fn resource(&self) -> GroupResource<'_> {
        GroupResource {
            group: &self.group,
            plural: &self.plural,
        }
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

    pub(crate) fn to_storage(&self, mut value: Value) -> Value {
        for rename in self.renames {
            if let Some(field) = value.unset(rename.served) {
                value.set(rename.stored, field);
            }
        }
        value
    }

    pub(crate) fn to_served(&self, mut value: Value) -> Value {
        for rename in self.renames {
            if let Some(field) = value.unset(rename.stored) {
                value.set(rename.served, field);
            }
        }
        if let Some(go_type) = self.go_type().filter(|_| !self.renames.is_empty()) {
            go_type.normalize(&mut value);
        }
        value
    }
}
