//! Validation of a custom resource against the keywords of its schema.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{Schema, rules, types::type_of};
use crate::fake::base::{Causes, FieldPath, Json, Reason, join, names};

impl Schema {
    /// Validates a whole object: by the keywords, and then by the CEL rules unless it is too
    /// malformed for them.
    pub(crate) fn validate_resource(
        &self,
        api_version: &str,
        kind: &str,
        value: &Value,
        old: Option<&Value>,
        causes: &Causes,
    ) {
        self.validate(value, old, &String::new, causes);
        if !causes.has_any(&[
            Reason::WrongType,
            Reason::NotSupported,
            Reason::Required,
            Reason::TooLong,
            Reason::TooMany,
        ]) {
            rules::evaluate(self, api_version, kind, value, old, causes);
        }
    }

    /// What an update leaves as it was is not checked, so an object that predates a rule can still
    /// be written.
    pub(crate) fn validate(
        &self,
        value: &Value,
        old: Option<&Value>,
        path: FieldPath<'_>,
        causes: &Causes,
    ) {
        if old == Some(value) {
            return;
        }
        if !self.admits(value) {
            let path = path();
            let actual = type_of(value);
            let detail = format!(
                "{actual:?}: {path} in body must be of type {}: {actual:?}",
                self.data_type
            );
            causes.add(Reason::WrongType, &path, detail);
            return;
        }
        match value {
            Value::Null => return,
            Value::Bool(_) => {}
            Value::Number(_) => self.number(value, path, causes),
            Value::String(_) => self.string(value, path, causes),
            Value::Array(items) => self.array(items, old, path, causes),
            Value::Object(_) => self.object(value, old, path, causes),
        }
        let allowed = &self.keywords["enum"];
        if allowed.is_array() && !allowed.items().contains(value) {
            causes.add(
                Reason::NotSupported,
                &path(),
                format!("{value}: supported values: {allowed}"),
            );
        }
        for combinator in &self.combinators {
            let schemas = &combinator.alternatives;
            let passing = schemas
                .iter()
                .filter(|schema| schema.accepts(value))
                .count();
            let holds = match combinator.keyword {
                "allOf" => passing == schemas.len(),
                "anyOf" => passing > 0,
                "oneOf" => passing == 1,
                // This is `not`.
                _ => passing == 0,
            };
            if !holds {
                causes.add(
                    Reason::Invalid,
                    &path(),
                    format!("does not satisfy the schema's {}", combinator.keyword),
                );
            }
        }
    }

    fn accepts(&self, value: &Value) -> bool {
        let causes = Causes::default();
        self.validate(value, None, &String::new, &causes);
        causes.is_empty()
    }

    fn number(&self, value: &Value, path: FieldPath<'_>, causes: &Causes) {
        let number = value.as_f64().unwrap_or_default();
        let fail = |rule: String| {
            let why = format!("{} in body should be {rule}", path());
            causes.invalid(&path(), value, why);
        };
        if let Some(minimum) = self.keywords["minimum"].as_f64() {
            let exclusive = self.keywords["exclusiveMinimum"] == true;
            if exclusive && number <= minimum {
                fail(format!("greater than {minimum}"));
            } else if number < minimum {
                fail(format!("greater than or equal to {minimum}"));
            }
        }
        if let Some(maximum) = self.keywords["maximum"].as_f64() {
            let exclusive = self.keywords["exclusiveMaximum"] == true;
            if exclusive && number >= maximum {
                fail(format!("less than {maximum}"));
            } else if number > maximum {
                fail(format!("less than or equal to {maximum}"));
            }
        }
        if let Some(factor) = self.keywords["multipleOf"].as_f64() {
            let times = number / factor;
            if (times - times.round()).abs() > 1e-9 {
                fail(format!("a multiple of {factor}"));
            }
        }
        if self.keywords["format"] == "int32"
            && let Some(whole) = value.as_i64()
            && i32::try_from(whole).is_err()
        {
            fail("an int32".into());
        }
    }

