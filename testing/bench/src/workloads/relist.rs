//! Peak memory during a relist in which nothing has changed.
//!
//! A cache syncs from the generated source and goes idle; its resident size then is the steady
//! state. The kernel's record of its peak is reset, and its watch is ended with a 410. Once it has
//! listed again, a new pod is created. When that is in the cache, so is the whole list, and the
//! peak is read.

use anyhow::Result;

use super::runner::Sample;
use crate::child::Child;
use crate::plan::Plan;
use crate::pods::Shape;
use crate::report::Metric;
use crate::role::Role;
use crate::source::Source;
use crate::subjects::Subject;

const STEADY: Metric = Metric::new("Relist: steady memory", "MiB", 1);
const PEAK: Metric = Metric::new("Relist: peak memory", "MiB", 1);
pub(crate) const GROWTH: Metric = Metric::new("Relist: peak over steady", "x", 2);

pub(super) async fn run(subject: &Subject, plan: &Plan) -> Result<Sample> {
    let source = Source::start(Shape::Reference, plan.pods).await?;
    let (mut child, _) = Child::start(subject, Role::Cache, source.kubeconfig(), plan.pods).await?;
    let steady = child.settle().await?.rss_mib;
    child.reset_peak()?;
    source.force_relist().await?;
    child.await_pod(&source.create()).await?;
    let peak = child.settle().await?.peak_rss_mib;
    Ok(vec![
        (STEADY, steady),
        (PEAK, peak),
        (GROWTH, peak / steady),
    ])
}
