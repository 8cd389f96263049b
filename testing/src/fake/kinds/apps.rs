//! The workloads that keep the pods that a selector matches running.

use serde_json::{Value, json};

use super::{defaults::TEMPLATE_GENERATION, metadata, pod_spec, strategy::Strategy, volume};
use crate::fake::base::{Check, Json, names, selects};

pub(super) struct Deployment;

impl Strategy for Deployment {
    fn annotations_raise_generation(&self) -> bool {
        true
    }

    fn validate(&self, new: &Check<'_>, _old: Option<&Value>) {
        let (spec, strategy) = (new.get("spec"), new.get("spec.strategy"));
        workload(&spec);
        strategy.get("type").one_of(&["Recreate", "RollingUpdate"]);
        if strategy.value["type"] == "Recreate" {
            strategy
                .get("rollingUpdate")
                .forbidden("may not be specified when strategy `type` is 'Recreate'");
        } else {
            rolling_update(&strategy.get("rollingUpdate"));
        }
        if spec.value["progressDeadlineSeconds"].int() <= spec.value["minReadySeconds"].int() {
            spec.get("progressDeadlineSeconds")
                .invalid("must be greater than minReadySeconds");
        }
    }

    fn validate_status(&self, new: &Check<'_>, _old: &Value) {
        replica_counts(&new.get("status"));
    }
}

pub(super) struct StatefulSet;

impl Strategy for StatefulSet {
    fn validate(&self, new: &Check<'_>, old: Option<&Value>) {
        const MUTABLE: [&str; 7] = [
            "replicas",
            "ordinals",
            "template",
            "updateStrategy",
            "revisionHistoryLimit",
            "persistentVolumeClaimRetentionPolicy",
            "minReadySeconds",
        ];
        let (spec, strategy) = (new.get("spec"), new.get("spec.updateStrategy"));
        workload(&spec);
        spec.get("podManagementPolicy")
            .one_of(&["OrderedReady", "Parallel"]);
        spec.get("serviceName").matches(names::LABEL);
        spec.get("ordinals.start").at_least(0);
        strategy.get("type").one_of(&["OnDelete", "RollingUpdate"]);
        strategy.get("rollingUpdate.partition").at_least(0);
        if let Some(rolling) = strategy.find("rollingUpdate")
            && strategy.value["type"] == "OnDelete"
        {
            rolling.invalid("only allowed for updateStrategy 'RollingUpdate'");
        }
        for key in ["whenDeleted", "whenScaled"] {
            spec.get("persistentVolumeClaimRetentionPolicy")
                .get(key)
                .one_of(&["Retain", "Delete"]);
        }
        let Some(old) = old else {
            return spec
                .get("volumeClaimTemplates")
                .items()
                .for_each(|claim| volume::claim_spec(&claim.get("spec")));
        };
        let mut keys = spec
            .value
            .members()
            .chain(old["spec"].members())
            .map(|(key, _)| key.as_str());
        if keys.any(|key| !MUTABLE.contains(&key) && spec.value[key] != old["spec"][key]) {
            let mutable = MUTABLE.join("', '");
            spec.forbidden(format_args!(
                "updates to statefulset spec for fields other than '{mutable}' are forbidden"
            ));
        }
    }

    fn validate_status(&self, new: &Check<'_>, _old: &Value) {
        replica_counts(&new.get("status"));
    }
}

pub(super) struct DaemonSet;

impl Strategy for DaemonSet {
    fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value) {
        let count = |set: &Value| {
            set["metadata"]["annotations"][TEMPLATE_GENERATION]
                .text()
                .parse()
                .unwrap_or(0_i64)
        };
        let generation = match old {
            None => count(value).max(1),
            Some(old) if old["spec"]["template"] == value["spec"]["template"] => count(old),
            Some(old) => count(old).saturating_add(1),
        };
        value
            .at("metadata")
            .at("annotations")
            .set(TEMPLATE_GENERATION, generation.to_string());
    }

    fn validate(&self, new: &Check<'_>, _old: Option<&Value>) {
        workload(&new.get("spec"));
        let (strategy, rolling) = (
            new.get("spec.updateStrategy.type"),
            new.get("spec.updateStrategy.rollingUpdate"),
        );
        strategy.one_of(&["OnDelete", "RollingUpdate"]);
        if strategy.text() == "RollingUpdate" {
            rolling_update(&rolling);
            if !is_zero(&rolling.value["maxSurge"]) && !is_zero(&rolling.value["maxUnavailable"]) {
                rolling
                    .get("maxSurge")
                    .invalid("may not be set when maxUnavailable is non-zero");
            }
        }
    }

    fn validate_status(&self, new: &Check<'_>, _old: &Value) {
        let status = new.get("status");
        for (_, count) in status
            .entries()
            .filter(|(_, count)| count.value.is_number())
        {
            count.at_least(0);
        }
    }
}

pub(super) fn replica_set(new: &Check<'_>) {
    workload(&new.get("spec"));
}

pub(super) fn replication_controller(new: &Check<'_>) {
    let spec = new.get("spec");
    let selector = json!({"matchLabels": spec.get("selector").required().value});
    if spec.get("template").required().is_set() {
        pods(&spec, &selector);
    }
}

fn workload(spec: &Check<'_>) {
    let selector = spec.get("selector");
    metadata::label_selector(selector.required());
    if selector.is_set() && selector.value.members().next().is_none() {
        selector.invalid("empty selector is invalid");
    }
    pods(spec, selector.value);
}

fn pods(spec: &Check<'_>, selector: &Value) {
    for key in ["replicas", "minReadySeconds", "revisionHistoryLimit"] {
        spec.get(key).at_least(0);
    }
    let template = spec.get("template");
    matches_selector(&template, selector);
    pod_spec::validate_template(
        &template,
        &["Always"],
        spec.value["volumeClaimTemplates"].items(),
    );
    template
        .get("spec.activeDeadlineSeconds")
        .forbidden("activeDeadlineSeconds is not supported here");
}

pub(super) fn matches_selector(template: &Check<'_>, selector: &Value) {
    let labels = template.get("metadata.labels");
    if selector.is_null() || !selects(selector, labels.value) {
        labels.invalid("`selector` does not match template `labels`");
    }
}

fn is_zero(amount: &Value) -> bool {
    *amount == 0 || *amount == "0%"
}

fn rolling_update(rolling: &Check<'_>) {
    let (surge, unavailable) = (rolling.get("maxSurge"), rolling.get("maxUnavailable"));
    surge.count_or_percentage();
    unavailable.count_or_share();
    if is_zero(surge.value) && is_zero(unavailable.value) {
        unavailable.invalid("may not be 0 when `maxSurge` is 0");
    }
}

fn replica_counts(status: &Check<'_>) {
    for key in [
        "observedGeneration",
        "replicas",
        "updatedReplicas",
        "readyReplicas",
        "availableReplicas",
    ] {
        status.get(key).at_least(0);
    }
    let parts = [
        ("updatedReplicas", "replicas"),
        ("readyReplicas", "replicas"),
        ("currentReplicas", "replicas"),
        ("availableReplicas", "replicas"),
        ("availableReplicas", "readyReplicas"),
    ];
    for (part, whole) in parts {
        if status.value[part].int() > status.value[whole].int() {
            status
                .get(part)
                .invalid(format_args!("cannot be greater than status.{whole}"));
        }
    }
}
