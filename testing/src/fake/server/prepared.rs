//! What the first step of a write hands to the second.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Part, Write};
use crate::fake::{
    base::{Causes, Clock, Failure, Json},
    kinds::Form,
    merge::Manager,
    storage::Object,
};

/// The object that a write asks for, before the server has agreed to it.
///
/// It borrows nothing from the server and has changed nothing in storage, so it can be kept while
/// the cluster's lock is released, or dropped. `value` is in the served form, has its defaults, and
/// differs from `old` only in the part that the write may change.
pub(crate) struct PreparedWrite {
    pub(super) write: Write,
    /// The stored object that it was computed from. `None` if it creates one.
    pub(super) old: Option<Arc<Object>>,
    pub(super) value: Value,
    pub(super) managers: Vec<Manager>,
}

impl PreparedWrite {
    /// Replaces `old` with a decoded value, and credits the difference to the write's manager.
    ///
    /// `given` is the `managedFields` that the client sent, if it did.
    pub(super) fn replacing(
        write: Write,
        old: Arc<Object>,
        mut value: Value,
        given: Option<Vec<Manager>>,
        clock: &Clock,
    ) -> Result<Self, Failure> {
        check_resource_version(&write, &old, &value)?;
        let served = write.kind.to_served(&old.value);
        let before = match given {
            // A write of a subresource cannot set `managedFields`.
            Some(given) if matches!(write.part, Part::Main | Part::Whole) => given,
            _ => old.managers.clone(),
        };
        // An object without `managedFields` is not tracked again until its first apply.
        let managers = if before.is_empty() || discards_mistyped_spec(&write, &served, &value) {
            Vec::new()
        } else {
            write.editor(clock).update(before, &served, &value)
        };
        write.confine(&served, &mut value);
        Ok(Self {
            write,
            old: Some(old),
            value,
            managers,
        })
    }
}

/// Such a write succeeds on a real server, which then gives up tracking the object's fields.
fn discards_mistyped_spec(write: &Write, old: &Value, new: &Value) -> bool {
    let mut problems = Vec::new();
    if let Form::Custom(schema) = &write.kind.form
        && write.part == Part::Status
        && new["spec"] != old["spec"]
    {
        schema.check_types(new, &String::new, &mut problems);
    }
    !problems.is_empty()
}

/// The optimistic lock: the `resourceVersion` in `value` must be that of `old`.
pub(super) fn check_resource_version(
    write: &Write,
    old: &Object,
    value: &Value,
) -> Result<(), Failure> {
    let kind = &*write.kind;
    match value["metadata"]["resourceVersion"].text() {
        "" | "0" if kind.update_needs_resource_version => {
            let causes = Causes::default();
            let why = "must be specified for an update";
            causes.invalid("metadata.resourceVersion", &json!(0), why);
            Err(causes.into_failure(&kind.group, &kind.plural, &write.name))
        }
        // The update is unconditional.
        "" | "0" => Ok(()),
        given => match given.parse::<u64>() {
            Ok(revision) if revision == old.revision => Ok(()),
            Ok(_) => Err(Failure::modified(kind.resource(), &write.name)),
            Err(_) => Err(Failure::unclassified(format!(
                "resourceVersion {given:?} is not a number"
            ))),
        },
    }
}
