//! Create and update. Patches end here too, so every write meets the same preconditions and validation.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{CRDS, Kind, NAMESPACES, Object, PODS, Server, Validation, delete::is_held};
use crate::fake::{
    failure::{Causes, Failure},
    json::Json,
    merge::{Editor, Manager, take_managers},
    rules,
};

const ETCD_REQUEST_BYTES: usize = 3 << 19;

/// The part of an object that a write may change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Main,
    Status,
    /// Both at once, which only the test helpers and the server itself can do.
    Whole,
}

/// The target and the options of one write.
pub(crate) struct Write {
    pub(crate) kind: Arc<Kind>,
    pub(crate) namespace: String,
    /// Empty for a create, where the object says it.
    pub(crate) name: String,
    pub(crate) part: Part,
    pub(crate) manager: String,
    pub(crate) dry_run: bool,
    pub(crate) validation: Validation,
    pub(crate) warnings: Vec<String>,
    /// Set when the write has made a new object.
    pub(crate) created: bool,
}

impl Write {
    pub(crate) fn internal(kind: &Arc<Kind>, namespace: &str, name: &str, manager: &str) -> Self {
        Self {
            kind: kind.clone(),
            namespace: if kind.namespaced {
                namespace.into()
            } else {
                String::new()
            },
            name: name.into(),
            part: Part::Whole,
            manager: manager.into(),
            dry_run: false,
            validation: Validation::Strict,
            warnings: Vec::new(),
            created: false,
        }
    }

    /// Undoes what this write may not change.
    pub(super) fn confine(&self, old: &Value, new: &mut Value) {
        match self.part {
            Part::Main if self.kind.has_status => new.copy_from(old, "status"),
            Part::Status if self.kind.is_custom() => {
                let submitted = std::mem::replace(new, old.clone());
                new.copy_from(&submitted, "status");
            }
            Part::Status => new.copy_from(old, "spec"),
            Part::Main | Part::Whole => {}
        }
    }
}

