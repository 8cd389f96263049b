//! HorizontalPodAutoscalers, which are stored as `autoscaling/v2`.

use serde_json::{Value, json};

use crate::fake::base::{Check, Json};

/// What `v1` has no field for travels in annotations: the section, the field and the annotation.
const ANNOTATED: [(&str, &str, &str); 4] = [
    ("spec", "metrics", "autoscaling.alpha.kubernetes.io/metrics"),
    (
        "spec",
        "behavior",
        "autoscaling.alpha.kubernetes.io/behavior",
    ),
    (
        "status",
        "currentMetrics",
        "autoscaling.alpha.kubernetes.io/current-metrics",
    ),
    (
        "status",
        "conditions",
        "autoscaling.alpha.kubernetes.io/conditions",
    ),
];
const TARGET: &str = "targetCPUUtilizationPercentage";
const CURRENT: &str = "currentCPUUtilizationPercentage";

/// `side` is `target` in a spec, and `current` in a status.
pub(super) fn cpu_metric(side: &str, percent: Value) -> Value {
    let mut metric = json!({"type": "Resource", "resource": {"name": "cpu", side: {"averageUtilization": percent}}});
    if side == "target" {
        metric.at("resource").at(side).set("type", "Utilization");
    }
    metric
}

/// Takes the utilization of the CPU out of a list of metrics.
fn take_cpu(section: &mut Value, list: &str, side: &str) -> Option<Value> {
    let percent = |metric: &Value| metric["resource"][side].get("averageUtilization").cloned();
    let metrics = section.get_mut(list)?.as_array_mut()?;
    let index = metrics
        .iter()
        .position(|metric| metric["resource"]["name"] == "cpu" && percent(metric).is_some())?;
    percent(&metrics.remove(index))
}

pub(super) fn to_v2(autoscaler: &mut Value) {
    for (section, field, annotation) in ANNOTATED {
        let text = autoscaler
            .at("metadata")
            .at("annotations")
            .unset(annotation)
            .unwrap_or_default();
        if let Ok(value) = serde_json::from_str::<Value>(text.text()) {
            autoscaler.at(section).set(field, value);
        }
    }
    if let Some(percent) = autoscaler.at("spec").unset(TARGET) {
        autoscaler
            .at("spec")
            .push("metrics", cpu_metric("target", percent));
    }
    if let Some(percent) = autoscaler.at("status").unset(CURRENT) {
        autoscaler
            .at("status")
            .push("currentMetrics", cpu_metric("current", percent));
    }
}

pub(super) fn from_v2(autoscaler: &mut Value) {
    if let Some(percent) = take_cpu(autoscaler.at("spec"), "metrics", "target") {
        autoscaler.at("spec").set(TARGET, percent);
    }
    if let Some(percent) = take_cpu(autoscaler.at("status"), "currentMetrics", "current") {
        autoscaler.at("status").set(CURRENT, percent);
    }
    for (section, field, annotation) in ANNOTATED {
        let value = autoscaler.at(section).unset(field).unwrap_or_default();
        if value.is_object() || !value.items().is_empty() {
            autoscaler
                .at("metadata")
                .at("annotations")
                .set(annotation, value.to_string());
        }
    }
}

pub(super) fn validate(autoscaler: &Check<'_>) {
    let spec = autoscaler.get("spec");
    spec.get("scaleTargetRef.kind").required();
    spec.get("scaleTargetRef.name").required();
    spec.get("minReplicas").at_least(1);
    spec.get("maxReplicas")
        .at_least(spec.value["minReplicas"].int().max(1));
    for metric in spec.get("metrics").items() {
        let source_type = metric.get("type");
        source_type.required().one_of(&[
            "ContainerResource",
            "External",
            "Object",
            "Pods",
            "Resource",
        ]);
        let mut sources = metric.value.members().map(|(key, _)| key);
        match sources.find(|key| key.eq_ignore_ascii_case(source_type.text())) {
            Some(key) => {
                let source = metric.get(key);
                source.get("target.type").required().one_of(&[
                    "Utilization",
                    "Value",
                    "AverageValue",
                ]);
                source.get("target.averageUtilization").at_least(1);
            }
            None => source_type.invalid("must populate information for the given metric source"),
        }
    }
}
