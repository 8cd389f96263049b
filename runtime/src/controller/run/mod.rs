//! A controller that runs.

mod ending;
mod explain;
mod failure;
mod finalizer;
mod leavers;
mod metrics;
mod options;
mod runner;

pub(crate) use self::runner::AnyController;
pub(super) use self::{
    failure::{clearing_condition, set_condition_hook},
    finalizer::{CleanupFinalizer, Finalizers},
    metrics::Metrics,
    options::RunOptions,
    runner::ControllerRunner,
};
