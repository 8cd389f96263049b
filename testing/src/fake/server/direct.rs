//! Changes that go straight to storage, without the three steps of a write.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Server;
use crate::fake::{
    base::{Failure, Json, set_condition},
    kinds::{Kind, PODS, pod::node_of},
    storage::Object,
};

impl Server {
    /// Stores `value` as it is, but for the metadata that storage itself depends on.
    pub(crate) fn insert_raw(&mut self, kind: &Kind, mut value: Value) -> Result<(), Failure> {
        let name = value["metadata"]["name"].text().to_owned();
        if name.is_empty() {
            return Err(Failure::new(422, "a raw object needs metadata.name"));
        }
        value.unset("apiVersion");
        value.unset("kind");
        let metadata = value.at("metadata");
        metadata.unset("managedFields");
        if kind.namespaced {
            metadata.set_default("namespace", "default");
        } else {
            metadata.unset("namespace");
        }
        let old = self
            .storage
            .get(&kind.collection, metadata["namespace"].text(), &name)
            .cloned();
        match &old {
            Some(old) => {
                metadata.copy_from(old.metadata(), "uid");
                metadata.copy_from(old.metadata(), "creationTimestamp");
            }
            None => {
                metadata.set("uid", self.new_uid());
                metadata.set_default("creationTimestamp", self.clock.stamp());
            }
        }
        if kind.has_generation {
            let before = old.map_or(0, |old| old.generation());
            metadata.set("generation", before.saturating_add(1));
        }
        let revision = self.storage.next_revision();
        kind.to_storage(&mut value)?;
        let object = Object::new(value, Vec::new(), revision);
        self.store(kind, object);
        Ok(())
    }

    /// Assigns a pod to a node.
    pub(crate) fn bind(&mut self, pod: &Arc<Object>, node: &str) -> Result<(), Failure> {
        let name = pod.name();
        if pod.is_terminating() {
            let why = format!("pod {name} is being deleted, cannot be assigned");
            return Err(Failure::conflict(PODS.resource(), name, why));
        }
        if let Some(assigned) = node_of(&pod.value) {
            let why = format!("pod {name} is already assigned to node {assigned:?}");
            return Err(Failure::conflict(PODS.resource(), name, why));
        }
        let mut value = pod.value.clone();
        value.at("spec").set("nodeName", node);
        let scheduled = json!({
            "type": "PodScheduled",
            "status": "True",
            "lastTransitionTime": self.clock.stamp(),
        });
        set_condition(value.at("status"), scheduled);
        PODS.normalize(&mut value);
        self.amend(&PODS, pod, value);
        Ok(())
    }
}
