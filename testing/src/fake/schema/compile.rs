//! A schema, compiled once for each API version of a CRD.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Pattern, rule_set};
use crate::fake::base::Json;

/// How the items of a list are told apart, as `x-kubernetes-list-type` says it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum ListType {
    #[default]
    Atomic,
    Set,
    /// Items are told apart by these members.
    Map(Vec<String>),
}

/// One node of a schema, with the nodes below it. It never changes once compiled.
///
/// Compiling cannot fail: a CRD is validated before it is stored, and a malformed keyword is
/// ignored.
pub(crate) struct Schema {
    pub(crate) items: Option<Box<Schema>>,
    pub(crate) list_type: ListType,
    /// Whether an object here is owned and replaced as a whole.
    pub(crate) atomic: bool,
    pub(super) default: Option<Value>,
    /// As messages spell it. Empty if the schema names none, and so admits any.
    pub(super) data_type: String,
    pub(super) nullable: bool,
    pub(super) pattern: Option<Pattern>,
    /// The keywords that need no compiling, such as `minimum` and `enum`.
    pub(super) keywords: Value,
    pub(super) combinators: Vec<Combinator>,
    pub(super) properties: BTreeMap<String, Schema>,
    pub(super) additional: Option<Box<Schema>>,
    pub(super) keeps_unknown: bool,
    #[cfg(feature = "cel")]
    pub(super) rules: rule_set::Rules,
    /// Whether an object here is a resource, with an `apiVersion`, a `kind` and `metadata`.
    pub(crate) embedded: bool,
}

pub(super) struct Combinator {
    /// `allOf`, `anyOf`, `oneOf` or `not`.
    pub(super) keyword: &'static str,
    pub(super) alternatives: Vec<Schema>,
}

impl Schema {
    pub(crate) fn compile(source: &Value) -> Self {
        let child = |key: &str| {
            let child = source.get(key).filter(|child| child.is_object())?;
            Some(Box::new(Self::compile(child)))
        };
        let data_type = if source["x-kubernetes-int-or-string"] == true {
            "integer,string"
        } else {
            source["type"].text()
        };
        let default = source.get("default").filter(|default| !default.is_null());
        let pattern = source["pattern"].as_str();
        let keywords = source
            .members()
            .filter(|(key, _)| is_keyword(key))
            .map(|(key, value)| (key.clone(), value.clone()));
        let combinators = ["allOf", "anyOf", "oneOf", "not"]
            .into_iter()
            .filter_map(|keyword| combinator(source, keyword));
        let properties = source["properties"]
            .members()
            .map(|(key, property)| (key.clone(), Self::compile(property)));
        Self {
            items: child("items"),
            list_type: list_type(source),
            atomic: source["x-kubernetes-map-type"] == "atomic",
            default: default.cloned(),
            data_type: data_type.into(),
            nullable: source["nullable"] == true,
            pattern: pattern.map(Pattern::new),
            keywords: keywords.collect(),
            combinators: combinators.collect(),
            properties: properties.collect(),
            additional: child("additionalProperties"),
            #[cfg(feature = "cel")]
            rules: rule_set::Rules::of(source),
            keeps_unknown: source["x-kubernetes-preserve-unknown-fields"] == true
                || source["additionalProperties"] == true,
            embedded: source["x-kubernetes-embedded-resource"] == true,
        }
    }

    /// Whether `key` is one of its `properties`, and not the key of a map.
    pub(crate) fn declares(&self, key: &str) -> bool {
        self.properties.contains_key(key)
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).or(self.additional.as_deref())
    }
}

fn is_keyword(key: &str) -> bool {
    !matches!(
        key,
        "properties" | "items" | "additionalProperties" | "description" | rule_set::KEY
    )
}

fn list_type(source: &Value) -> ListType {
    match source["x-kubernetes-list-type"].text() {
        "set" => ListType::Set,
        "map" => {
            let keys = source["x-kubernetes-list-map-keys"].items().iter();
            ListType::Map(keys.map(|key| key.text().into()).collect())
        }
        _ => ListType::Atomic,
    }
}

fn combinator(source: &Value, keyword: &'static str) -> Option<Combinator> {
    let alternatives = match &source[keyword] {
        Value::Array(all) if !all.is_empty() => all.iter().map(Schema::compile).collect(),
        // `not` takes one schema, and no list.
        only @ Value::Object(_) => vec![Schema::compile(only)],
        _ => return None,
    };
    Some(Combinator {
        keyword,
        alternatives,
    })
}
