//! Validation of a custom resource against its schema. CEL rules are not evaluated.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{Schema, schema::type_of};
use crate::fake::{
    failure::{Causes, Reason},
    json::{Json, join},
    merge::Shape,
};

type Path<'a> = &'a dyn Fn() -> String;

impl Schema {
    /// What an update leaves as it was is not checked, so an object that predates a rule can still be written.
    pub(super) fn validate(
        &self,
        value: &Value,
        old: Option<&Value>,
        path: Path<'_>,
        causes: &mut Causes,
    ) {
        if old == Some(value) {
            return;
        }
        if !self.admits(value) {
            let (path, actual) = (path(), type_of(value));
            let detail = format!(
                "{actual:?}: {path} in body must be of type {}: {actual:?}",
                self.data_type
            );
            return causes.add(Reason::WrongType, &path, detail);
        }
        match value {
            Value::Null => return,
            Value::Bool(_) => {}
            Value::Number(_) => self.number(value, path, causes),
            Value::String(_) => self.string(value, path, causes),
            Value::Array(items) => self.array(items, path, causes),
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
        for (combinator, schemas) in &self.combinators {
            let passing = schemas
                .iter()
                .filter(|schema| schema.accepts(value))
                .count();
            let holds = match *combinator {
                "allOf" => passing == schemas.len(),
                "anyOf" => passing > 0,
                "oneOf" => passing == 1,
                _ => passing == 0,
            };
            if !holds {
                causes.add(
                    Reason::Invalid,
                    &path(),
                    format!("does not satisfy the schema's {combinator}"),
                );
            }
        }
    }

    fn accepts(&self, value: &Value) -> bool {
        let mut causes = Causes::default();
        self.validate(value, None, &String::new, &mut causes);
        causes.is_empty()
    }

    fn number(&self, value: &Value, path: Path<'_>, causes: &mut Causes) {
        let number = value.as_f64().unwrap_or_default();
        let mut fail = |rule: String| {
            causes.invalid(
                &path(),
                value,
                format!("{} in body should be {rule}", path()),
            )
        };
        for (key, exclusive, words, sign) in [
            ("minimum", "exclusiveMinimum", "greater", 1.0),
            ("maximum", "exclusiveMaximum", "less", -1.0),
        ] {
            let Some(bound) = self.keywords[key].as_f64() else {
                continue;
            };
            let (margin, exclusive) = ((number - bound) * sign, self.keywords[exclusive] == true);
            if margin < 0.0 || (exclusive && margin == 0.0) {
                fail(format!(
                    "{words} than {}{bound}",
                    if exclusive { "" } else { "or equal to " }
                ));
            }
        }
        if let Some(factor) = self.keywords["multipleOf"].as_f64()
            && (number / factor - (number / factor).round()).abs() > 1e-9
        {
            fail(format!("a multiple of {factor}"));
        }
        if self.keywords["format"] == "int32"
            && value
                .as_i64()
                .is_some_and(|whole| i32::try_from(whole).is_err())
        {
            fail("an int32".into());
        }
    }

    fn string(&self, value: &Value, path: Path<'_>, causes: &mut Causes) {
        let text = value.text();
        if let Some(least) = self
            .bound("minLength")
            .filter(|least| text.chars().count() < *least)
        {
            causes.invalid(
                &path(),
                value,
                format!("{} in body should be at least {least} chars long", path()),
            );
        }
        if let Some(most) = self
            .bound("maxLength")
            .filter(|most| text.chars().count() > *most)
        {
            causes.add(
                Reason::TooLong,
                &path(),
                format!("may not be more than {most} bytes"),
            );
        }
        if let Some(pattern) = self
            .pattern
            .as_ref()
            .filter(|pattern| !pattern.is_match(text))
        {
            causes.invalid(
                &path(),
                value,
                format!("{} in body should match '{pattern}'", path()),
            );
        }
        let format = self.keywords["format"].text();
        let well_formed = match format {
            "date-time" => text.parse::<jiff::Timestamp>().is_ok(),
            "date" => text.parse::<jiff::civil::Date>().is_ok(),
            "byte" => BASE64_STANDARD.decode(text).is_ok(),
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

    fn array(&self, items: &[Value], path: Path<'_>, causes: &mut Causes) {
        self.count(items.len(), ("minItems", "maxItems"), path, causes);
        let mut seen = BTreeSet::new();
        for (index, item) in items.iter().enumerate() {
            let path = || format!("{}[{index}]", path());
            if let Some(schema) = &self.items {
                schema.validate(item, None, &path, causes);
            }
            if let Some(id) = Shape::Schema(self)
                .item_id(&self.list_type, item)
                .and_then(|id| seen.replace(id))
            {
                causes.add(Reason::Duplicate, &path(), &id["k:".len()..]);
            }
        }
    }

    fn object(&self, value: &Value, old: Option<&Value>, path: Path<'_>, causes: &mut Causes) {
        self.count(
            value.members().count(),
            ("minProperties", "maxProperties"),
            path,
            causes,
        );
        for key in self.keywords["required"]
            .items()
            .iter()
            .map(Json::text)
            .filter(|key| value.get(key).is_none())
        {
            // The stored form leaves these two out.
            if !(matches!(key, "apiVersion" | "kind") && path().is_empty()) {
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

    fn count(&self, count: usize, (min, max): (&str, &str), path: Path<'_>, causes: &mut Causes) {
        if let Some(least) = self.bound(min).filter(|least| count < *least) {
            causes.invalid(
                &path(),
                &count.into(),
                format!("{} in body should have at least {least} items", path()),
            );
        }
        if let Some(most) = self.bound(max).filter(|most| count > *most) {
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
