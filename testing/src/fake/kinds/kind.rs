//! What the server knows about one API version of one kind.

use std::sync::Arc;

use super::converter::Converter;
use super::strategy::Strategy;
use crate::fake::{
    base::{GroupResource, names::Syntax},
    merge::Shape,
    schema::Schema,
    types::Struct,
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
    pub(crate) scale: Option<ScalePaths>,
    pub(crate) verbs: Verbs,
    /// Whether a PUT of a missing object creates it.
    pub(crate) update_creates: bool,
    /// Whether an update must say which `resourceVersion` it replaces. A patch need not, but may
    /// not clear it.
    pub(crate) update_needs_resource_version: bool,
    /// Whether a DELETE that removes the object at once answers with it, and not with a Status.
    pub(crate) delete_returns_object: bool,
    /// The dotted paths that a write of the status leaves as they are.
    pub(crate) status_ignores: &'static [&'static str],
    /// The dotted paths that no update may change.
    pub(super) immutable: &'static [&'static str],
    pub(super) name_syntax: Syntax,
    /// Where its objects are stored. All API versions of a kind share one collection; a CRD's has
    /// the CRD's name.
    pub(crate) collection: Arc<str>,
    /// `None` if this API version is the one that is stored.
    pub(crate) conversion: Option<Conversion>,
    /// What field selectors may name besides name and namespace.
    pub(crate) selectable: Vec<SelectableField>,
    /// The columns of a Table, after the name.
    pub(crate) columns: Vec<Column>,
    pub(crate) form: Form,
    pub(crate) strategy: Box<dyn Strategy>,
    /// The warning that each request gets, if this API version is deprecated.
    pub(crate) deprecation: Option<String>,
}

pub(crate) enum Conversion {
    /// From `events.k8s.io` to the core group.
    Event,
    /// From `autoscaling/v1` to `v2`.
    Autoscaler,
    /// To the storage version of a CRD, which has this schema.
    Schema(Arc<Schema>),
    /// By the CRD's webhook, to the storage version, which has this API version and schema.
    Webhook {
        converter: Arc<Converter>,
        stored_as: String,
        stored_schema: Arc<Schema>,
    },
}

/// Where the structure of a kind comes from.
pub(crate) enum Form {
    Builtin(&'static Struct),
    Custom(Arc<Schema>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verbs {
    All,
    /// A create is a question, and nothing is stored.
    CreateOnly,
    /// Get and list.
    ReadOnly,
}

/// The dotted paths that the `scale` subresource shows.
pub(crate) struct ScalePaths {
    pub(crate) wanted: String,
    pub(crate) actual: String,
    pub(crate) selector: String,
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
            Form::Builtin(of) => Shape::Struct(of),
            Form::Custom(schema) => Shape::Root(schema),
        }
    }
}
