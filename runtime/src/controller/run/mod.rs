//! A controller that runs.

mod ending;
mod explain;
mod finalizer;
mod metrics;
mod runner;

pub(crate) use self::runner::AnyController;
pub(super) use self::{
    finalizer::with_finalizer,
    metrics::Metrics,
    runner::{ControllerRunner, RunOptions},
};
