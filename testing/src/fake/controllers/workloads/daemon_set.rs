//! Keeps one pod on each node that a template fits.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    pods::is_ready,
    revisions::{History, POD_LABEL},
    sync::{Objects, Sync, count, rounded_up},
};
use crate::fake::{
    base::{Failure, Json, lookup, lookup_mut},
    controllers::node_selection::{is_eligible, may_stay},
    kinds::{
        NODES, PODS,
        pod::{is_finished, node_of},
    },
    storage::{Object, Scope},
};

const NODE_TERMS: &str =
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

/// Where the pods are, and where they should be.
#[derive(Default)]
struct Placement {
    /// The pod of each node that should have one.
    placed: Objects,
    /// The nodes that should have one, and do not.
    bare: Vec<String>,
    misplaced: usize,
    unwanted: Objects,
}

pub(super) fn sync(sync: &mut Sync<'_>) -> Result<(), Failure> {
    let set = sync.owner.clone();
    if set.is_terminating() {
        return Ok(());
    }
    let Some(history) = History::load(sync, POD_LABEL)? else {
        return Ok(());
    };
    let hash = hash_of(&history.latest);
    let template = pod_template(sync, hash);
    let pods = sync.claim(&PODS);
    let in_use: BTreeSet<_> = pods
        .iter()
        .map(|pod| format!("{}-{}", set.name(), hash_of(pod)))
        .collect();
    let Placement {
        placed,
        bare,
        misplaced,
        unwanted,
    } = place(sync, pods, &template["spec"]);

    let desired = (placed.len() + bare.len()) as i64;
    let available = count(&placed, |pod| sync.is_available(pod));
    sync.report(json!({
        "observedGeneration": set.generation(),
        "desiredNumberScheduled": desired,
        "currentNumberScheduled": placed.len(),
        "numberMisscheduled": misplaced,
        "numberReady": count(&placed, |pod| is_ready(pod)),
        "updatedNumberScheduled": count(&placed, |pod| hash_of(pod) == hash),
        "numberAvailable": available,
        "numberUnavailable": desired - available,
        "collisionCount": set.value["status"]["collisionCount"],
    }))?;

    for pod in &unwanted {
        sync.delete(&PODS, pod)?;
    }
    for node in bare {
        let mut pod = template.clone();
        let term =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        *lookup_mut(&mut pod, NODE_TERMS) = vec![term].into();
        sync.create(&PODS, pod)?;
    }

    let strategy = &set.value["spec"]["updateStrategy"];
    let serving = count(&placed, |pod| {
        !pod.is_terminating() && sync.is_available(pod)
    });
    let mut allowance = rounded_up(&strategy["rollingUpdate"]["maxUnavailable"], desired).max(1)
        - (desired - serving);
    for pod in placed.iter().filter(|pod| !pod.is_terminating()) {
        let is_outdated = strategy["type"] == "RollingUpdate" && hash_of(pod) != hash;
        if is_finished(&pod.value) || (is_outdated && !sync.is_available(pod)) {
            sync.delete(&PODS, pod)?;
        } else if is_outdated && allowance > 0 {
            allowance -= 1;
            sync.delete(&PODS, pod)?;
        }
    }
    history.truncate(sync, &in_use)
}

fn hash_of(object: &Object) -> &str {
    object.metadata()["labels"][POD_LABEL].text()
}

fn place(sync: &Sync<'_>, pods: Objects, spec: &Value) -> Placement {
    let mut placement = Placement::default();
    let mut by_node: BTreeMap<String, Arc<Object>> = BTreeMap::new();
    for pod in pods {
        let target = lookup(&pod.value, NODE_TERMS)[0]["matchFields"][0]["values"][0].text();
        let node = node_of(&pod.value).unwrap_or(target).to_owned();
        placement.unwanted.extend(by_node.insert(node, pod));
    }
    for node in sync.server.storage.list(&NODES.collection, Scope::All) {
        let named = spec["nodeName"].text();
        let should_run = is_eligible(node, spec) && (named.is_empty() || named == node.name());
        match by_node.remove(node.name()) {
            Some(pod) if should_run => placement.placed.push(pod),
            None if should_run => placement.bare.push(node.name().into()),
            Some(pod) => {
                placement.misplaced += 1;
                if !may_stay(node, spec) {
                    placement.unwanted.push(pod);
                }
            }
            None => {}
        }
    }
    // Their nodes are gone.
    placement.unwanted.extend(by_node.into_values());
    placement
}

/// A daemon tolerates what ails a node.
fn pod_template(sync: &Sync<'_>, hash: &str) -> Value {
    let mut pod = sync.pod_from(&sync.owner.value["spec"]["template"]);
    let labels = pod.at("metadata").at("labels");
    labels.set(POD_LABEL, hash);
    let generation =
        &sync.owner.metadata()["annotations"]["deprecated.daemonset.template.generation"];
    labels.set("pod-template-generation", generation.text());

    let mut ailments = vec![
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    let spec = pod.at("spec");
    if spec["hostNetwork"] == true {
        ailments.push(("network-unavailable", "NoSchedule"));
    }
    for (ailment, effect) in ailments {
        let toleration = json!({"key": format!("node.kubernetes.io/{ailment}"), "operator": "Exists", "effect": effect});
        if !spec["tolerations"].items().contains(&toleration) {
            spec.push("tolerations", toleration);
        }
    }
    pod
}
