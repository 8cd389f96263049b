//! The cost of reading one pod from the store by key.
//!
//! An idle cache of reference pods is read on one thread, every key in a fixed shuffled order, over
//! and over for a quarter of a second. A read includes letting go of the result. The keys are built
//! beforehand. controller-runtime is read through its cache's `Get`, which copies the pod unless it
//! is tuned.

use anyhow::Result;

use super::runner::Sample;
use crate::child::Child;
use crate::plan::Plan;
use crate::pods::{Pods, Shape};
use crate::report::Metric;
use crate::role::Role;
use crate::source::Source;
use crate::subjects::Subject;

const COST: Metric = Metric::new("Read by key", "µs", 3);

pub(super) async fn run(subject: &Subject, plan: &Plan) -> Result<Sample> {
    let mut pods = Pods::new(Shape::Reference);
    let mut keys: Vec<_> = (0..plan.base_pods).map(|number| pods.key(number)).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut keys);

    let source = Source::start(Shape::Reference, plan.base_pods).await?;
    let (mut child, _) =
        Child::start(subject, Role::Cache, source.kubeconfig(), plan.base_pods).await?;
    child.settle().await?;
    let nanos = child
        .ask(&format!("read {}", keys.join(" ")))
        .await?
        .get("nanos")?;
    Ok(vec![(COST, nanos / 1e3)])
}
