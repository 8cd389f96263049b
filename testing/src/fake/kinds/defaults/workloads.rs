//! The defaults of the groups `apps`, `batch` and `autoscaling`.

use serde_json::{Value, json};

use super::edits::{inherit_labels, replace_zero};
use crate::fake::{base::Json, kinds::autoscaling::cpu_metric, types::Struct};

/// The annotation that counts the changes of a DaemonSet's template.
pub(crate) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub(super) fn fill(of: &Struct, value: &mut Value) {
    match of.name {
        "DeploymentSpec" => {
            value.set_default("replicas", 1);
            value.set_default("revisionHistoryLimit", 10);
            value.set_default("progressDeadlineSeconds", 600);
        }
        "DeploymentStrategy" => rolling_update(value, "25%".into(), "25%".into()),
        "DaemonSet" => value
            .at("metadata")
            .at("annotations")
            .set_default(TEMPLATE_GENERATION, "0"),
        "DaemonSetSpec" => value.set_default("revisionHistoryLimit", 10),
        "DaemonSetUpdateStrategy" => {
            rolling_update(value, 0.into(), 1.into());
            // Under another strategy the bounds have no defaults, but Go has no way to leave them out.
            if let Some(bounds) = value.get_mut("rollingUpdate") {
                bounds.set_default("maxSurge", 0);
                bounds.set_default("maxUnavailable", 0);
            }
        }
        "ReplicaSetSpec" => value.set_default("replicas", 1),
        "StatefulSetSpec" => stateful_set(value),
        "Job" => {
            inherit_labels(value);
            job(value.at("spec"));
        }
        "PodFailurePolicyOnPodConditionsPattern" => replace_zero(value, "status", "True"),
        "CronJobSpec" => {
            value.set_default("concurrencyPolicy", "Allow");
            value.set_default("failedJobsHistoryLimit", 1);
            value.set_default("successfulJobsHistoryLimit", 3);
            value.set_default("suspend", false);
        }
        "HorizontalPodAutoscalerSpec" => {
            value.set_default("minReplicas", 1);
            if of.field("metrics").is_some() {
                value.set_default("metrics", vec![cpu_metric("target", 80.into())]);
            }
        }
        "HorizontalPodAutoscalerBehavior" => scaling_behavior(value),
        _ => {}
    }
}

fn rolling_update(strategy: &mut Value, surge: Value, unavailable: Value) {
    strategy.set_default("type", "RollingUpdate");
    if strategy["type"] == "RollingUpdate" {
        let rolling = strategy.at("rollingUpdate");
        rolling.set_default("maxSurge", surge);
        rolling.set_default("maxUnavailable", unavailable);
    }
}

fn stateful_set(spec: &mut Value) {
    spec.set_default("podManagementPolicy", "OrderedReady");
    spec.set_default("replicas", 1);
    spec.set_default("revisionHistoryLimit", 10);

    let strategy = spec.at("updateStrategy");
    if strategy["type"].is_null() {
        strategy.set("type", "RollingUpdate");
        strategy.set_default("rollingUpdate", json!({}));
    }
    if strategy["type"] == "RollingUpdate"
        && let Some(rolling) = strategy.get_mut("rollingUpdate")
    {
        rolling.set_default("partition", 0);
    }

    let retention = spec.at("persistentVolumeClaimRetentionPolicy");
    retention.set_default("whenDeleted", "Retain");
    retention.set_default("whenScaled", "Retain");
    for claim in spec.items_mut("volumeClaimTemplates") {
        claim.set("apiVersion", "v1");
        claim.set("kind", "PersistentVolumeClaim");
    }
}

fn job(spec: &mut Value) {
    // With only `parallelism` set, a Job is a work queue, which has no number of completions.
    if spec["parallelism"].is_null() {
        spec.set_default("completions", 1);
        spec.set("parallelism", 1);
    }
    let is_limited_by_index = !spec["backoffLimitPerIndex"].is_null();
    spec.set_default(
        "backoffLimit",
        if is_limited_by_index { i32::MAX } else { 6 },
    );
    spec.set_default("completionMode", "NonIndexed");
    spec.set_default("suspend", false);
    spec.set_default("manualSelector", false);
    let has_policy = !spec["podFailurePolicy"].is_null();
    spec.set_default(
        "podReplacementPolicy",
        if has_policy {
            "Failed"
        } else {
            "TerminatingOrFailed"
        },
    );
}

fn scaling_behavior(behavior: &mut Value) {
    let policy = |of: &str, value: i32| json!({"type": of, "value": value, "periodSeconds": 15});
    let up = behavior.at("scaleUp");
    up.set_default("stabilizationWindowSeconds", 0);
    up.set_default("selectPolicy", "Max");
    up.set_default("policies", vec![policy("Pods", 4), policy("Percent", 100)]);
    let down = behavior.at("scaleDown");
    down.set_default("selectPolicy", "Max");
    down.set_default("policies", vec![policy("Percent", 100)]);
}
