//! What a kubelet reports about a pod.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::fake::{
    failure::Failure,
    json::Json,
    rules::set_condition,
    server::{DeleteOptions, Object, PODS, Server},
};

pub(super) fn start(server: &mut Server, pod: &Arc<Object>) -> Result<(), Failure> {
    let now = server.clock.stamp();
    let mut status = status(
        pod,
        "Running",
        &json!({"running": {"startedAt": now}}),
        &now,
    );
    let [.., a, b, c] = server.storage.next_version().to_be_bytes();
    status.set("podIP", format!("10.{}.{b}.{c}", 128 | a));
    server.report_status(&PODS, pod, "kubelet", status)
}

pub(super) fn exit(server: &mut Server, pod: &Arc<Object>, code: i32) -> Result<(), Failure> {
    let now = server.clock.stamp();
    let (phase, reason) = if code == 0 {
        ("Succeeded", "Completed")
    } else {
        ("Failed", "Error")
    };
    let state = json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": now}});
    server.report_status(&PODS, pod, "kubelet", status(pod, phase, &state, &now))
}

pub(super) fn remove(server: &mut Server, pod: &Arc<Object>) -> Result<(), Failure> {
    server
        .delete(
            &PODS,
            pod,
            &DeleteOptions {
                grace_seconds: Some(0),
                ..DeleteOptions::default()
            },
        )
        .map(drop)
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
