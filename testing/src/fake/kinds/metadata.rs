//! Validation of `metadata`, which is the same for all kinds but for the syntax of the name, and of
//! the labels and selectors that other fields hold too.

use serde_json::Value;

use crate::fake::base::{
    Check, Json, Reason,
    finalizers::{FOREGROUND, NAMESPACE_CLEANUP, ORPHAN},
    names,
};

const ANNOTATION_BYTES: usize = 256 << 10;

pub(super) fn validate(
    group: &str,
    name_syntax: names::Syntax,
    metadata: &Check<'_>,
    old: Option<&Value>,
) {
    let name = metadata.get("name");
    match old {
        None if !name.is_set() => name.refuse(Reason::Required, "name or generateName is required"),
        None => name.matches(name_syntax),
        Some(old) => transition(metadata, old),
    }
    labels(&metadata.get("labels"));
    annotations(&metadata.get("annotations"));
    finalizers(group, &metadata.get("finalizers"));
    owners(&metadata.get("ownerReferences"));
}

pub(super) fn labels(labels: &Check<'_>) {
    for (key, value) in labels.value.members() {
        labels.check_text(key, names::QUALIFIED);
        labels.check_text(value.text(), names::LABEL_VALUE);
    }
}

pub(super) fn annotations(annotations: &Check<'_>) {
    let mut size = 0;
    for (key, value) in annotations.value.members() {
        annotations.check_text(&key.to_lowercase(), names::QUALIFIED);
        size += key.len() + value.text().len();
    }
    if size > ANNOTATION_BYTES {
        annotations.refuse(
            Reason::TooLong,
            format_args!("may not be more than {ANNOTATION_BYTES} bytes"),
        );
    }
}

/// A list of the usual `Condition`.
pub(super) fn conditions(conditions: &Check<'_>) {
    conditions.unique("type");
    for condition in conditions.items() {
        for key in ["type", "status", "reason", "lastTransitionTime"] {
            condition.get(key).required();
        }
        condition
            .get("status")
            .one_of(&["True", "False", "Unknown"]);
        condition.get("observedGeneration").at_least(0);
    }
}

pub(super) fn label_selector(selector: &Check<'_>) {
    labels(&selector.get("matchLabels"));
    for expression in selector.get("matchExpressions").items() {
        requirement(&expression, &["In", "NotIn", "Exists", "DoesNotExist"]);
    }
}

/// One entry of `matchExpressions`.
pub(super) fn requirement(expression: &Check<'_>, operators: &[&str]) {
    let (key, operator, values) = (
        expression.get("key"),
        expression.get("operator"),
        expression.get("values"),
    );
    key.check_text(key.text(), names::QUALIFIED);
    match operator.text() {
        other if !operators.contains(&other) => operator.invalid("not a valid selector operator"),
        "Exists" | "DoesNotExist" => {
            values.forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'");
        }
        _ => {
            values
                .required()
                .items()
                .for_each(|value| value.matches(names::LABEL_VALUE));
        }
    }
}

fn finalizers(group: &str, finalizers: &Check<'_>) {
    for name in finalizers.value.items().iter().map(Json::text) {
        finalizers.check_text(name, names::QUALIFIED);
        let is_standard = matches!(name, NAMESPACE_CLEANUP | ORPHAN | FOREGROUND);
        // Only the core group insists on a domain.
        if group.is_empty() && !is_standard && !name.contains('/') {
            let why = "name is neither a standard finalizer name nor is it fully qualified";
            finalizers.refuse(Reason::Invalid, format_args!("{name:?}: {why}"));
        }
    }
    let has = |name| {
        finalizers
            .value
            .items()
            .iter()
            .any(|finalizer| finalizer == name)
    };
    if has(ORPHAN) && has(FOREGROUND) {
        finalizers.invalid("finalizer orphan and foregroundDeletion cannot be both set");
    }
}

fn owners(owners: &Check<'_>) {
    let references = owners.value.items();
    for key in ["apiVersion", "kind", "name", "uid"] {
        if references.iter().any(|owner| owner[key].text().is_empty()) {
            owners
                .get(key)
                .refuse(Reason::Invalid, "\"\": must not be empty");
        }
    }
    if references
        .iter()
        .filter(|owner| owner["controller"] == true)
        .count()
        > 1
    {
        owners.invalid("Only one reference can have Controller set to true");
    }
}

/// What an update may not do to the metadata.
fn transition(new: &Check<'_>, old: &Value) {
    for key in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        new.get(key).unchanged(&old[key]);
    }
    let finalizers = new.get("finalizers");
    let is_new = |finalizer: &Value| !old["finalizers"].items().contains(finalizer);
    if !old["deletionTimestamp"].is_null() && finalizers.value.items().iter().any(is_new) {
        finalizers.forbidden("no new finalizers can be added if the object is being deleted");
    }
}
