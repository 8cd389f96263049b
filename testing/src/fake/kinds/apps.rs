//! The workloads of the `apps` group, which keep the pods that a selector matches running.

use serde_json::{Value, json};

use super::{pod_spec, strategy::Strategy};
use crate::fake::base::{Causes, Json, expression_holds};

pub(super) struct Deployment;

impl Strategy for Deployment {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        spec.set_default("progressDeadlineSeconds", 600);
        spec.set_default("replicas", 1);
        spec.set_default("revisionHistoryLimit", 10);
        let strategy = spec.at("strategy");
        strategy.set_default("type", "RollingUpdate");
        if strategy["type"] == "RollingUpdate" {
            let rolling = strategy.at("rollingUpdate");
            rolling.set_default("maxSurge", "25%");
            rolling.set_default("maxUnavailable", "25%");
        }
        pod_spec::set_defaults(spec.at("template").at("spec"))
    }

    fn annotations_raise_generation(&self) -> bool {
        true
    }

    fn immutable_fields(&self) -> &'static [&'static str] {
        &["spec.selector"]
    }

    fn validate_spec(&self, _old: Option<&Value>, new: &Value, causes: &mut Causes) {
        validate_workload(&new["spec"], causes);
    }
}

pub(super) struct StatefulSet;

impl Strategy for StatefulSet {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        spec.set_default("podManagementPolicy", "OrderedReady");
        spec.set_default("replicas", 1);
        spec.set_default("revisionHistoryLimit", 10);
        let rolling = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}});
        spec.set_default("updateStrategy", rolling);
        pod_spec::set_defaults(spec.at("template").at("spec"))
    }

    fn immutable_fields(&self) -> &'static [&'static str] {
        &[
            "spec.selector",
            "spec.serviceName",
            "spec.volumeClaimTemplates",
            "spec.podManagementPolicy",
        ]
    }

    fn validate_spec(&self, _old: Option<&Value>, new: &Value, causes: &mut Causes) {
        validate_workload(&new["spec"], causes);
    }
}

pub(super) struct DaemonSet;

impl Strategy for DaemonSet {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        spec.set_default("revisionHistoryLimit", 10);
        let rolling = json!({
            "type": "RollingUpdate",
            "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1},
        });
        spec.set_default("updateStrategy", rolling);
        pod_spec::set_defaults(spec.at("template").at("spec"))
    }

    fn immutable_fields(&self) -> &'static [&'static str] {
        &["spec.selector"]
    }

    fn validate_spec(&self, _old: Option<&Value>, new: &Value, causes: &mut Causes) {
        validate_workload(&new["spec"], causes);
    }
}

pub(super) struct ReplicaSet;

impl Strategy for ReplicaSet {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        spec.set_default("replicas", 1);
        pod_spec::set_defaults(spec.at("template").at("spec"))
    }

    fn immutable_fields(&self) -> &'static [&'static str] {
        &["spec.selector"]
    }

    fn validate_spec(&self, _old: Option<&Value>, new: &Value, causes: &mut Causes) {
        validate_workload(&new["spec"], causes);
    }
}

fn validate_workload(spec: &Value, causes: &mut Causes) {
    validate_selector(spec, causes);
    if spec["replicas"].as_i64().is_some_and(i64::is_negative) {
        let why = "must be greater than or equal to 0";
        causes.invalid("spec.replicas", &spec["replicas"], why);
    }
    pod_spec::validate_template("spec.template", &spec["template"], &["Always"], causes);
}

fn validate_selector(spec: &Value, causes: &mut Causes) {
    let wanted = &spec["selector"]["matchLabels"];
    let expressions = spec["selector"]["matchExpressions"].items();
    if wanted.is_null() && expressions.is_empty() {
        causes.required("spec.selector");
        return;
    }
    let labels = &spec["template"]["metadata"]["labels"];
    let holds = |expression: &Value| {
        expression_holds(expression, labels[expression["key"].text()].as_str())
    };
    let has_labels = wanted.members().all(|(key, value)| labels[key] == *value);
    if !has_labels || !expressions.iter().all(holds) {
        let why = "`selector` does not match template `labels`";
        causes.invalid("spec.template.metadata.labels", labels, why);
    }
}
