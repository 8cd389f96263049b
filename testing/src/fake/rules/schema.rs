//! The schema of a custom resource, compiled once, and what it does to an object: pruning and defaulting.
//!
//! Paths are passed as closures, so that they are only spelled out for a field that is at fault.

use std::{borrow::Cow, collections::BTreeMap};

use regex::Regex;
use serde_json::Value;

use crate::fake::{
    json::{Json, join},
    merge::ListType,
};

pub(crate) struct Schema {
    pub(crate) items: Option<Box<Schema>>,
    pub(crate) list_type: ListType,
    pub(crate) atomic: bool,
    pub(crate) default: Option<Value>,
    pub(super) data_type: String,
    pub(super) nullable: bool,
    pub(super) pattern: Option<Regex>,
    /// The keywords that need no compiling, such as `minimum` and `enum`.
    pub(super) keywords: Value,
    /// `allOf`, `anyOf`, `oneOf` and `not`, with their alternatives.
    pub(super) combinators: Vec<(&'static str, Vec<Schema>)>,
    properties: BTreeMap<String, Schema>,
    additional: Option<Box<Schema>>,
    keeps_unknown: bool,
    embedded: bool,
}

impl Schema {
    pub(crate) fn compile(source: &Value) -> Self {
        let child = |key: &str| {
            source[key]
                .is_object()
                .then(|| Box::new(Self::compile(&source[key])))
        };
        let keys = source["x-kubernetes-list-map-keys"]
            .items()
            .iter()
            .map(|key| Cow::Owned(key.text().into()));
        let alternatives = |key: &'static str| match &source[key] {
            Value::Array(all) if !all.is_empty() => {
                Some((key, all.iter().map(Self::compile).collect()))
            }
            only @ Value::Object(_) => Some((key, vec![Self::compile(only)])),
            _ => None,
        };
        let is_keyword = |key: &str| {
            !matches!(
                key,
                "properties" | "items" | "additionalProperties" | "description"
            )
        };
        Self {
            items: child("items"),
            list_type: match source["x-kubernetes-list-type"].text() {
                "set" => ListType::Set,
                "map" => ListType::Map(keys.collect()),
                _ => ListType::Atomic,
            },
            atomic: source["x-kubernetes-map-type"] == "atomic",
            default: source
                .get("default")
                .filter(|default| !default.is_null())
                .cloned(),
            data_type: match source["x-kubernetes-int-or-string"] == true {
                true => "integer,string".into(),
                false => source["type"].text().into(),
            },
            nullable: source["nullable"] == true,
            pattern: source["pattern"]
                .as_str()
                .and_then(|pattern| Regex::new(pattern).ok()),
            keywords: source
                .members()
                .filter(|(key, _)| is_keyword(key))
                .map(|(k, v)| (k.clone(), v.clone()))
                .collect(),
            combinators: ["allOf", "anyOf", "oneOf", "not"]
                .into_iter()
                .filter_map(alternatives)
                .collect(),
            properties: source["properties"]
                .members()
                .map(|(key, s)| (key.clone(), Self::compile(s)))
                .collect(),
            additional: child("additionalProperties"),
            keeps_unknown: source["x-kubernetes-preserve-unknown-fields"] == true
                || source["additionalProperties"] == true,
            embedded: source["x-kubernetes-embedded-resource"] == true,
        }
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).or(self.additional.as_deref())
    }

    /// Removes the fields that the schema does not have, and adds their paths to `unknown`.
    pub(crate) fn prune(
        &self,
        value: &mut Value,
        path: &dyn Fn() -> String,
        drop_nulls: bool,
        unknown: &mut Vec<String>,
    ) {
        match (value, &self.items) {
            // A value of the wrong type is left as it is, for validation to report.
            (value, _) if !self.admits(value) => {}
            (Value::Object(members), _) => members.retain(|key, member| match self.member(key) {
                _ if self.embedded
                    && matches!(key.as_str(), "apiVersion" | "kind" | "metadata") =>
                {
                    true
                }
                Some(schema) => {
                    schema.prune(member, &|| join(&path(), key), drop_nulls, unknown);
                    !(drop_nulls && member.is_null() && !schema.nullable)
                }
                None if self.keeps_unknown => true,
                None => {
                    unknown.push(join(&path(), key));
                    false
                }
            }),
            (Value::Array(items), Some(schema)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    schema.prune(
                        item,
                        &|| format!("{}[{index}]", path()),
                        drop_nulls,
                        unknown,
                    );
                }
            }
            (value, _) => make_whole(value),
        }
    }

    pub(super) fn fill_defaults(&self, value: &mut Value) {
        if let (Value::Null, false, Some(default)) = (&value, self.nullable, &self.default) {
            *value = default.clone();
        }
        match (value, &self.items) {
            (Value::Object(members), _) => {
                for (key, schema) in &self.properties {
                    if let (Some(default), false) = (&schema.default, members.contains_key(key)) {
                        members.insert(key.clone(), default.clone());
                    }
                }
                for (key, member) in members {
                    if let Some(schema) = self.member(key) {
                        schema.fill_defaults(member);
                    }
                }
            }
            (Value::Array(items), Some(schema)) => {
                items.iter_mut().for_each(|item| schema.fill_defaults(item))
            }
            _ => {}
        }
    }

    /// Whether the value has the schema's type.
    pub(super) fn admits(&self, value: &Value) -> bool {
        let actual = type_of(value);
        match self.data_type.as_str() {
            "" => true,
            _ if value.is_null() => self.nullable,
            "number" => value.is_number(),
            "integer,string" => matches!(actual, "integer" | "string"),
            expected => expected == actual,
        }
    }

    /// The check that an applied configuration gets, which may be partial and so cannot be validated.
    pub(crate) fn check_types(
        &self,
        value: &Value,
        path: &dyn Fn() -> String,
    ) -> Result<(), String> {
        let numeric = value.is_number() && self.data_type == "integer";
        if !value.is_null() && !numeric && !self.admits(value) {
            return Err(format!(
                ".{}: expected {}, got {}",
                path(),
                self.data_type,
                type_of(value)
            ));
        }
        for (key, member) in value.members() {
            self.member(key).map_or(Ok(()), |schema| {
                schema.check_types(member, &|| join(&path(), key))
            })?;
        }
        let Some(schema) = &self.items else {
            return Ok(());
        };
        let mut items = value.items().iter().enumerate();
        items.try_for_each(|(index, item)| {
            schema.check_types(item, &|| format!("{}[{index}]", path()))
        })
    }
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() || as_whole(value).is_some() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn as_whole(value: &Value) -> Option<i64> {
    const EXACT_UP_TO: f64 = (1u64 << 53) as f64;
    let number = value.as_f64().filter(|_| value.is_f64())?;
    (number.fract() == 0.0 && number.abs() <= EXACT_UP_TO).then_some(number as i64)
}

/// Turns `1.0` into `1`.
pub(crate) fn make_whole(value: &mut Value) {
    if let Some(whole) = as_whole(value) {
        *value = whole.into();
    }
}
