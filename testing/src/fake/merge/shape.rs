//! How each part of an object merges: as a whole, member by member, or item by item under a key.
//!
//! A custom resource says so in its schema. For built-ins the names of a field and of its parent
//! are enough.

use std::borrow::Cow;

use serde_json::Value;

use crate::fake::schema::{ListType, Schema};

/// A position in an object, which knows how the value there merges.
#[derive(Clone, Copy)]
pub(crate) enum Shape<'a> {
    /// A field of a built-in, or an item of it. At the top, `name` is the Kind.
    Named {
        parent: &'a str,
        name: &'a str,
    },
    /// The top of a custom resource, whose `metadata` is built in.
    Root(&'a Schema),
    Schema(&'a Schema),
    /// Content that no schema describes.
    Free,
}

macro_rules! keyed {
    ($($key:literal),+) => {
        ListType::Map(Cow::Borrowed(&[$(Cow::Borrowed($key)),+]))
    };
}

impl<'a> Shape<'a> {
    pub(crate) fn member(self, key: &'a str) -> Self {
        match self {
            Self::Named { name, .. } => Self::Named {
                parent: name,
                name: key,
            },
            Self::Root(_) if key == "metadata" => Self::Named {
                parent: "",
                name: key,
            },
            Self::Root(schema) | Self::Schema(schema) => {
                schema.member(key).map_or(Self::Free, Self::Schema)
            }
            Self::Free => Self::Free,
        }
    }

    pub(crate) fn item(self) -> Self {
        match self {
            Self::Schema(schema) => schema.items.as_deref().map_or(Self::Free, Self::Schema),
            other => other,
        }
    }

    pub(crate) fn list_type(self) -> ListType {
        match self {
            Self::Named { parent, name } => Self::builtin_list_type(parent, name),
            Self::Schema(schema) => schema.list_type.clone(),
            Self::Root(_) | Self::Free => ListType::Atomic,
        }
    }

    fn builtin_list_type(parent: &str, name: &str) -> ListType {
        match (parent, name) {
            ("metadata", "finalizers") | (_, "podCIDRs") => ListType::Set,
            (_, "ownerReferences") => keyed!("uid"),
            (_, "conditions") | ("status", "addresses") => keyed!("type"),
            (_, "containers" | "initContainers" | "ephemeralContainers" | "env" | "volumes") => {
                keyed!("name")
            }
            ("spec", "imagePullSecrets" | "schedulingGates" | "resourceClaims") => keyed!("name"),
            ("resources", "claims") | ("ServiceAccount", "secrets") => keyed!("name"),
            ("containers" | "initContainers" | "ephemeralContainers", "ports") => {
                keyed!("containerPort", "protocol")
            }
            ("spec", "ports") => keyed!("port", "protocol"),
            (_, "volumeMounts") => keyed!("mountPath"),
            (_, "volumeDevices") => keyed!("devicePath"),
            (_, "hostAliases" | "podIPs") => keyed!("ip"),
            (_, "topologySpreadConstraints") => keyed!("topologyKey", "whenUnsatisfiable"),
            _ => ListType::Atomic,
        }
    }

    /// Whether a JSON object here is owned and replaced as a whole.
    pub(crate) fn is_atomic(self) -> bool {
        match self {
            Self::Named { name, .. } => matches!(
                name,
                "selector"
                    | "nodeSelector"
                    | "labelSelector"
                    | "podSelector"
                    | "ownerReferences"
                    | "roleRef"
                    | "involvedObject"
                    | "fieldRef"
                    | "secretKeyRef"
                    | "configMapKeyRef"
                    | "resourceFieldRef"
            ),
            Self::Schema(schema) => schema.atomic,
            Self::Root(_) | Self::Free => false,
        }
    }

    /// Names an item of this list as `managedFields` does. `None` in an atomic list.
    pub(crate) fn item_id(self, list_type: &ListType, item: &Value) -> Option<String> {
        let item_schema = match self.item() {
            Self::Schema(schema) => Some(schema),
            _ => None,
        };
        list_type.item_id(item, item_schema)
    }
}
