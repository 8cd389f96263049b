//! Jobs and CronJobs, whose pods run to completion.

use serde_json::Value;

use super::{
    pod_spec,
    strategy::{Propagation, Strategy},
};
use crate::fake::base::{Causes, Json, lookup};

const RESTART_POLICIES: &[&str] = &["OnFailure", "Never"];

pub(super) struct Job;

impl Strategy for Job {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        // With only `parallelism` set, a Job is a work queue, which has no number of completions.
        if spec["parallelism"].is_null() {
            spec.set_default("completions", 1);
        }
        spec.set_default("backoffLimit", 6);
        spec.set_default("completionMode", "NonIndexed");
        spec.set_default("parallelism", 1);
        spec.set_default("suspend", false);
        pod_spec::set_defaults(spec.at("template").at("spec"))
    }

    fn prepare_for_storage(&self, _old: Option<&Value>, value: &mut Value, _serial: u64) {
        if value["spec"]["manualSelector"] != true {
            select_own_pods(value);
        }
    }

    fn immutable_fields(&self) -> &'static [&'static str] {
        &[
            "spec.selector",
            "spec.template.spec.containers",
            "spec.completionMode",
        ]
    }

    fn validate_spec(&self, _old: Option<&Value>, new: &Value, causes: &mut Causes) {
        const PATH: &str = "spec.template";
        pod_spec::validate_template(PATH, lookup(new, PATH), RESTART_POLICIES, causes);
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
        .set_default("batch.kubernetes.io/controller-uid", uid.clone());
    let labels = spec.at("template").at("metadata").at("labels");
    for prefix in ["", "batch.kubernetes.io/"] {
        labels.set_default(&format!("{prefix}controller-uid"), uid.clone());
        labels.set_default(&format!("{prefix}job-name"), name.clone());
    }
}

pub(super) struct CronJob;

impl Strategy for CronJob {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        spec.set_default("concurrencyPolicy", "Allow");
        spec.set_default("failedJobsHistoryLimit", 1);
        spec.set_default("successfulJobsHistoryLimit", 3);
        spec.set_default("suspend", false);
        let job_spec = spec.at("jobTemplate").at("spec");
        pod_spec::set_defaults(job_spec.at("template").at("spec"))
    }

    fn max_name_length(&self) -> Option<usize> {
        // The names of its Jobs are 11 characters longer, and must fit in a label.
        Some(52)
    }

    fn validate_spec(&self, _old: Option<&Value>, new: &Value, causes: &mut Causes) {
        const PATH: &str = "spec.jobTemplate.spec.template";
        pod_spec::validate_template(PATH, lookup(new, PATH), RESTART_POLICIES, causes);
    }
}
