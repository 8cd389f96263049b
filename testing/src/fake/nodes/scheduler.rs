//! Finds a node for a pod.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::node_of;
use crate::fake::{
    failure::Failure,
    json::Json,
    rules::{
        pod::{is_extended, is_finished},
        quantity, set_condition,
    },
    server::{NODES, Object, PODS, Server, requirement_holds},
};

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

    /// The most that a pod needs at any one time. Init containers run one by one, but sidecars keep running.
    fn needed_by(pod: &Object) -> Self {
        let spec = &pod.value["spec"];
        let (mut running, mut peak) = (Self::of(&json!({"pods": "1"})), Self::default());
        for container in spec["initContainers"].items() {
            let mut with_it = running.clone();
            with_it.combine(
                &Self::of(&container["resources"]["requests"]),
                i128::saturating_add,
            );
            peak.combine(&with_it, i128::max);
            if container["restartPolicy"] == "Always" {
                running = with_it;
            }
        }
        for container in spec["containers"].items() {
            running.combine(
                &Self::of(&container["resources"]["requests"]),
                i128::saturating_add,
            );
        }
        running.combine(&peak, i128::max);
        running
    }
}

/// What the unfinished pods take of each node. It is counted again only if someone else has written since.
#[derive(Default)]
pub(super) struct Usage {
    revision: u64,
    by_node: BTreeMap<String, Resources>,
}

impl Usage {
    fn add(&mut self, node: &str, needed: &Resources) {
        self.by_node
            .entry(node.into())
            .or_default()
            .combine(needed, i128::saturating_add);
    }

    fn refresh(&mut self, server: &Server) {
        if self.revision != server.storage.revision {
            self.by_node.clear();
            for pod in server.storage.list(&PODS.collection, "") {
                if !node_of(pod).is_empty() && !is_finished(&pod.value) {
                    self.add(node_of(pod), &Resources::needed_by(pod));
                }
            }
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

pub(super) fn schedule(
    server: &mut Server,
    pod: &Arc<Object>,
    usage: &mut Usage,
) -> Result<(), Failure> {
    usage.refresh(server);
    let needed = Resources::needed_by(pod);
    let fits = |node: &&Arc<Object>| {
        is_eligible(node, &pod.value["spec"]) && usage.has_room(node, &needed)
    };
    let chosen = server
        .storage
        .list(&NODES.collection, "")
        .find(fits)
        .cloned();
    if let Some(node) = chosen {
        server.bind(pod, node.name())?;
        usage.add(node.name(), &needed);
    } else if !pod.value["status"]["conditions"]
        .items()
        .iter()
        .any(|known| known["reason"] == "Unschedulable")
    {
        let mut status = pod.value["status"].clone();
        let condition = json!({
            "type": "PodScheduled", "status": "False", "reason": "Unschedulable",
            "message": "no node fits the pod", "lastTransitionTime": server.clock.stamp(),
        });
        set_condition(&mut status, condition);
        server.report_status(&PODS, pod, "kube-scheduler", status)?;
    }
    usage.revision = server.storage.revision;
    Ok(())
}

fn is_eligible(node: &Object, spec: &Value) -> bool {
    let labels = &node.metadata()["labels"];
    let affinity =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let tolerated = |taint: &Value| {
        taint["effect"] == "PreferNoSchedule"
            || spec["tolerations"]
                .items()
                .iter()
                .any(|each| tolerates(each, taint))
    };
    node.value["spec"]["unschedulable"] != true
        && spec["nodeSelector"]
            .members()
            .all(|(key, value)| labels[key] == *value)
        && (affinity.is_null()
            || affinity["nodeSelectorTerms"]
                .items()
                .iter()
                .any(|term| selects(term, node)))
        && node.value["spec"]["taints"].items().iter().all(tolerated)
}

fn selects(term: &Value, node: &Object) -> bool {
    let holds = |requirement: &Value, actual: Option<&str>| {
        let values = requirement["values"].items().iter().map(Json::text);
        requirement_holds(requirement["operator"].text(), values, actual)
    };
    let (on_labels, on_fields) = (
        term["matchExpressions"].items(),
        term["matchFields"].items(),
    );
    !(on_labels.is_empty() && on_fields.is_empty())
        && on_labels
            .iter()
            .all(|each| holds(each, node.metadata()["labels"][each["key"].text()].as_str()))
        && on_fields
            .iter()
            .all(|each| holds(each, (each["key"] == "metadata.name").then(|| node.name())))
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let open_or_equal =
        |key: &str| toleration[key].text().is_empty() || toleration[key] == taint[key];
    open_or_equal("key")
        && open_or_equal("effect")
        && (toleration["operator"] == "Exists"
            || toleration["value"].text() == taint["value"].text())
}
