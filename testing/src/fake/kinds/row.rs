//! How a row of the table of built-in kinds is written.

use std::sync::Arc;

use super::{
    Column, Conversion, Form, Kind, ScalePaths, Verbs,
    kind::SelectableField,
    strategy::{Plain, Strategy, Validated},
};
use crate::fake::{
    base::{
        Check,
        names::{self, Syntax},
    },
    types,
};

/// Starts a row: a namespaced kind that is plain storage, with neither status nor generation.
pub(super) fn of(api_version: &str, kind: &str) -> Kind {
    let go_type = types::find(api_version, kind).expect("each row names a generated type");
    let singular = kind.to_lowercase();
    let plural = match singular.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind == "Endpoints" => singular.clone(),
        None if singular.ends_with('s') => format!("{singular}es"),
        None => format!("{singular}s"),
    };
    Kind::named(api_version, kind, plural, Form::Builtin(go_type))
}

impl Kind {
    pub(super) fn named(api_version: &str, kind: &str, plural: String, form: Form) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group: group.into(),
            version: version.into(),
            api_version: api_version.into(),
            kind: kind.into(),
            // A CRD's name has a dot, so the two cannot collide.
            collection: plural.as_str().into(),
            plural,
            singular: kind.to_lowercase(),
            short_names: Vec::new(),
            categories: Vec::new(),
            namespaced: true,
            has_status: false,
            has_generation: false,
            scale: None,
            verbs: Verbs::All,
            update_creates: false,
            update_needs_resource_version: false,
            delete_returns_object: false,
            status_ignores: &["spec"],
            immutable: &[],
            name_syntax: names::SUBDOMAIN,
            conversion: None,
            selectable: Vec::new(),
            columns: vec![Column::age()],
            form,
            strategy: Box::new(Plain),
            deprecation: None,
        }
    }

    pub(super) fn shared(self) -> Arc<Self> {
        Arc::new(self)
    }

    pub(super) fn strategy(self, strategy: impl Strategy + 'static) -> Self {
        Self {
            strategy: Box::new(strategy),
            ..self
        }
    }

    pub(super) fn validated(self, rules: fn(&Check<'_>)) -> Self {
        self.strategy(Validated(rules))
    }

    pub(super) fn cluster_scoped(self) -> Self {
        Self {
            namespaced: false,
            ..self
        }
    }

    pub(super) fn status(self) -> Self {
        Self {
            has_status: true,
            ..self
        }
    }

    pub(super) fn status_ignoring(self, status_ignores: &'static [&'static str]) -> Self {
        Self {
            status_ignores,
            ..self.status()
        }
    }

    pub(super) fn generation(self) -> Self {
        Self {
            has_generation: true,
            ..self
        }
    }

    pub(super) fn scalable(self) -> Self {
        let paths = ScalePaths {
            wanted: "spec.replicas".into(),
            actual: "status.replicas".into(),
            selector: "spec.selector".into(),
        };
        Self {
            scale: Some(paths),
            ..self
        }
    }

    pub(super) fn verbs(self, verbs: Verbs) -> Self {
        Self { verbs, ..self }
    }

    pub(super) fn created_by_update(self) -> Self {
        Self {
            update_creates: true,
            ..self
        }
    }

    pub(super) fn updated_at_version(self) -> Self {
        Self {
            update_needs_resource_version: true,
            ..self
        }
    }

    pub(super) fn returned_by_delete(self) -> Self {
        Self {
            delete_returns_object: true,
            ..self
        }
    }

    pub(super) fn immutable(self, immutable: &'static [&'static str]) -> Self {
        Self { immutable, ..self }
    }

    pub(super) fn names(self, name_syntax: Syntax) -> Self {
        Self {
            name_syntax,
            ..self
        }
    }

    pub(super) fn converted(self, conversion: Conversion) -> Self {
        Self {
            conversion: Some(conversion),
            ..self
        }
    }

    /// Puts it in a category, such as that of `kubectl get all`.
    pub(super) fn category(self, name: &str) -> Self {
        Self {
            categories: vec![name.into()],
            ..self
        }
    }

    pub(super) fn workload(self) -> Self {
        self.status().generation().category("all")
    }

    pub(super) fn selectable(mut self, paths: &[&str]) -> Self {
        self.selectable = paths.iter().copied().map(SelectableField::at).collect();
        self
    }

    pub(super) fn short(mut self, name: &str) -> Self {
        self.short_names.push(name.into());
        self
    }

    /// The selectors and columns of an Event, given what its API calls two of the fields.
    pub(super) fn event(self, subject: &str, reporter: &str) -> Self {
        let mut kind = self
            .short("ev")
            .created_by_update()
            .selectable(&["reason", "type"]);
        for field in [
            "kind",
            "namespace",
            "name",
            "uid",
            "apiVersion",
            "resourceVersion",
            "fieldPath",
        ] {
            kind.selectable.push(SelectableField {
                label: format!("{subject}.{field}"),
                path: format!("involvedObject.{field}"),
            });
        }
        kind.selectable.push(SelectableField {
            label: reporter.into(),
            path: "reportingComponent".into(),
        });
        kind.column("Type", ".type")
            .column("Reason", ".reason")
            .column("Object", ".involvedObject.name")
            .column("Message", ".message")
    }

    /// Adds a column before the age, which stays last.
    pub(super) fn column(mut self, name: &str, json_path: &str) -> Self {
        self.columns.insert(
            self.columns.len() - 1,
            Column::new(name, "string", json_path),
        );
        self
    }
}
