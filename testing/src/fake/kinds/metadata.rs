//! Validation of `metadata`, which is the same for all kinds but for the syntax of the name.

use serde_json::Value;

use super::{
    Kind,
    strategy::{NameRule, Strategy},
};
use crate::fake::base::{
    Causes, Json, Reason,
    finalizers::{FOREGROUND, NAMESPACE_CLEANUP, ORPHAN},
    names,
};

const ANNOTATION_BYTES: usize = 256 << 10;

pub(super) fn validate(kind: &Kind, old: Option<&Value>, metadata: &Value, causes: &mut Causes) {
    match old {
        None => name(&*kind.strategy, &metadata["name"], causes),
        Some(old) => transition(old, metadata, causes),
    }
    labels("metadata.labels", &metadata["labels"], causes);
    annotations(&metadata["annotations"], causes);
    finalizers(kind, &metadata["finalizers"], causes);
    owners(&metadata["ownerReferences"], causes);
}

fn annotations(annotations: &Value, causes: &mut Causes) {
    const FIELD: &str = "metadata.annotations";
    let mut size = 0;
    for (key, value) in annotations.members() {
        if !names::is_qualified(&key.to_lowercase()) {
            causes.invalid(FIELD, &key.as_str().into(), names::QUALIFIED);
        }
        size += key.len() + value.text().len();
    }
    if size > ANNOTATION_BYTES {
        let why = format!("may not be more than {ANNOTATION_BYTES} bytes");
        causes.add(Reason::TooLong, FIELD, why);
    }
}

fn finalizers(kind: &Kind, finalizers: &Value, causes: &mut Causes) {
    for finalizer in finalizers.items() {
        let name = finalizer.text();
        let standard = matches!(name, NAMESPACE_CLEANUP | ORPHAN | FOREGROUND);
        if !names::is_qualified(name) {
            causes.invalid("metadata.finalizers", finalizer, names::QUALIFIED);
        } else if kind.group.is_empty() && !standard && !name.contains('/') {
            // Only the core group insists on a domain.
            let why = "name is neither a standard finalizer name nor is it fully qualified";
            causes.invalid("metadata.finalizers", finalizer, why);
        }
    }
}

fn owners(owners: &Value, causes: &mut Causes) {
    let mut controllers = 0;
    for owner in owners.items() {
        for key in ["apiVersion", "kind", "name", "uid"] {
            if owner[key].text().is_empty() {
                let field = format!("metadata.ownerReferences.{key}");
                causes.invalid(&field, &"".into(), "must not be empty");
            }
        }
        if owner["controller"] == true {
            controllers += 1;
        }
    }
    if controllers > 1 {
        let why = "Only one reference can have Controller set to true";
        causes.invalid("metadata.ownerReferences", owners, why);
    }
}

fn name(strategy: &dyn Strategy, name: &Value, causes: &mut Causes) {
    const FIELD: &str = "metadata.name";
    let text = name.text();
    if text.is_empty() {
        causes.add(Reason::Required, FIELD, "name or generateName is required");
    } else if let Some(why) = name_problem(strategy.name_rule(), text) {
        causes.invalid(FIELD, name, why);
    } else if let Some(most) = strategy.max_name_length()
        && text.len() > most
    {
        let why = format!("must be no more than {most} characters");
        causes.invalid(FIELD, name, why);
    }
}

fn name_problem(rule: NameRule, name: &str) -> Option<&'static str> {
    match rule {
        NameRule::Subdomain if !names::is_subdomain(name) => Some(names::SUBDOMAIN),
        NameRule::Label if !names::is_label(name) => Some(names::LABEL),
        NameRule::Identifier if !names::is_identifier(name) => {
            Some("must be a DNS-1035 label: an RFC 1123 label that starts with a letter")
        }
        NameRule::PathSegment if !names::is_path_segment(name) => {
            Some("may not be '.' or '..', or contain '/' or '%'")
        }
        _ => None,
    }
}

pub(super) fn labels(field: &str, labels: &Value, causes: &mut Causes) {
    for (key, value) in labels.members() {
        if !names::is_qualified(key) {
            causes.invalid(field, &key.as_str().into(), names::QUALIFIED);
        }
        if !names::is_label_value(value.text()) {
            causes.invalid(field, value, names::QUALIFIED);
        }
    }
}

/// What an update may not do to the metadata.
fn transition(old: &Value, new: &Value, causes: &mut Causes) {
    for field in [
        "metadata.uid",
        "metadata.deletionTimestamp",
        "metadata.deletionGracePeriodSeconds",
    ] {
        let key = &field["metadata.".len()..];
        causes.immutable(field, &old[key], &new[key]);
    }
    let is_new = |finalizer: &Value| !old["finalizers"].items().contains(finalizer);
    if !old["deletionTimestamp"].is_null() && new["finalizers"].items().iter().any(is_new) {
        let why = "no new finalizers can be added if the object is being deleted";
        causes.add(Reason::Forbidden, "metadata.finalizers", why);
    }
}
