//! Deletion: preconditions, finalizers, propagation policies and the grace period of pods.

use std::sync::Arc;

use serde_json::Value;

use super::{CRDS, Kind, NAMESPACES, Object, PODS, Server, stamp};
use crate::fake::{failure::Failure, json::Json, rules};

pub(super) const ORPHAN: &str = "orphan";
pub(super) const FOREGROUND: &str = "foregroundDeletion";
pub(super) const CRD_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Default)]
pub(crate) struct DeleteOptions {
    pub(crate) grace_seconds: Option<i64>,
    pub(crate) propagation: Option<Propagation>,
    pub(crate) uid: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) dry_run: bool,
}

pub(crate) struct Deletion {
    pub(crate) object: Arc<Object>,
    /// False if the object stays for now.
    pub(crate) gone: bool,
}

/// Whether finalizers or a grace period keep a deleted object in storage.
pub(super) fn is_held(kind: &Kind, value: &Value) -> bool {
    !value["metadata"]["finalizers"].items().is_empty()
        || value["metadata"]["deletionGracePeriodSeconds"]
            .as_i64()
            .is_some_and(|seconds| seconds > 0)
        || (kind.is(&NAMESPACES) && !value["spec"]["finalizers"].items().is_empty())
}

impl Server {
    pub(crate) fn delete(
        &mut self,
        kind: &Kind,
        old: &Arc<Object>,
        options: &DeleteOptions,
    ) -> Result<Deletion, Failure> {
        let name = old.name();
        for (what, key, wanted) in [
            ("UID", "uid", &options.uid),
            ("ResourceVersion", "resourceVersion", &options.version),
        ] {
            let actual = old.metadata()[key].text();
            if let Some(wanted) = wanted.as_ref().filter(|wanted| *wanted != actual) {
                let why = format!(
                    "Precondition failed: {what} in precondition: {wanted}, {what} in object meta: {actual}"
                );
                return Err(Failure::conflict(kind, name, why));
            }
        }
        if kind.is(&NAMESPACES) && matches!(name, "default" | "kube-system" | "kube-public") {
            return Err(Failure::forbidden(
                kind,
                name,
                "this namespace may not be deleted",
            ));
        }

        let value = self.marked(kind, old, options);
        let gone = !is_held(kind, &value);
        let object = if options.dry_run {
            Arc::new(Object::new(value, old.managers.clone(), old.version))
        } else if !gone {
            self.amend(kind, old, value)
        } else if kind.is(&PODS) {
            let marked = self.amend(kind, old, value);
            self.remove(kind, &marked)
        } else {
            self.remove(kind, old)
        };
        Ok(Deletion { object, gone })
    }

    /// The object as the deletion leaves it, if it has to stay.
    fn marked(&self, kind: &Kind, old: &Object, options: &DeleteOptions) -> Value {
        let mut value = old.value.clone();
        if kind.is(&NAMESPACES) {
            value.at("status").set("phase", "Terminating");
        }
        let metadata = value.at("metadata");
        // For compatibility, a Job leaves its pods behind unless the request says otherwise.
        let by_default =
            (kind.builtin() == "Job" && !old.is_terminating()).then_some(Propagation::Orphan);
        if let Some(policy) = options.propagation.or(by_default) {
            set_finalizer(metadata, ORPHAN, policy == Propagation::Orphan);
            set_finalizer(metadata, FOREGROUND, policy == Propagation::Foreground);
        }

        let asked = options
            .grace_seconds
            .map(|seconds| if seconds < 0 { 1 } else { seconds });
        let now = self.clock.now().as_second();
        if old.is_terminating() {
            // A second request can only shorten the grace period.
            let granted = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
            if let Some(asked) = asked.filter(|asked| *asked < granted) {
                let deadline = metadata["deletionTimestamp"]
                    .text()
                    .parse::<jiff::Timestamp>();
                let since =
                    deadline.map_or(now, |deadline| deadline.as_second().saturating_sub(granted));
                metadata.set("deletionTimestamp", stamp(since.saturating_add(asked)));
                metadata.set("deletionGracePeriodSeconds", asked);
            }
            return value;
        }

        let spec = &old.value["spec"];
        let running = kind.is(&PODS)
            && !spec["nodeName"].text().is_empty()
            && !rules::pod::is_finished(&old.value);
        let grace = asked
            .or(spec["terminationGracePeriodSeconds"].as_i64())
            .filter(|_| running)
            .unwrap_or(0);
        metadata.set("deletionTimestamp", stamp(now.saturating_add(grace)));
        if kind.is(&CRDS) {
            set_finalizer(metadata, CRD_CLEANUP, true);
        } else if !kind.is(&NAMESPACES) {
            metadata.set("deletionGracePeriodSeconds", grace);
            if old.generation() > 0 {
                metadata.set("generation", old.generation().saturating_add(1));
            }
        }
        value
    }
}

pub(super) fn set_finalizer(parent: &mut Value, name: &str, present: bool) {
    let mut finalizers = parent["finalizers"].items().to_vec();
    if !present {
        finalizers.retain(|finalizer| finalizer != name);
    } else if !finalizers.iter().any(|finalizer| finalizer == name) {
        finalizers.push(name.into());
    }
    if finalizers.is_empty() {
        parent.unset("finalizers");
    } else {
        parent.set("finalizers", finalizers);
    }
}
