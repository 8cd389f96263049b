//! The second step of a write: decides whether it is allowed, and fills in what the server owns.

use std::{borrow::Cow, sync::Arc};

use serde_json::{Value, json};

use super::{Part, Server, Write, addresses, admission, escalation, prepared::PreparedWrite};
use crate::fake::{
    base::{Failure, Json, Reason},
    kinds::{CRDS, JOBS, Kind, NAMESPACES, SERVICES},
    merge::Manager,
    schema::rules,
    storage::Object,
};

/// A valid object as it will be stored, but for its `resourceVersion`.
///
/// Like a [`PreparedWrite`], it borrows nothing from the server and has changed nothing in storage.
pub(crate) struct AdmittedWrite {
    pub(super) write: Write,
    pub(super) effect: Effect,
    pub(super) value: Value,
    pub(super) managers: Vec<Manager>,
}

/// What a write does to storage, with the object that it expects to find there.
pub(super) enum Effect {
    Create,
    Replace(Arc<Object>),
    /// It changes neither the content nor who owns it.
    Keep(Arc<Object>),
    /// It removes the last thing that held a deleted object.
    Remove(Arc<Object>),
}

impl Server {
    /// Runs the built-in admission checks, then the kind's strategy, then validation. It stores
    /// nothing.
    pub(crate) fn admit(&mut self, prepared: PreparedWrite) -> Result<AdmittedWrite, Failure> {
        let PreparedWrite {
            mut write,
            old,
            mut value,
            mut managers,
        } = prepared;
        let effect = match old {
            None => self.admit_create(&write, &mut value)?,
            Some(old) => self.admit_update(&write, old, &mut value, &mut managers)?,
        };
        if write.kind.is(&CRDS) && write.part != Part::Status {
            write.warnings.extend(rules::warning(&value));
        }
        Ok(AdmittedWrite {
            write,
            effect,
            value,
            managers,
        })
    }

    fn admit_create(&mut self, write: &Write, value: &mut Value) -> Result<Effect, Failure> {
        let kind = &*write.kind;
        self.check_lifecycle(write, value["metadata"]["name"].text())?;
        self.fill_new_metadata(write, value.at("metadata"));
        self.admit_content(write, None, value)?;
        if write.unlabelled && kind.is(&JOBS) {
            // The labels that it took from its template follow the template.
            value.at("metadata").unset("labels");
            kind.set_defaults(value);
        }
        kind.validate(None, value)?;
        store_custom(kind, value)?;
        Ok(Effect::Create)
    }

    /// Admission, allocation and the kind's strategy.
    fn admit_content(
        &mut self,
        write: &Write,
        old: Option<&Value>,
        value: &mut Value,
    ) -> Result<(), Failure> {
        let kind = &*write.kind;
        if !kind.is_custom() {
            kind.to_storage(value)?;
        }
        if write.part != Part::Status {
            admission::run(self, write, old, value)?;
            escalation::check(&self.storage, write, old, value)?;
            if kind.is(&SERVICES) {
                addresses::allocate(&self.storage, write, old, value)?;
            }
        }
        kind.prepare_for_storage(old, value);
        Ok(())
    }

    /// Refuses to create in a namespace, or of a kind, that is gone or going.
    fn check_lifecycle(&self, write: &Write, name: &str) -> Result<(), Failure> {
        let Write {
            kind, namespace, ..
        } = write;
        if kind.namespaced && self.get(&NAMESPACES, "", namespace)?.is_terminating() {
            let why = format!(
                "unable to create new content in namespace {namespace} \
                 because it is being terminated"
            );
            let cause = json!({
                "reason": "NamespaceTerminating",
                "message": format!("namespace {namespace} is being terminated"),
                "field": "metadata.namespace",
            });
            let failure = Failure::forbidden(kind.resource(), name, why);
            return Err(failure.detail("causes", vec![cause]));
        }
        if kind.is_custom() && self.get(&CRDS, "", &kind.collection)?.is_terminating() {
            let why = "create not allowed while custom resource definition is terminating";
            return Err(Failure::forbidden(kind.resource(), name, why));
        }
        Ok(())
    }

    fn fill_new_metadata(&mut self, write: &Write, metadata: &mut Value) {
        // A seeded object keeps its age, and its uid so that the owner references of a saved
        // cluster still hold.
        let seeded = write.part == Part::Whole;
        let uid = metadata["uid"].text();
        if !seeded
            || uid.is_empty()
            || uid.starts_with(Object::BOOTSTRAP_UID)
            || self.storage.place_of(uid).is_some()
        {
            metadata.set("uid", self.new_uid());
        }
        if !seeded || metadata["creationTimestamp"].is_null() {
            metadata.set("creationTimestamp", self.clock.stamp());
        }
        for key in [
            "resourceVersion",
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
            "selfLink",
        ] {
            metadata.unset(key);
        }
        if write.kind.has_generation {
            metadata.set("generation", 1);
        }
    }

    fn admit_update(
        &mut self,
        write: &Write,
        old: Arc<Object>,
        value: &mut Value,
        managers: &mut [Manager],
    ) -> Result<Effect, Failure> {
        let kind = &*write.kind;
        let before = if kind.is_custom() {
            kind.to_served(&old.value)
        } else {
            Cow::Borrowed(&old.value)
        };
        carry_over_metadata(&old, value.at("metadata"));
        self.admit_content(write, Some(&before), value)?;
        if write.empty_binary_data
            && before["immutable"] == true
            && &*kind.collection == "configmaps"
        {
            kind.check(value, |map, _| {
                map.get("binaryData").refuse(
                    Reason::Forbidden,
                    "field is immutable when `immutable` is set",
                )
            })?;
        }
        if *value == *before {
            // A write that changes nothing is not even validated.
            if Manager::same_ownership(managers, &old.managers) {
                return Ok(Effect::Keep(old));
            }
        } else if write.part != Part::Status && kind.raises_generation(&before, value) {
            let generation = old.generation().saturating_add(1);
            value.at("metadata").set("generation", generation);
        }
        kind.validate(Some(&before), value)?;
        if write.part == Part::Status {
            kind.validate_status(&before, value)?;
        }
        store_custom(kind, value)?;
        if *value == old.value && Manager::same_ownership(managers, &old.managers) {
            return Ok(Effect::Keep(old));
        }

        if old.is_terminating() && !kind.is_held(value) {
            return Ok(Effect::Remove(old));
        }
        Manager::sort(managers);
        Ok(Effect::Replace(old))
    }
}

/// A custom resource is validated in the version in which it was sent, and converted afterwards.
/// The defaults that it gets when it is read, such as that of an emptied status, are stored with it.
fn store_custom(kind: &Kind, value: &mut Value) -> Result<(), Failure> {
    if kind.is_custom() {
        if kind.has_status && value["status"].is_null() {
            kind.set_defaults(value);
        }
        kind.to_storage(value)?;
    }
    Ok(())
}

fn carry_over_metadata(old: &Object, metadata: &mut Value) {
    // What the client says of these is ignored.
    for key in ["resourceVersion", "creationTimestamp", "generation"] {
        metadata.copy_from(old.metadata(), key);
    }
    if old.is_terminating() {
        metadata.copy_from(old.metadata(), "deletionTimestamp");
    }
    // It may leave these out, but validation refuses a change.
    for key in ["uid", "deletionGracePeriodSeconds"] {
        if metadata[key].is_null() || metadata[key] == "" {
            metadata.copy_from(old.metadata(), key);
        }
    }
}
