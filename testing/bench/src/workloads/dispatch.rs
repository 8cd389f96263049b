//! Empty reconciles a second, on 16 workers, with whatever metrics the subject has switched on.
//!
//! A controller syncs small pods and reconciles each once, as a warm-up. In each round its
//! reconciles are held at a gate while every pod changes once. When all the changes are in its
//! cache and the process is idle, every key is queued and due. The subject then opens the gate and
//! times how long the queue takes to drain. So the figure covers taking a key, calling the
//! reconcile and finishing the key, and no download, decoding, queueing or timer.
//!
//! The Rust subjects hand the object to the reconcile. controller-runtime hands over only a key,
//! and is not made to read the object.

use anyhow::Result;

use super::runner::Sample;
use crate::child::Child;
use crate::plan::Plan;
use crate::pods::Shape;
use crate::report::Metric;
use crate::role::Role;
use crate::source::Source;
use crate::subjects::Subject;

pub(crate) const RATE: Metric = Metric::new("Dispatch: empty reconciles", "a second", 0);

pub(super) async fn run(subject: &Subject, plan: &Plan) -> Result<Sample> {
    let keys = plan.dispatch_keys;
    let source = Source::start(Shape::Small, keys).await?;
    let (mut child, _) = Child::start(subject, Role::Controller, source.kubeconfig(), keys).await?;
    child.await_reconciles(keys).await?;

    let mut seconds = 0.0;
    for _ in 0..plan.dispatch_rounds {
        child.ask("hold").await?;
        // The last key of the round is a new pod, whose arrival shows that the updates have arrived
        // too.
        for place in 1..keys {
            source.update(place);
        }
        child.await_pod(&source.create()).await?;
        child.settle().await?;
        seconds += child
            .ask(&format!("release {keys}"))
            .await?
            .get("seconds")?;
    }
    Ok(vec![(RATE, (plan.dispatch_rounds * keys) as f64 / seconds)])
}
