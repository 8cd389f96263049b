//! The TrainingJob resource. Clusters store it, so a field can be added but never renamed or
//! removed.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{EnvVar, Volume, VolumeMount},
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{Condition, Time},
    },
    jiff::Timestamp,
};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, transform::RecursiveTransform};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A gang of workers that train one model together.
#[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "training.example.com",
    version = "v1",
    kind = "TrainingJob",
    doc = "A gang of GPU workers that is placed, restarted and stopped as a whole.",
    shortname = "tj",
    namespaced,
    status = "TrainingJobStatus",
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Workers", "type": "integer", "jsonPath": ".spec.workers"}"#,
    printcolumn = r#"{"name": "GPUs", "type": "integer", "jsonPath": ".status.gpus"}"#,
    printcolumn = r#"{"name": "Restarts", "type": "integer", "jsonPath": ".status.restarts"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = RecursiveTransform(bound_int32))]
pub struct TrainingJobSpec {
    /// The workers' container image.
    #[schemars(length(min = 1))]
    pub image: String,
    /// GPUs for each worker.
    #[schemars(range(min = 1, max = 64))]
    pub gpus: i32,
    /// How many workers run, each in its own pod.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1, max = 1024))]
    pub workers: i32,
    /// Replaces the image's entry point.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// The workers' environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    /// Labels that a node must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// The volumes of each worker's pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Volume>,
    /// Where the workers mount them. A mount at /dev/shm replaces the one in memory that they get
    /// otherwise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volume_mounts: Vec<VolumeMount>,
    /// What each worker needs besides its GPUs, such as cpu and memory.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub resources: Resources,
    /// How many times the whole job restarts before it fails.
    #[serde(default = "number::<3>")]
    #[schemars(range(min = 0))]
    pub backoff_limit: i32,
    /// Removes the workers and frees their GPUs until it is cleared.
    #[serde(default)]
    pub suspend: bool,
}

/// The requests and limits of a container.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Resources {
    /// What the scheduler reserves.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,
    /// The most that it may use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
}

impl Resources {
    fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }
}

/// The server does not enforce `format: int32`, and a job that does not decode gets no condition.
fn bound_int32(schema: &mut Schema) {
    if schema.get("format") == Some(&json!("int32")) {
        let keywords = schema.ensure_object();
        keywords.entry("minimum").or_insert(json!(i32::MIN));
        keywords.entry("maximum").or_insert(json!(i32::MAX));
    }
}

fn number<const N: i32>() -> i32 {
    N
}

impl TrainingJobSpec {
    /// A spec with the defaults.
    pub fn new(image: &str, workers: i32, gpus: i32) -> Self {
        Self {
            image: image.to_owned(),
            gpus,
            workers,
            command: Vec::new(),
            env: Vec::new(),
            node_selector: BTreeMap::new(),
            volumes: Vec::new(),
            volume_mounts: Vec::new(),
            resources: Resources::default(),
            backoff_limit: 3,
            suspend: false,
        }
    }

    /// The schema enforces this, but a job can be older than the schema.
    pub(crate) fn is_in_range(&self) -> bool {
        (1..=64).contains(&self.gpus) && (1..=1024).contains(&self.workers)
    }

    /// A hash (FNV-1a) of the fields that shape the workers. Clusters store it, so it must never
    /// change: that would replace the pods of every running job.
    pub(crate) fn fingerprint(&self) -> String {
        let mut fields = json!([
            self.image,
            self.gpus,
            self.workers,
            self.command,
            self.env,
            self.node_selector
        ]);
        // Jobs are stored whose hash was made without these, so they count only if one is set.
        if !(self.volumes.is_empty() && self.volume_mounts.is_empty() && self.resources.is_empty())
        {
            fields = json!([fields, self.volumes, self.volume_mounts, self.resources]);
        }
        fields.sort_all_objects();
        let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        format!(
            "{:016x}",
            fields.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, step)
        )
    }
}

/// What the controller has decided and seen.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TrainingJobStatus {
    /// Where the job is in its life.
    #[serde(default)]
    pub phase: Phase,
    /// The GPUs of its unfinished pods.
    #[serde(default)]
    pub gpus: i64,
    /// How many times it has restarted after a failure.
    #[serde(default)]
    pub restarts: i32,
    /// How many times it has been placed, for whatever reason.
    #[serde(default)]
    pub attempts: i64,
    /// The generation that this status is about.
    pub observed_generation: Option<i64>,
    /// Scheduled, Ready, Complete and Failed.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The GPUs that are promised to it. It is stored before any of its pods is created.
    pub placement: Option<Placement>,
}

/// Where the workers of the current attempt run.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// The node of each rank.
    pub nodes: Vec<String>,
    /// The GPUs of each worker.
    pub gpus: i32,
    /// A hash of the spec that was placed.
    pub fingerprint: String,
    /// When that was.
    pub placed_at: Time,
    /// Whether every pod has been created. From then on a missing pod is a failure.
    #[serde(default)]
    pub launched: bool,
    /// The ranks that have succeeded, and so hold no GPUs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub succeeded: Vec<i32>,
}

impl Placement {
    /// The rank and node of each worker that has not succeeded.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = (i32, &String)> {
        (0..)
            .zip(&self.nodes)
            .filter(|(rank, _)| !self.succeeded.contains(rank))
    }
}

// The variants have no doc comments, because those would turn the schema's `enum` into a `oneOf`.
/// Pending, Starting, Running, Suspended, Succeeded or Failed. The last two are final.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[expect(missing_docs, reason = "see above")]
pub enum Phase {
    #[default]
    Pending,
    Starting,
    Running,
    Suspended,
    Succeeded,
    Failed,
}

impl Phase {
    /// Whether nothing can change it any more.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

impl TrainingJob {
    /// Its phase, which is `Pending` until it has a status.
    pub fn phase(&self) -> Phase {
        self.status
            .as_ref()
            .map_or(Phase::Pending, |status| status.phase)
    }

    /// When it last lost its GPUs, if `reason` is why its current spec has none.
    pub(crate) fn unscheduled_since(&self, reason: &str) -> Option<Timestamp> {
        let scheduled = self
            .status
            .as_ref()?
            .conditions
            .iter()
            .find(|condition| condition.type_ == "Scheduled")?;
        let applies =
            scheduled.reason == reason && scheduled.observed_generation == self.metadata.generation;
        applies.then_some(scheduled.last_transition_time.0)
    }

    /// The GPUs that are promised to it.
    pub fn placement(&self) -> Option<&Placement> {
        self.status.as_ref()?.placement.as_ref()
    }
}
