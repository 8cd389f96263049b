//! What is checked of the rules when a CRD is installed.

use kube_cel::cel::{IdedExpr, common::ast::Expr};
use serde_json::Value;

use super::{
    language::{parse, with_stack_for},
    values::escape,
};
use crate::fake::{
    base::{Check, Json},
    schema::rule_set::KEY,
};

pub(crate) fn validate_definitions(root: &Check<'_>) {
    visit(root, true);
}

/// `has_past` is false inside a list whose items cannot be paired with their earlier states.
fn visit(schema: &Check<'_>, has_past: bool) {
    for definition in schema.get(KEY).items() {
        let rule = definition.get("rule");
        let text = rule.required().text();
        let problem = with_stack_for(text, || match parse(text)? {
            Err(error) => Some(format!("compilation failed: {error}")),
            Ok(expression) if !has_past && expression.references().has_variable("oldSelf") => {
                Some("oldSelf cannot be used on the uncorrelatable portion of the schema".into())
            }
            Ok(expression) => selected(&expression, schema.value)
                .err()
                .map(|field| format!("compilation failed: undefined field '{field}'")),
        });
        if let Some(problem) = problem {
            rule.invalid(problem);
        }
    }
    schema
        .get("properties")
        .entries()
        .for_each(|(_, property)| visit(&property, has_past));
    if let Some(values) = schema.find("additionalProperties") {
        visit(&values, has_past);
    }
    if let Some(items) = schema.find("items") {
        visit(
            &items,
            has_past && schema.value["x-kubernetes-list-type"] == "map",
        );
    }
}

/// The schema of what an expression selects from `self`, where that is plain to see. Fails with a
/// field that the schema does not have.
fn selected<'a>(expression: &IdedExpr, own: &'a Value) -> Result<Option<&'a Value>, String> {
    let parts: Vec<&IdedExpr> = match &expression.expr {
        Expr::Ident(name) if name == "self" || name == "oldSelf" => return Ok(Some(own)),
        Expr::Select(select) => {
            let field = &select.field;
            let Some(parent) =
                selected(&select.operand, own)?.filter(|parent| parent["properties"].is_object())
            else {
                return Ok(None);
            };
            // Every resource has these, whatever its schema says.
            if matches!(field.as_str(), "apiVersion" | "kind" | "metadata") {
                return Ok(None);
            }
            let found = parent["properties"]
                .members()
                .find(|(name, _)| *name == field || escape(name) == *field);
            return found
                .map(|(_, property)| Some(property))
                .ok_or_else(|| field.clone());
        }
        Expr::Call(call) => call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .collect(),
        Expr::Comprehension(each) => vec![&each.iter_range, &each.loop_step],
        Expr::List(list) => list.elements.iter().collect(),
        _ => Vec::new(),
    };
    for part in parts {
        selected(part, own)?;
    }
    Ok(None)
}
