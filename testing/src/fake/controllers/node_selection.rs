//! Which nodes a pod may run on.

use serde_json::{Value, json};

use crate::fake::{
    base::{Json, expression_holds},
    storage::Object,
};

/// Whether a pod with this spec may run on the node, if there is room.
pub(super) fn is_eligible(node: &Object, spec: &Value) -> bool {
    let is_cordoned = node.value["spec"]["unschedulable"] == true;
    let tolerates_cordon = || {
        is_tolerated(
            &json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}),
            spec,
        )
    };
    (!is_cordoned || tolerates_cordon())
        && may_stay(node, spec)
        && taints_are_tolerated(node, spec, "NoSchedule")
}

/// Whether a pod of a DaemonSet that is on the node already may stay there.
pub(super) fn may_stay(node: &Object, spec: &Value) -> bool {
    has_selected_labels(node, spec)
        && meets_affinity(node, spec)
        && taints_are_tolerated(node, spec, "NoExecute")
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

fn taints_are_tolerated(node: &Object, spec: &Value, effect: &str) -> bool {
    let mut taints = node.value["spec"]["taints"].items().iter();
    taints.all(|taint| taint["effect"] != effect || is_tolerated(taint, spec))
}

fn is_tolerated(taint: &Value, spec: &Value) -> bool {
    let mut tolerations = spec["tolerations"].items().iter();
    tolerations.any(|toleration| tolerates(toleration, taint))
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
