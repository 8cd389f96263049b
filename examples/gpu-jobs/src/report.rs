//! A job's status while one reconcile changes it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use trimtab::{Context, Error};

use crate::{Phase, TrainingJob, TrainingJobSpec, TrainingJobStatus, placement::Shortfall, pods};

pub(crate) const INSUFFICIENT_GPUS: &str = "InsufficientGPUs";
pub(crate) const PODS_REFUSED: &str = "PodsRefused";
pub(crate) const PODS_STUCK: &str = "OldPodsStuck";

pub(crate) struct Report<'a> {
    cx: &'a Context<TrainingJob>,
    pub(crate) status: TrainingJobStatus,
    /// The phase that needs no Event any more.
    announced: Option<Phase>,
    message: String,
}

impl<'a> Report<'a> {
    pub(crate) fn new(cx: &'a Context<TrainingJob>, job: &TrainingJob) -> Self {
        let status = TrainingJobStatus {
            observed_generation: job.metadata.generation,
            ..job.status.clone().unwrap_or_default()
        };
        Self {
            cx,
            status,
            announced: job.status.as_ref().map(|status| status.phase),
            message: String::new(),
        }
    }

    pub(crate) fn enter(&mut self, phase: Phase, reason: &str, message: &str) {
        let condition = |kind, status| self.cx.condition(kind, status, reason, message);
        let scheduled = match &self.status.placement {
            Some(_) => self
                .cx
                .condition("Scheduled", true, "Placed", "Every worker has its GPUs"),
            None => condition("Scheduled", false),
        };
        self.status.conditions = vec![
            scheduled,
            condition("Ready", phase == Phase::Running),
            condition("Complete", phase == Phase::Succeeded),
            condition("Failed", phase == Phase::Failed),
        ];
        self.status.phase = phase;
        self.message = message.to_owned();
    }

    /// The message is in the past tense, because it is not kept current for every job.
    pub(crate) fn wait_for_gpus(&mut self, spec: &TrainingJobSpec, shortfall: &Shortfall) {
        let Shortfall {
            nodes,
            free_gpus,
            room_for_workers,
        } = shortfall;
        let message = format!(
            "Needs {} x {} GPUs. When this was written, {nodes} usable nodes had {free_gpus} free \
             for it, which is room for {room_for_workers} workers",
            spec.workers, spec.gpus
        );
        self.enter(Phase::Pending, INSUFFICIENT_GPUS, &message);
    }

    /// Stores the status, and records an Event if that changes the phase.
    pub(crate) async fn save(&mut self, pods: &[Arc<Pod>]) -> Result<(), Error> {
        self.store(pods).await?;
        self.announce().await;
        Ok(())
    }

    pub(crate) async fn store(&mut self, pods: &[Arc<Pod>]) -> Result<(), Error> {
        self.status.gpus = pods
            .iter()
            .filter(|pod| !pods::is_finished(pod))
            .map(|pod| pods::gpus(pod))
            .sum();
        self.cx.set_status(&self.status).await
    }

    /// Records an Event if the phase has changed.
    pub(crate) async fn announce(&mut self) {
        match self.status.phase {
            phase if self.announced.replace(phase) == Some(phase) => {}
            Phase::Failed => self.cx.warning("Failed", &self.message).await,
            phase => self.cx.event(&format!("{phase:?}"), &self.message).await,
        }
    }
}
