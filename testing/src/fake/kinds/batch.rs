//! Jobs and CronJobs, whose pods run to completion.

use serde_json::{Value, json};

use super::{
    apps, metadata, pod_spec,
    strategy::{Propagation, Strategy},
};
use crate::fake::base::{Check, Json, Reason, is_true, selects};

const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

pub(super) struct Job;

impl Strategy for Job {
    fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value) {
        if old.is_none() && value["spec"]["manualSelector"] != true {
            select_own_pods(value);
        }
    }

    fn validate(&self, new: &Check<'_>, old: Option<&Value>) {
        let (spec, selector) = (new.get("spec"), new.get("spec.selector"));
        job_spec(&spec);
        metadata::label_selector(selector.required());
        apps::matches_selector(&spec.get("template"), selector.value);
        let Some(old) = old else {
            let own = json!({"matchLabels": {UID_LABEL: new.value["metadata"]["uid"]}});
            let labels = &spec.value["template"]["metadata"]["labels"];
            let is_generated = |(key, _): (&String, _)| {
                key.ends_with("controller-uid") || key.ends_with("job-name")
            };
            let is_own =
                selects(&own, labels) && selector.value["matchLabels"].members().all(is_generated);
            if spec.value["manualSelector"] != true && !is_own {
                selector.invalid("`selector` not auto-generated");
            }
            return;
        };
        if spec.value["completionMode"] != "Indexed" {
            spec.get("completions")
                .unchanged(&old["spec"]["completions"]);
        }
        // A Job that has never run can still be sent elsewhere.
        let is_movable = old["spec"]["suspend"] == true && old["status"]["startTime"].is_null();
        if fixed_part(&spec.value["template"], is_movable)
            != fixed_part(&old["spec"]["template"], is_movable)
        {
            spec.get("template")
                .refuse(Reason::Invalid, "field is immutable");
        }
    }

    fn validate_status(&self, new: &Check<'_>, old: &Value) {
        if new.value["status"] != old["status"] {
            job_status(
                &new.get("status"),
                &old["status"],
                new.value["spec"]["suspend"] == true,
            );
        }
    }

    fn default_propagation(&self) -> Option<Propagation> {
        // For compatibility, a Job leaves its pods behind unless the request says otherwise.
        Some(Propagation::Orphan)
    }
}

/// Gives a Job a selector, and its template the labels, that no other Job has.
fn select_own_pods(job: &mut Value) {
    let uid = job["metadata"]["uid"].clone();
    let name = job["metadata"]["name"].clone();
    let spec = job.at("spec");
    spec.at("selector")
        .at("matchLabels")
        .set_default(UID_LABEL, uid.clone());
    let labels = spec.at("template").at("metadata").at("labels");
    for prefix in ["", "batch.kubernetes.io/"] {
        labels.set_default(&format!("{prefix}controller-uid"), uid.clone());
        labels.set_default(&format!("{prefix}job-name"), name.clone());
    }
}

fn fixed_part(template: &Value, is_movable: bool) -> Value {
    let mut template = template.clone();
    if is_movable {
        template.unset("metadata");
        let spec = template.at("spec");
        for key in ["nodeSelector", "tolerations", "schedulingGates"] {
            spec.unset(key);
        }
        spec.at("affinity").set("nodeAffinity", Value::Null);
    }
    template
}

fn job_spec(spec: &Check<'_>) {
    for key in [
        "parallelism",
        "completions",
        "activeDeadlineSeconds",
        "backoffLimit",
        "ttlSecondsAfterFinished",
    ] {
        spec.get(key).at_least(0);
    }
    spec.get("completionMode")
        .one_of(&["NonIndexed", "Indexed"]);
    if spec.value["completionMode"] == "Indexed" {
        spec.get("completions").required();
    }
    let (template, policy) = (
        spec.get("template"),
        spec.get("template.spec.restartPolicy"),
    );
    pod_spec::validate_template(&template, pod_spec::RESTART_POLICIES, &[]);
    if policy.text() == "Always" {
        policy.refuse(Reason::Required, "valid values: \"OnFailure\", \"Never\"");
    } else if spec.get("podFailurePolicy").is_set() && policy.text() != "Never" {
        policy.invalid("only \"Never\" is supported when podFailurePolicy is specified");
    }
}

