//! Finds a node for a pod.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::node_selection::is_eligible;
use crate::fake::{
    base::{Failure, Json, quantity, set_condition},
    kinds::{
        NODES, PODS, is_extended,
        pod::{is_finished, node_of},
    },
    server::Server,
    storage::{Object, Scope},
};

/// Amounts in billionths, by the name of the resource.
#[derive(Clone, Default)]
struct Resources(BTreeMap<String, i128>);

impl Resources {
    fn of(requests: &Value) -> Self {
        Self(
            requests
                .members()
                .map(|(name, amount)| (name.clone(), quantity::amount(amount)))
                .collect(),
        )
    }

    fn combine(&mut self, other: &Self, by: fn(i128, i128) -> i128) {
        for (name, amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = by(*own, *amount);
        }
    }

    /// The most that a pod needs at any one time. Init containers run one by one, but sidecars keep
    /// running.
    fn needed_by(pod: &Object) -> Self {
        let spec = &pod.value["spec"];
        let mut running = Self::of(&json!({"pods": "1"}));
        let mut peak = Self::default();
        for container in spec["initContainers"].items() {
            let mut with_it = running.clone();
            let requests = Self::of(&container["resources"]["requests"]);
            with_it.combine(&requests, i128::saturating_add);
            peak.combine(&with_it, i128::max);
            if container["restartPolicy"] == "Always" {
                running = with_it;
            }
        }
        for container in spec["containers"].items() {
            let requests = Self::of(&container["resources"]["requests"]);
            running.combine(&requests, i128::saturating_add);
        }
        running.combine(&peak, i128::max);
        running
    }
}

/// What the unfinished pods take of each node.
#[derive(Default)]
pub(super) struct Usage {
    by_node: BTreeMap<String, Resources>,
}

/// The node on which a pod takes room.
pub(super) fn occupied_by(pod: &Object) -> Option<&str> {
    node_of(&pod.value).filter(|_| !is_finished(&pod.value))
}

impl Usage {
    pub(super) fn add(&mut self, pod: &Object) {
        self.count(pod, i128::wrapping_add);
    }

    pub(super) fn remove(&mut self, pod: &Object) {
        self.count(pod, i128::wrapping_sub);
    }

    fn count(&mut self, pod: &Object, by: fn(i128, i128) -> i128) {
        if let Some(node) = occupied_by(pod) {
            let used = self.by_node.entry(node.into()).or_default();
            used.combine(&Resources::needed_by(pod), by);
        }
    }

    fn has_room(&self, node: &Object, needed: &Resources) -> bool {
        needed.0.iter().all(|(name, amount)| {
            let allocatable = &node.value["status"]["allocatable"][name];
            let used = self
                .by_node
                .get(node.name())
                .and_then(|used| used.0.get(name))
                .copied()
                .unwrap_or(0);
            let unlimited = allocatable.is_null() && !is_extended(name);
            unlimited
                || *amount == 0
                || used.saturating_add(*amount) <= quantity::amount(allocatable)
        })
    }
}

/// Binds a pod to the first Node that it fits, or else marks it `Unschedulable`.
pub(super) fn schedule(
    server: &mut Server,
    pod: &Arc<Object>,
    usage: &Usage,
) -> Result<(), Failure> {
    let needed = Resources::needed_by(pod);
    let fits = |node: &&Arc<Object>| {
        is_eligible(node, &pod.value["spec"]) && usage.has_room(node, &needed)
    };
    let chosen = server
        .storage
        .list(&NODES.collection, Scope::All)
        .find(fits)
        .cloned();
    if let Some(node) = chosen {
        server.bind(pod, node.name())?;
    } else if !is_marked_unschedulable(pod) {
        let mut status = pod.value["status"].clone();
        let condition = json!({
            "type": "PodScheduled", "status": "False", "reason": "Unschedulable",
            "message": "no node fits the pod", "lastTransitionTime": server.clock.stamp(),
        });
        set_condition(&mut status, condition);
        server.report_status(&PODS, pod, "kube-scheduler", status)?;
    }

    Ok(())
}

fn is_marked_unschedulable(pod: &Object) -> bool {
    let conditions = pod.value["status"]["conditions"].items();
    conditions
        .iter()
        .any(|condition| condition["reason"] == "Unschedulable")
}
