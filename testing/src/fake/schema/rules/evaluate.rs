//! Runs the rules of a schema on an object.

use kube_cel::cel::{self, Context, ExecutionError};
use serde_json::Value;

use super::{
    language::{FUNCTIONS, parse, run, with_stack_for},
    values::{self, Order},
};
use crate::fake::{
    base::{Causes, FieldPath, Json, Reason, join},
    schema::{Schema, rule_set::Rule},
};

/// The rules at the top can read the `apiVersion` and the `kind`, which `value` lacks.
pub(crate) fn evaluate(
    schema: &Schema,
    api_version: &str,
    kind: &str,
    value: &Value,
    old: Option<&Value>,
    causes: &Causes,
) {
    if schema.rules.own.is_empty() {
        return visit(schema, value, old, &String::new, causes);
    }
    let typed = |value: &Value| {
        let mut value = value.clone();
        value.set("apiVersion", api_version);
        value.set("kind", kind);
        value
    };
    visit(
        schema,
        &typed(value),
        old.map(typed).as_ref(),
        &String::new,
        causes,
    );
}

fn visit(
    schema: &Schema,
    value: &Value,
    old: Option<&Value>,
    path: FieldPath<'_>,
    causes: &Causes,
) {
    let old = old.filter(|old| !old.is_null());
    if !schema.rules.in_subtree || value.is_null() {
        return;
    }
    for rule in &schema.rules.own {
        if let Some(failure) = with_stack_for(rule.text(), || rule.check(schema, value, old)) {
            rule.report(schema, &failure, &path(), causes);
        }
    }
    for (key, member) in value.members() {
        if let Some(inner) = schema.member(key) {
            let path = || {
                if schema.declares(key) {
                    join(&path(), key)
                } else {
                    format!("{}[{key}]", path())
                }
            };
            visit(
                inner,
                member,
                old.and_then(|old| old.get(key)),
                &path,
                causes,
            );
        }
    }
    // The items of other lists have no past, but are let off together if the list is unchanged.
    if let Some(inner) = schema
        .items
        .as_ref()
        .filter(|_| old != Some(value) || schema.pairs_items())
    {
        for (index, (item, old)) in schema.paired(value.items(), old).enumerate() {
            visit(inner, item, old, &|| format!("{}[{index}]", path()), causes);
        }
    }
}

impl Rule {
    fn text(&self) -> &str {
        self.source["rule"].text().trim()
    }

    /// The message, if the rule is broken.
    fn check(&self, schema: &Schema, value: &Value, old: Option<&Value>) -> Option<String> {
        let Some(expression) = self.parsed.get_or_init(|| parse(self.text())?.ok()) else {
            self.skip("so long a rule");
            return None;
        };
        let is_transition = expression.references().has_variable("oldSelf");
        let old_is_optional = self.source["optionalOldSelf"] == true;
        // A transition needs a past, and other rules let off what has not changed.
        if (is_transition && old.is_none() && !old_is_optional)
            || (!is_transition && old == Some(value))
        {
            return None;
        }

        let order = if is_transition {
            Order::Canonical
        } else {
            Order::Given
        };
        let mut context = FUNCTIONS.new_inner_scope();
        context.add_variable_from_value("self", values::convert(Some(schema), value, order));
        let old = old
            .filter(|_| is_transition)
            .map(|old| values::convert(Some(schema), old, order));
        match old {
            old if old_is_optional => {
                context.add_variable_from_value("oldSelf", values::optional(old))
            }
            Some(old) => context.add_variable_from_value("oldSelf", old),
            None => {}
        }

        match run(expression, &context) {
            Ok(cel::Value::Bool(true)) => None,
            Ok(_) => Some(self.message(&context)),
            Err(ExecutionError::NoSuchKey(key)) => Some(format!(
                "no such key: {key} evaluating rule: {}",
                self.label()
            )),
            Err(ExecutionError::UndeclaredReference(name)) => {
                self.skip(&name);
                None
            }
            Err(error) => Some(format!("{error} evaluating rule: {}", self.label())),
        }
    }

    fn skip(&self, what: &str) {
        self.skipped.call_once(|| {
            let rule = self.text();
            eprintln!(
                "trimtab-testing: cannot evaluate {what}, so this CEL rule is not checked: {rule}"
            );
        });
    }

    fn label(&self) -> &str {
        self.source["message"]
            .as_str()
            .map_or(self.text(), str::trim)
    }

    fn message(&self, context: &Context<'_>) -> String {
        let source = self.source["messageExpression"].as_str();
        let computed = source
            .and_then(|text| with_stack_for(text, || Some(run(&parse(text)?.ok()?, context))));
        match computed {
            Some(Ok(cel::Value::String(text))) if !text.trim().is_empty() => text.trim().into(),
            _ if self.source["message"].is_string() => self.label().into(),
            _ => format!("failed rule: {}", self.text()),
        }
    }

    fn report(&self, schema: &Schema, message: &str, path: &str, causes: &Causes) {
        let field = [path, self.source["fieldPath"].text()].concat();
        let field = field.trim_start_matches('.');
        let data_type = &schema.data_type;
        match self.source["reason"].text() {
            "FieldValueForbidden" => causes.add(Reason::Forbidden, field, message),
            "FieldValueRequired" => causes.add(Reason::Required, field, message),
            "FieldValueDuplicate" => {
                causes.add(Reason::Duplicate, field, format_args!("{data_type:?}"))
            }
            _ => causes.add(
                Reason::Invalid,
                field,
                format_args!("{data_type:?}: {message}"),
            ),
        }
    }
}