/// The order in which a Job must come to its end.
fn job_status(status: &Check<'_>, old: &Value, is_suspended: bool) {
    let has = |name| is_true(status.value, name);
    for key in ["active", "ready", "terminating"] {
        status.get(key).at_least(0);
    }
    let conditions = status.get("conditions");
    let refuse = |why: &str| conditions.refuse(Reason::Invalid, why);
    for (last, earlier) in [
        ("Complete", "SuccessCriteriaMet"),
        ("Failed", "FailureTarget"),
    ] {
        if has(last) && !has(earlier) {
            refuse(&format!(
                "cannot set {last}=True condition without the {earlier}=true condition"
            ));
        }
        for name in [last, earlier] {
            if is_true(old, name) && !has(name) {
                refuse(&format!(
                    "cannot disable the terminal {name}=True condition"
                ));
            }
        }
    }
    if (has("Complete") || has("SuccessCriteriaMet")) && (has("Failed") || has("FailureTarget")) {
        refuse("cannot both succeed and fail");
    }
    if has("Complete") || has("Failed") {
        if !is_suspended {
            status.get("startTime").required();
        }
        for key in ["active", "ready", "terminating"] {
            status.get(key).within(0..=0);
        }
    }
    let completion = status.get("completionTime");
    if has("Complete") {
        completion.required();
    } else if completion.is_set() {
        completion.invalid("cannot set completionTime when there is no Complete=True condition");
    }
    for key in ["succeeded", "failed"] {
        // An Indexed Job loses the successes of the indexes that it is scaled down by.
        if status.value[key].int() < old[key].int()
            && (key == "failed" || old["completedIndexes"].is_null())
        {
            status.get(key).invalid("cannot decrease the counter");
        }
    }
    if status.value["ready"].int() > status.value["active"].int() {
        status
            .get("ready")
            .invalid("cannot set more ready pods than active");
    }
    let is_resuming = is_true(old, "Suspended") && !has("Suspended");
    if !old["startTime"].is_null()
        && !is_suspended
        && !is_resuming
        && status.value["startTime"] != old["startTime"]
    {
        status.get("startTime").refuse(
            Reason::Required,
            "startTime cannot be removed for unsuspended job",
        );
    }
}

pub(super) struct CronJob;

impl Strategy for CronJob {
    fn validate(&self, new: &Check<'_>, old: Option<&Value>) {
        if old.is_none() {
            // The names of its Jobs are 11 characters longer, and must fit in a label.
            new.get("metadata.name").no_longer_than(52);
        }
        let (spec, schedule) = (new.get("spec"), new.get("spec.schedule"));
        if schedule.required().is_set() && !is_schedule(schedule.text()) {
            schedule.invalid(
                "expected 5 fields of cron, or a descriptor such as @daily, and no time zone",
            );
        }
        spec.get("concurrencyPolicy")
            .one_of(&["Allow", "Forbid", "Replace"]);
        for key in [
            "startingDeadlineSeconds",
            "successfulJobsHistoryLimit",
            "failedJobsHistoryLimit",
        ] {
            spec.get(key).at_least(0);
        }
        job_spec(&spec.get("jobTemplate.spec"));
        if let Some(selector) = spec.find("jobTemplate.spec.selector") {
            selector.invalid("`selector` will be auto-generated");
        }
    }
}

fn is_schedule(text: &str) -> bool {
    const RANGES: [(u8, u8); 5] = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 6)];
    if let Some(name) = text.strip_prefix('@') {
        let named = [
            "yearly", "annually", "monthly", "weekly", "daily", "midnight", "hourly",
        ];
        return named.contains(&name) || name.starts_with("every ");
    }
    let is_term = |term: &str, (least, most)| {
        let (range, step) = term.split_once('/').unwrap_or((term, "1"));
        let is_bound = |bound: &str| match bound.parse::<u8>() {
            Ok(number) => (least..=most).contains(&number),
            // Months and weekdays have names.
            Err(_) => most <= 12 && bound.len() == 3 && bound.chars().all(char::is_alphabetic),
        };
        matches!(step.parse::<u32>(), Ok(1..))
            && (matches!(range, "*" | "?") || range.split('-').all(is_bound))
    };
    let fields: Vec<_> = text.split_whitespace().collect();
    fields.len() == 5
        && fields
            .iter()
            .zip(RANGES)
            .all(|(field, range)| field.split(',').all(|term| is_term(term, range)))
}
