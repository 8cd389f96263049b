//! What a kubelet reports about a pod.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::fake::{
    base::{Failure, Json, set_condition},
    kinds::{NODES, PODS},
    server::{DeleteOptions, NOT_READY, Server},
    storage::Object,
};

const MANAGER: &str = "kubelet";

/// Removes the taint that admission gave to a new Node.
pub(super) fn join(server: &mut Server, name: &str) {
    let Ok(node) = server.get(&NODES, "", name) else {
        return;
    };
    let mut value = node.value.clone();
    let mut taints = value["spec"]["taints"].items().to_vec();
    taints.retain(|taint| taint["key"] != NOT_READY || taint["effect"] != "NoSchedule");
    value.at("spec").set("taints", taints);
    NODES.normalize(&mut value);
    server.amend(&NODES, &node, value);
}

pub(super) fn start(server: &mut Server, pod: &Arc<Object>) -> Result<(), Failure> {
    let now = server.clock.stamp();
    let state = json!({"running": {"startedAt": now}});
    let mut status = status(pod, "Running", &state, &now);
    // No other pod starts at this revision, so it makes an address of its own.
    let [.., a, b, c] = server.storage.next_revision().to_be_bytes();
    status.set("podIP", format!("10.{}.{b}.{c}", 128 | a));
    server.report_status(&PODS, pod, MANAGER, status)
}

/// Ends all containers of a pod with this exit code.
pub(crate) fn exit(server: &mut Server, pod: &Arc<Object>, code: i32) -> Result<(), Failure> {
    let now = server.clock.stamp();
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    let reason = if code == 0 { "Completed" } else { "Error" };
    let state = json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": now}});
    server.report_status(&PODS, pod, MANAGER, status(pod, phase, &state, &now))
}

pub(super) fn remove(server: &mut Server, pod: &Arc<Object>) -> Result<(), Failure> {
    let options = DeleteOptions {
        grace_seconds: Some(0),
        ..DeleteOptions::default()
    };
    server.delete(&PODS, pod, &options)?;
    Ok(())
}

fn status(pod: &Object, phase: &str, container_state: &Value, now: &str) -> Value {
    let ready = phase == "Running";
    let container = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": ready, "started": ready, "restartCount": 0, "state": container_state,
        })
    };
    let mut status = pod.value["status"].clone();
    status.set("phase", phase);
    status.set_default("startTime", now);
    status.set(
        "containerStatuses",
        pod.value["spec"]["containers"]
            .items()
            .iter()
            .map(container)
            .collect::<Value>(),
    );
    for name in ["ContainersReady", "Ready"] {
        let holds = if ready { "True" } else { "False" };
        set_condition(
            &mut status,
            json!({"type": name, "status": holds, "lastTransitionTime": now}),
        );
    }
    status
}
