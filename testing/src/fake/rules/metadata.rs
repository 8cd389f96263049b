//! Validation of `metadata`, which is the same for all kinds but for the syntax of the name.

use serde_json::Value;

use super::names;
use crate::fake::{
    failure::{Causes, Reason},
    json::Json,
    server::Kind,
};

const ANNOTATION_BYTES: usize = 256 << 10;

pub(super) fn validate(kind: &Kind, old: Option<&Value>, metadata: &Value, causes: &mut Causes) {
    match old {
        None => name(kind, &metadata["name"], causes),
        Some(old) => transition(old, metadata, causes),
    }
    labels("metadata.labels", &metadata["labels"], causes);

    let annotations = || metadata["annotations"].members();
    for (key, _) in annotations().filter(|(key, _)| !names::is_qualified(&key.to_lowercase())) {
        causes.invalid(
            "metadata.annotations",
            &key.as_str().into(),
            names::QUALIFIED,
        );
    }
    if annotations()
        .map(|(key, value)| key.len() + value.text().len())
        .sum::<usize>()
        > ANNOTATION_BYTES
    {
        causes.add(
            Reason::TooLong,
            "metadata.annotations",
            format!("may not be more than {ANNOTATION_BYTES} bytes"),
        );
    }

    for finalizer in metadata["finalizers"].items() {
        let standard = matches!(
            finalizer.text(),
            "kubernetes" | "orphan" | "foregroundDeletion"
        );
        if !names::is_qualified(finalizer.text()) {
            causes.invalid("metadata.finalizers", finalizer, names::QUALIFIED);
        } else if kind.group.is_empty() && !standard && !finalizer.text().contains('/') {
            let why = "name is neither a standard finalizer name nor is it fully qualified";
            causes.invalid("metadata.finalizers", finalizer, why);
        }
    }

    let owners = &metadata["ownerReferences"];
    for owner in owners.items() {
        for key in ["apiVersion", "kind", "name", "uid"]
            .into_iter()
            .filter(|key| owner[key].text().is_empty())
        {
            causes.invalid(
                &format!("metadata.ownerReferences.{key}"),
                &"".into(),
                "must not be empty",
            );
        }
    }
    if owners
        .items()
        .iter()
        .filter(|owner| owner["controller"] == true)
        .count()
        > 1
    {
        causes.invalid(
            "metadata.ownerReferences",
            owners,
            "Only one reference can have Controller set to true",
        );
    }
}

fn name(kind: &Kind, name: &Value, causes: &mut Causes) {
    let (valid, rule): (fn(&str) -> bool, _) = match kind.builtin() {
        "Namespace" => (names::is_label, names::LABEL),
        "Service" => (
            names::is_identifier,
            "must be a DNS-1035 label: an RFC 1123 label that starts with a letter",
        ),
        _ if kind.group == "rbac.authorization.k8s.io"
            || (kind.kind == "Event" && kind.group.is_empty()) =>
        {
            (
                names::is_path_segment,
                "may not be '.' or '..', or contain '/' or '%'",
            )
        }
        _ => (names::is_subdomain, names::SUBDOMAIN),
    };
    if name.text().is_empty() {
        causes.add(
            Reason::Required,
            "metadata.name",
            "name or generateName is required",
        );
    } else if !valid(name.text()) {
        causes.invalid("metadata.name", name, rule);
    } else if kind.builtin() == "CronJob" && name.text().len() > 52 {
        // The names of its Jobs are 11 characters longer, and must fit in a label.
        causes.invalid("metadata.name", name, "must be no more than 52 characters");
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