    fn string(&self, value: &Value, path: FieldPath<'_>, causes: &Causes) {
        let text = value.text();
        if let Some(least) = self.bound("minLength")
            && text.chars().count() < least
        {
            causes.invalid(
                &path(),
                value,
                format!("{} in body should be at least {least} chars long", path()),
            );
        }
        if let Some(most) = self.bound("maxLength")
            && text.chars().count() > most
        {
            causes.add(
                Reason::TooLong,
                &path(),
                format!("may not be more than {most} bytes"),
            );
        }
        if let Some(pattern) = &self.pattern
            && !pattern.matches(text)
        {
            causes.invalid(
                &path(),
                value,
                format!("{} in body should match '{}'", path(), pattern.source),
            );
        }
        let format = self.keywords["format"].text();
        let well_formed = match format {
            "date-time" => text.parse::<jiff::Timestamp>().is_ok(),
            "date" => text.parse::<jiff::civil::Date>().is_ok(),
            "byte" => BASE64_STANDARD.decode(text).is_ok(),
            "cidr" => (names::CIDR.accepts)(text),
            "uuid" => {
                let digits = text.replace('-', "");
                digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
            }
            "ipv4" => text.parse::<std::net::Ipv4Addr>().is_ok(),
            "ipv6" => text.parse::<std::net::Ipv6Addr>().is_ok(),
            _ => true,
        };
        if !well_formed {
            causes.add(
                Reason::WrongType,
                &path(),
                format!("{value}: {} in body must be of type {format}", path()),
            );
        }
    }

    fn array(&self, items: &[Value], old: Option<&Value>, path: FieldPath<'_>, causes: &Causes) {
        self.count(items.len(), "minItems", "maxItems", path, causes);
        let mut seen = BTreeSet::new();
        for (index, (item, old)) in self.paired(items, old).enumerate() {
            let path = || format!("{}[{index}]", path());
            if let Some(schema) = &self.items {
                schema.validate(item, old, &path, causes);
            }
            if let Some(id) = self.item_id(item)
                && let Some(id) = seen.replace(id)
            {
                causes.add(Reason::Duplicate, &path(), &id["k:".len()..]);
            }
        }
    }

    fn object(&self, value: &Value, old: Option<&Value>, path: FieldPath<'_>, causes: &Causes) {
        self.count(
            value.members().count(),
            "minProperties",
            "maxProperties",
            path,
            causes,
        );
        let of_resources = ["apiVersion", "kind"].into_iter().filter(|_| self.embedded);
        for key in self.keywords["required"]
            .items()
            .iter()
            .map(Json::text)
            .chain(of_resources)
        {
            if value.get(key).is_some() {
                continue;
            }
            // The stored form leaves these two out.
            let implied = matches!(key, "apiVersion" | "kind") && path().is_empty();
            if !implied {
                causes.required(&join(&path(), key));
            }
        }
        for (key, member) in value.members() {
            if let Some(schema) = self.member(key) {
                schema.validate(
                    member,
                    old.and_then(|old| old.get(key)),
                    &|| join(&path(), key),
                    causes,
                );
            }
        }
    }

    /// Checks a number of items or members against the keywords called `min` and `max`.
    fn count(&self, count: usize, min: &str, max: &str, path: FieldPath<'_>, causes: &Causes) {
        if let Some(least) = self.bound(min)
            && count < least
        {
            causes.invalid(
                &path(),
                &count.into(),
                format!("{} in body should have at least {least} items", path()),
            );
        }
        if let Some(most) = self.bound(max)
            && count > most
        {
            causes.add(
                Reason::TooMany,
                &path(),
                format!("{count}: must have at most {most} items"),
            );
        }
    }

    fn bound(&self, keyword: &str) -> Option<usize> {
        self.keywords[keyword].as_u64()?.try_into().ok()
    }
}
