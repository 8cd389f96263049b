//! How each part of an object merges: as a whole, member by member, or item by item under a key.

use serde_json::Value;

use crate::fake::{
    base::item_id,
    schema::{ListType, Schema},
    types::{Field, OBJECT_META, Struct, Type},
};

/// A position in an object, which knows how the value there merges.
#[derive(Clone, Copy)]
pub(crate) enum Shape<'a> {
    Struct(&'static Struct),
    /// A list or a map in a built-in kind.
    Elements(&'static Field),
    /// The top of a custom resource, whose `metadata` is built in.
    Root(&'a Schema),
    Schema(&'a Schema),
    /// Content that no schema describes.
    Free,
    Atomic,
}

impl Shape<'_> {
    fn of(of: Type) -> Self {
        match of {
            Type::Struct(of) => Self::Struct(of),
            _ => Self::Atomic,
        }
    }

    pub(super) fn member(self, key: &str) -> Self {
        match self {
            Self::Struct(of) => match of.field(key) {
                Some(field) if field.atomic => Self::Atomic,
                Some(field) if field.presence.is_list() || field.presence.is_map() => {
                    Self::Elements(field)
                }
                Some(field) => Self::of(field.of),
                None => Self::Free,
            },
            Self::Elements(field) => Self::of(field.of),
            _ if key == "metadata" && self.is_resource() => Self::Struct(&OBJECT_META),
            Self::Root(schema) | Self::Schema(schema) => {
                schema.member(key).map_or(Self::Free, Self::Schema)
            }
            Self::Free | Self::Atomic => self,
        }
    }

    fn is_resource(self) -> bool {
        matches!(
            self,
            Self::Root(_) | Self::Schema(Schema { embedded: true, .. })
        )
    }

    /// Whether `key` is a field of a struct, and not the key of a map.
    pub(super) fn declares(self, key: &str) -> bool {
        match self {
            Self::Struct(of) => of.field(key).is_some(),
            Self::Root(schema) | Self::Schema(schema) => {
                schema.declares(key) || (key == "metadata" && self.is_resource())
            }
            Self::Elements(_) | Self::Free | Self::Atomic => false,
        }
    }

    pub(super) fn item(self) -> Self {
        match self {
            Self::Elements(field) => Self::of(field.of),
            Self::Schema(schema) => schema.items.as_deref().map_or(Self::Free, Self::Schema),
            _ => Self::Free,
        }
    }

    /// Whether the members or the items of `value` have owners of their own.
    pub(super) fn is_granular(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Struct(of), Value::Object(_)) => !of.atomic,
            (Self::Schema(schema), Value::Object(_)) => !schema.atomic,
            (Self::Elements(_) | Self::Root(_) | Self::Free, Value::Object(_)) => true,
            (Self::Elements(field), Value::Array(_)) => field.keys.is_some(),
            (Self::Schema(schema), Value::Array(_)) => schema.list_type != ListType::Atomic,
            _ => false,
        }
    }

    /// Names an item of this granular list as `managedFields` does.
    pub(super) fn item_id(self, item: &Value) -> String {
        match self {
            Self::Elements(Field {
                keys: Some(keys @ [_, ..]),
                of: Type::Struct(of),
                ..
            }) => item_id(item, keys.iter().copied(), |key| {
                of.field(key)?.default_value()
            }),
            Self::Schema(schema) => schema.item_id(item).unwrap_or_default(),
            _ => format!("v:{item}"),
        }
    }

    /// Whether a strategic patch replaces this member as a whole, although it is an object.
    pub(super) fn patch_replaces(self, key: &str) -> bool {
        matches!(self, Self::Struct(of) if of.field(key).is_some_and(|field| field.patch_replaces))
    }

    /// The member by which a strategic patch merges this list: `""` for a list of scalars, and
    /// `None` if it replaces the list.
    pub(super) fn patch_key(self) -> Option<&'static str> {
        match self {
            Self::Elements(field) => field.patch_key,
            _ => None,
        }
    }
}
