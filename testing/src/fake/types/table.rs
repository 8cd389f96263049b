//! What the generated table is made of.

use serde_json::Value;

/// A Go struct, with those that are inline in it flattened.
pub(crate) struct Struct {
    /// Its Go package, such as `core`.
    pub(crate) group: &'static str,
    pub(crate) name: &'static str,
    /// Sorted by name.
    pub(crate) fields: &'static [Field],
    /// Whether it is owned and replaced as a whole.
    pub(crate) atomic: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) presence: Presence,
    /// For a list or a map, the type of its elements.
    pub(crate) of: Type,
    /// What tells the items of a list apart in an apply. A set has no keys, and an atomic list is
    /// `None`.
    pub(crate) keys: Option<&'static [&'static str]>,
    pub(crate) atomic: bool,
    /// The same for a strategic patch, where `""` makes a set.
    pub(crate) patch_key: Option<&'static str>,
    pub(crate) patch_replaces: bool,
    /// As JSON.
    default: Option<&'static str>,
}

/// How many values a field holds, and what Go writes when it is unset.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// The zero value is written.
    Value,
    /// The zero value is left out.
    OmitZero,
    /// A zero value is written, and no value is left out.
    Pointer,
    PointerOrNull,
    /// An empty one is left out.
    List,
    ListOrNull,
    Map,
}

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Bool,
    Int32,
    Int64,
    Number,
    Text,
    /// In base64.
    Bytes,
    /// A list of texts.
    Strings,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// Anything.
    Json,
    Struct(&'static Struct),
    /// An object is this struct, and anything else is kept as it is.
    StructOrJson(&'static Struct),
}

impl Presence {
    pub(crate) fn is_list(self) -> bool {
        matches!(self, Self::List | Self::ListOrNull)
    }

    pub(crate) fn is_map(self) -> bool {
        matches!(self, Self::Map)
    }
}

pub(super) const fn field(name: &'static str, presence: Presence, of: Type) -> Field {
    Field {
        name,
        presence,
        of,
        keys: None,
        atomic: false,
        patch_key: None,
        patch_replaces: false,
        default: None,
    }
}

impl Field {
    pub(super) const fn set(self) -> Self {
        self.keys(&[])
    }

    pub(super) const fn keys(self, keys: &'static [&'static str]) -> Self {
        Self {
            keys: Some(keys),
            ..self
        }
    }

    pub(super) const fn atomic(self) -> Self {
        Self {
            atomic: true,
            ..self
        }
    }

    pub(super) const fn patch_replaces(self) -> Self {
        Self {
            patch_replaces: true,
            ..self
        }
    }

    pub(super) const fn patch_key(self, key: &'static str) -> Self {
        Self {
            patch_key: Some(key),
            ..self
        }
    }

    pub(super) const fn default(self, json: &'static str) -> Self {
        Self {
            default: Some(json),
            ..self
        }
    }

    /// The default that OpenAPI declares. Most defaults are code instead.
    pub(crate) fn default_value(&self) -> Option<Value> {
        serde_json::from_str(self.default?).ok()
    }

    /// The same, unless it is only Go's zero value.
    pub(crate) fn default_to_fill(&self) -> Option<Value> {
        match (self.presence, self.default?) {
            (Presence::Value, _) | (Presence::OmitZero, "0" | "\"\"") => None,
            _ => self.default_value(),
        }
    }
}

impl Struct {
    pub(super) const fn new(
        group: &'static str,
        name: &'static str,
        fields: &'static [Field],
    ) -> Self {
        Self {
            group,
            name,
            fields,
            atomic: false,
        }
    }

    pub(super) const fn atomic(self) -> Self {
        Self {
            atomic: true,
            ..self
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&'static Field> {
        let index = self.fields.binary_search_by(|field| field.name.cmp(name));
        index.ok().map(|index| &self.fields[index])
    }

    /// Calls `visit` for `value`, and then for every struct in it.
    pub(crate) fn walk(&self, value: &mut Value, visit: &impl Fn(&Struct, &mut Value)) {
        if !value.is_object() {
            return;
        }
        visit(self, value);
        for (name, member) in value.as_object_mut().into_iter().flatten() {
            let Some(
                field @ Field {
                    of: Type::Struct(inner),
                    ..
                },
            ) = self.field(name)
            else {
                continue;
            };
            match member {
                Value::Array(items) => items.iter_mut().for_each(|item| inner.walk(item, visit)),
                Value::Object(entries) if field.presence.is_map() => {
                    entries
                        .values_mut()
                        .for_each(|entry| inner.walk(entry, visit));
                }
                single => inner.walk(single, visit),
            }
        }
    }
}