impl Server {
    pub(super) fn editor<'a>(&self, write: &'a Write) -> Editor<'a> {
        Editor {
            name: &write.manager,
            api_version: &write.kind.api_version,
            status: write.part == Part::Status,
            time: self.clock.stamp(),
            shape: write.kind.shape(),
        }
    }

    pub(crate) fn create(
        &mut self,
        write: &mut Write,
        mut value: Value,
    ) -> Result<Arc<Object>, Failure> {
        let given = take_managers(&mut value);
        let mut value = write.decode(value)?;
        if !value["metadata"]["resourceVersion"].text().is_empty() {
            return Err(Failure::unclassified(
                "resourceVersion should not be set on objects to be created",
            ));
        }
        let nothing = json!({"metadata": {}});
        write.confine(&nothing, &mut value);
        let managers = self
            .editor(write)
            .update(given.unwrap_or_default(), &nothing, &value);
        self.add(write, value, managers)
    }

    pub(super) fn add(
        &mut self,
        write: &mut Write,
        mut value: Value,
        managers: Vec<Manager>,
    ) -> Result<Arc<Object>, Failure> {
        let kind = &*write.kind;
        let metadata = value.at("metadata");
        if metadata["name"].text().is_empty() && !metadata["generateName"].text().is_empty() {
            let name = self.generate_name(kind, &write.namespace, metadata["generateName"].text());
            metadata.set("name", name);
        }
        let name = metadata["name"].text().to_owned();
        self.admit(kind, &write.namespace, &name)?;

        // A seeded object keeps its age, and its uid so that the owner references of a saved cluster still hold.
        let seeded = write.part == Part::Whole;
        let uid = metadata["uid"].text();
        if !seeded || uid.is_empty() || self.storage.place_of(uid).is_some() {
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
        if kind.has_generation {
            metadata.set("generation", 1);
        }
        rules::prepare(kind, None, &mut value, self.storage.next_version());
        rules::validate(kind, None, &value).finish(kind, &name)?;
        if let Some(other) = self.storage.get(&kind.collection, &write.namespace, &name) {
            return Err(Failure::already_exists(kind, &name, other.is_terminating()));
        }
        write.created = true;
        self.commit(write, value, managers, 0)
    }

    /// Refuses to create in a namespace, or of a kind, that is gone or going.
    fn admit(&self, kind: &Kind, namespace: &str, name: &str) -> Result<(), Failure> {
        if kind.namespaced && self.get(&NAMESPACES, "", namespace)?.is_terminating() {
            let why = format!(
                "unable to create new content in namespace {namespace} because it is being terminated"
            );
            let message = format!("namespace {namespace} is being terminated");
            let cause = json!({"reason": "NamespaceTerminating", "message": message, "field": "metadata.namespace"});
            return Err(Failure::forbidden(kind, name, why).detail("causes", vec![cause]));
        }
        if kind.is_custom() && self.get(&CRDS, "", &kind.collection)?.is_terminating() {
            let why = "create not allowed while custom resource definition is terminating";
            return Err(Failure::forbidden(kind, name, why));
        }
        Ok(())
    }

    pub(crate) fn update(
        &mut self,
        write: &mut Write,
        mut value: Value,
    ) -> Result<Arc<Object>, Failure> {
        let given = take_managers(&mut value);
        let mut value = write.decode(value)?;
        let (kind, name) = (&*write.kind, &write.name);
        let old = self.get(kind, &write.namespace, name);
        let (uid, stored_uid) = (
            value["metadata"]["uid"].text(),
            old.as_ref().map_or("", |old| old.uid()),
        );
        let creates = write.part == Part::Main && rules::update_creates(kind);
        if !uid.is_empty() && uid != stored_uid && (old.is_ok() || creates) {
            let why = format!(
                "Precondition failed: UID in precondition: {uid}, UID in object meta: {stored_uid}"
            );
            return Err(Failure::conflict(kind, name, why));
        }
        if old.is_err() && creates {
            let nothing = json!({"metadata": {}});
            write.confine(&nothing, &mut value);
            let managers = self.editor(write).update(Vec::new(), &nothing, &value);
            return self.add(write, value, managers);
        }
        let old = old?;
        self.overwrite(write, &old, value, given)
    }

    /// Replaces `old` with a decoded value, and credits the difference to the write's manager.
    pub(super) fn overwrite(
        &mut self,
        write: &Write,
        old: &Arc<Object>,
        mut value: Value,
        given: Option<Vec<Manager>>,
    ) -> Result<Arc<Object>, Failure> {
        check_version(write, old, &value)?;
        write.confine(&old.value, &mut value);
        let before = given
            .filter(|_| write.part != Part::Status)
            .unwrap_or_else(|| old.managers.clone());
        let managers = self.editor(write).update(before, &old.value, &value);
        self.replace(write, old, value, managers)
    }

    pub(super) fn replace(
        &mut self,
        write: &Write,
        old: &Arc<Object>,
        mut value: Value,
        mut managers: Vec<Manager>,
    ) -> Result<Arc<Object>, Failure> {
        let kind = &*write.kind;
        let metadata = value.at("metadata");
        for key in ["resourceVersion", "creationTimestamp", "generation"] {
            metadata.copy_from(old.metadata(), key);
        }
        for key in ["uid", "deletionGracePeriodSeconds"] {
            if metadata[key].is_null() || metadata[key] == "" {
                metadata.copy_from(old.metadata(), key);
            }
        }
        if old.is_terminating() {
            metadata.copy_from(old.metadata(), "deletionTimestamp");
        }
        rules::prepare(
            kind,
            Some(&old.value),
            &mut value,
            self.storage.next_version(),
        );
        if value == old.value {
            if Manager::same_ownership(&managers, &old.managers) {
                return Ok(old.clone());
            }
        } else if rules::raises_generation(kind, &old.value, &value) {
            value
                .at("metadata")
                .set("generation", old.generation().saturating_add(1));
        }
        rules::validate(kind, Some(&old.value), &value).finish(kind, &write.name)?;
        if old.is_terminating() && !is_held(kind, &value) {
            // The last finalizer is gone. The change itself is never stored, so the reply keeps the old version.
            if !write.dry_run {
                self.remove(kind, old);
            }
            return Ok(Arc::new(Object::new(value, managers, old.version)));
        }
        Manager::sort(&mut managers);
        self.commit(write, value, managers, old.version)
    }

    fn commit(
        &mut self,
        write: &Write,
        value: Value,
        managers: Vec<Manager>,
        old_version: u64,
    ) -> Result<Arc<Object>, Failure> {
        if write.dry_run {
            return Ok(Arc::new(Object::new(value, managers, old_version)));
        }
        let object = Object::new(value, managers, self.storage.next_version());
        // A ConfigMap has a limit of its own, and etcd holds it as protobuf, which can be far smaller than its JSON.
        if object.size >= ETCD_REQUEST_BYTES && write.kind.builtin() != "ConfigMap" {
            return Err(Failure::unclassified("etcdserver: request is too large"));
        }
        Ok(self.store(&write.kind, object))
    }

    /// Stores a change made by the server itself, which needs no validation and belongs to no manager.
    pub(super) fn amend(&mut self, kind: &Kind, old: &Arc<Object>, value: Value) -> Arc<Object> {
        if value == old.value {
            return old.clone();
        }
        let managers =
            Manager::without_removed(old.managers.clone(), &old.value, &value, kind.shape());
        self.store(
            kind,
            Object::new(value, managers, self.storage.next_version()),
        )
    }

    /// Sets a status that is known to be well formed, and so is spared the cost of decoding.
    pub(crate) fn report_status(
        &mut self,
        kind: &Arc<Kind>,
        old: &Arc<Object>,
        manager: &str,
        status: Value,
    ) -> Result<(), Failure> {
        let write = Write {
            part: Part::Status,
            ..Write::internal(kind, old.namespace(), old.name(), manager)
        };
        let mut value = old.value.clone();
        value.set("status", status);
        self.overwrite(&write, old, value, None).map(drop)
    }

    /// Assigns a pod to a node.
    pub(crate) fn bind(&mut self, pod: &Arc<Object>, node: &str) -> Result<(), Failure> {
        let (name, assigned) = (pod.name(), pod.value["spec"]["nodeName"].text());
        if pod.is_terminating() {
            return Err(Failure::conflict(
                &PODS,
                name,
                format!("pod {name} is being deleted, cannot be assigned"),
            ));
        }
        if !assigned.is_empty() {
            return Err(Failure::conflict(
                &PODS,
                name,
                format!("pod {name} is already assigned to node {assigned:?}"),
            ));
        }
        let mut value = pod.value.clone();
        value.at("spec").set("nodeName", node);
        let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": self.clock.stamp()});
        rules::set_condition(value.at("status"), scheduled);
        self.amend(&PODS, pod, value);
        Ok(())
    }
}

pub(super) fn check_version(write: &Write, old: &Object, value: &Value) -> Result<(), Failure> {
    match value["metadata"]["resourceVersion"].text() {
        "" | "0" if rules::update_needs_version(&write.kind) => {
            let mut causes = Causes::default();
            causes.invalid(
                "metadata.resourceVersion",
                &json!(0),
                "must be specified for an update",
            );
            Err(causes.into_failure(&write.kind.group, &write.kind.plural, &write.name))
        }
        "" | "0" => Ok(()),
        version => match version.parse::<u64>() {
            Ok(version) if version == old.version => Ok(()),
            Ok(_) => Err(Failure::modified(&write.kind, &write.name)),
            Err(_) => Err(Failure::unclassified(format!(
                "resourceVersion {version:?} is not a number"
            ))),
        },
    }
}
