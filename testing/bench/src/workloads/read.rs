//! The cost of reading pods from the store: for the first time, again and again, and all at once.
//!
//! An idle cache of reference pods is read on one thread, every key in a fixed shuffled order. The
//! first pass is timed apart. After five more as a warm-up, the passes are timed for a quarter of a
//! second. A read includes letting go of the result. The keys are built beforehand.
//!
//! Listing all the pods is timed in the same way, in a new process so that the reads by key do not
//! warm it up.
//!
//! controller-runtime is read through its cache's `Get` and `List`, which copy each pod deeply
//! unless it is tuned.

use anyhow::Result;

use super::runner::Sample;
use crate::child::Child;
use crate::figures::Figures;
use crate::plan::Plan;
use crate::pods::{Pods, Shape};
use crate::report::Metric;
use crate::role::Role;
use crate::source::Source;
use crate::subjects::Subject;

const FIRST: Metric = Metric::new("Read by key: first time", "µs", 3);
pub(crate) const REPEATED: Metric = Metric::new("Read by key: repeated", "µs", 3);
pub(crate) const LIST: Metric = Metric::new("List all: repeated", "ms", 3);

/// The untimed passes after the first. Few, because some subjects decode or copy at each read.
const WARM_UP: u32 = 5;

pub(super) async fn run(subject: &Subject, plan: &Plan) -> Result<Sample> {
    let mut pods = Pods::new(Shape::Reference);
    let mut keys: Vec<_> = (0..plan.base_pods).map(|number| pods.key(number)).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut keys);

    let source = Source::start(Shape::Reference, plan.base_pods).await?;
    let by_key = ask_new(
        subject,
        &source,
        plan,
        &format!("read {WARM_UP} {}", keys.join(" ")),
    )
    .await?;
    let list = ask_new(subject, &source, plan, &format!("list {WARM_UP}")).await?;
    Ok(vec![
        (FIRST, by_key.get("first_nanos")? / 1e3),
        (REPEATED, by_key.get("nanos")? / 1e3),
        (LIST, list.get("nanos")? / 1e6),
    ])
}

/// Gives the command to a cache that nobody has read.
async fn ask_new(
    subject: &Subject,
    source: &Source,
    plan: &Plan,
    command: &str,
) -> Result<Figures> {
    let (mut child, _) =
        Child::start(subject, Role::Cache, source.kubeconfig(), plan.base_pods).await?;
    child.settle().await?;
    child.ask(command).await
}
