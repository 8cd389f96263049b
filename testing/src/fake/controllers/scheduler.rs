//! Finds a node for a pod.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use crate::fake::{
    base::{Failure, Json, expression_holds, quantity, set_condition},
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

/// What the unfinished pods take of each node. It is counted again only if someone else has written
/// since.
#[derive(Default)]
pub(crate) struct Usage {
    /// The revision at which `by_node` is exact.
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
        if self.revision == server.storage.revision {
            return;
        }
        self.by_node.clear();
        for pod in server.storage.list(&PODS.collection, Scope::All) {
            if let Some(node) = node_of(&pod.value)
                && !is_finished(&pod.value)
            {
                self.add(node, &Resources::needed_by(pod));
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

/// Binds a pod to the first Node that it fits, or else marks it `Unschedulable`.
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
        .list(&NODES.collection, Scope::All)
        .find(fits)
        .cloned();
    if let Some(node) = chosen {
        server.bind(pod, node.name())?;
        usage.add(node.name(), &needed);
    } else if !is_marked_unschedulable(pod) {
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

fn is_marked_unschedulable(pod: &Object) -> bool {
    let conditions = pod.value["status"]["conditions"].items();
    conditions
        .iter()
        .any(|condition| condition["reason"] == "Unschedulable")
}

/// Whether a pod with this spec may run on the node, if there is room.
fn is_eligible(node: &Object, spec: &Value) -> bool {
    let cordoned = node.value["spec"]["unschedulable"] == true;
    !cordoned
        && has_selected_labels(node, spec)
        && meets_affinity(node, spec)
        && taints_are_tolerated(node, spec)
}

fn has_selected_labels(node: &Object, spec: &Value) -> bool {
    let labels = &node.metadata()["labels"];
    let mut wanted = spec["nodeSelector"].members();
    wanted.all(|(key, value)| labels[key] == *value)
}

fn meets_affinity(node: &Object, spec: &Value) -> bool {
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = required["nodeSelectorTerms"].items();
    required.is_null() || terms.iter().any(|term| selects(term, node))
}

fn taints_are_tolerated(node: &Object, spec: &Value) -> bool {
    let tolerations = spec["tolerations"].items();
    let taints = node.value["spec"]["taints"].items();
    taints
        .iter()
        .filter(|taint| taint["effect"] != "PreferNoSchedule")
        .all(|taint| tolerations.iter().any(|each| tolerates(each, taint)))
}

fn selects(term: &Value, node: &Object) -> bool {
    let on_labels = term["matchExpressions"].items();
    let on_fields = term["matchFields"].items();
    // An empty term selects no node.
    if on_labels.is_empty() && on_fields.is_empty() {
        return false;
    }
    let label_holds = |expression: &Value| {
        let label = &node.metadata()["labels"][expression["key"].text()];
        expression_holds(expression, label.as_str())
    };
    let field_holds = |expression: &Value| {
        // The name is the only field that a term can ask about.
        let field = (expression["key"] == "metadata.name").then(|| node.name());
        expression_holds(expression, field)
    };
    on_labels.iter().all(label_holds) && on_fields.iter().all(field_holds)
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let open_or_equal =
        |key: &str| toleration[key].text().is_empty() || toleration[key] == taint[key];
    open_or_equal("key")
        && open_or_equal("effect")
        && (toleration["operator"] == "Exists"
            || toleration["value"].text() == taint["value"].text())
}
