//! Nodes, and the fields with which a pod chooses among them.

use serde_json::Value;

use super::{metadata, strategy::Strategy};
use crate::fake::base::{Check, names};

const EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(super) struct Node;

impl Strategy for Node {
    fn creates_with_status(&self) -> bool {
        true
    }

    fn validate(&self, new: &Check<'_>, _old: Option<&Value>) {
        for taint in new.get("spec.taints").items() {
            taint.get("key").required().matches(names::QUALIFIED);
            taint.get("value").matches(names::LABEL_VALUE);
            taint.get("effect").required().one_of(EFFECTS);
        }
    }
}

pub(super) fn validate(spec: &Check<'_>) {
    metadata::labels(&spec.get("nodeSelector"));
    spec.get("tolerations")
        .items()
        .for_each(|each| toleration(&each));
    if let Some(affinity) = spec.find("affinity.nodeAffinity") {
        node_affinity(&affinity);
    }
    for key in ["affinity.podAffinity", "affinity.podAntiAffinity"] {
        if let Some(affinity) = spec.find(key) {
            pod_affinity(&affinity);
        }
    }
    for constraint in spec.get("topologySpreadConstraints").items() {
        constraint.get("maxSkew").at_least(1);
        constraint.get("topologyKey").required();
        constraint
            .get("whenUnsatisfiable")
            .required()
            .one_of(&["DoNotSchedule", "ScheduleAnyway"]);
        metadata::label_selector(&constraint.get("labelSelector"));
    }
}

fn toleration(toleration: &Check<'_>) {
    let (operator, effect) = (toleration.get("operator"), toleration.get("effect"));
    toleration.get("key").matches(names::QUALIFIED);
    operator.one_of(&["Equal", "Exists"]);
    effect.one_of(EFFECTS);
    if operator.text() != "Exists" {
        toleration.get("value").matches(names::LABEL_VALUE);
        if !toleration.get("key").is_set() {
            operator.invalid("operator must be Exists when `key` is empty");
        }
    } else if toleration.get("value").is_set() {
        operator.invalid("value must be empty when `operator` is 'Exists'");
    }
    if toleration.get("tolerationSeconds").is_set() && effect.text() != "NoExecute" {
        effect.invalid("effect must be 'NoExecute' when `tolerationSeconds` is set");
    }
}

fn node_affinity(affinity: &Check<'_>) {
    let term = |term: &Check<'_>| {
        for expression in term.get("matchExpressions").items() {
            metadata::requirement(
                &expression,
                &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"],
            );
        }
    };
    if let Some(required) = affinity.find(REQUIRED) {
        required
            .get("nodeSelectorTerms")
            .required()
            .items()
            .for_each(|each| term(&each));
    }
    for preferred in affinity.get(PREFERRED).items() {
        preferred.get("weight").within(1..=100);
    }
}

fn pod_affinity(affinity: &Check<'_>) {
    let term = |term: &Check<'_>| {
        term.get("topologyKey").required().matches(names::QUALIFIED);
        metadata::label_selector(&term.get("labelSelector"));
    };
    affinity.get(REQUIRED).items().for_each(|each| term(&each));
    for preferred in affinity.get(PREFERRED).items() {
        preferred.get("weight").within(1..=100);
        term(&preferred.get("podAffinityTerm"));
    }
}
