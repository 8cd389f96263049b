//! A controller that places GPU training jobs, all workers or none, and restarts them as a whole.

mod attempt;
mod capacity;
mod controller;
pub mod demo;
mod lookout;
mod manifests;
mod mistakes;
mod placement;
mod pods;
mod quantity;
mod queue;
mod report;
mod resource;
mod worker;

pub use crate::{
    controller::TrainingJobs,
    manifests::{crd, manifests},
    resource::{Phase, Placement, Resources, TrainingJob, TrainingJobSpec, TrainingJobStatus},
};

/// The name of the program, and of its Lease, Namespace and ServiceAccount.
pub const NAME: &str = "gpu-jobs";
