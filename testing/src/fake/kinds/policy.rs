//! The kinds that say how pods are disrupted, ranked and run.

use serde_json::Value;

use super::{metadata, strategy::Strategy};
use crate::fake::base::{Check, Json, names};

const HIGHEST_USER_PRIORITY: i64 = 1_000_000_000;

pub(super) struct DisruptionBudget;

impl Strategy for DisruptionBudget {
    fn validate(&self, budget: &Check<'_>, _old: Option<&Value>) {
        let (least, most) = (
            budget.get("spec.minAvailable"),
            budget.get("spec.maxUnavailable"),
        );
        if least.is_set() && most.is_set() {
            budget
                .get("spec")
                .invalid("minAvailable and maxUnavailable cannot be both set");
        }
        least.count_or_share();
        most.count_or_share();
        metadata::label_selector(&budget.get("spec.selector"));
        budget
            .get("spec.unhealthyPodEvictionPolicy")
            .one_of(&["AlwaysAllow", "IfHealthyBudget"]);
    }

    fn validate_status(&self, budget: &Check<'_>, _old: &Value) {
        let status = budget.get("status");
        metadata::conditions(&status.get("conditions"));
        for key in [
            "disruptionsAllowed",
            "currentHealthy",
            "desiredHealthy",
            "expectedPods",
        ] {
            status.get(key).at_least(0);
        }
    }
}

pub(super) fn priority_class(class: &Check<'_>) {
    let name = class.get("metadata.name");
    if matches!(
        name.text(),
        "system-node-critical" | "system-cluster-critical"
    ) {
        return;
    }
    if name.text().starts_with("system-") {
        name.forbidden(
            "priority class names with 'system-' prefix are reserved for system use only",
        );
    } else if class.value["value"].int() > HIGHEST_USER_PRIORITY {
        class.get("value").forbidden(format_args!(
            "maximum allowed value of a user defined priority is {HIGHEST_USER_PRIORITY}"
        ));
    }
    class
        .get("preemptionPolicy")
        .one_of(&["PreemptLowerPriority", "Never"]);
}

pub(super) fn runtime_class(class: &Check<'_>) {
    let handler = class.get("handler");
    handler.check_text(handler.text(), names::LABEL);
}
