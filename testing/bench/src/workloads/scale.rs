//! How the cost of a sync grows with the number of pods.
//!
//! Each size is a new process that caches reference pods from the generated source, measured as in
//! `sync`. The figures include the fixed cost of a process, which lowers the ratios when the
//! smaller size is very small.
//!
//! For the tenfold, the source encodes its protobuf before the subject starts. A million pods would
//! need 5 GB for that, so they are encoded as they are sent, and the source can set the pace.

use anyhow::Result;

use super::runner::Sample;
use crate::child::Child;
use crate::plan::Plan;
use crate::pods::Shape;
use crate::report::Metric;
use crate::role::Role;
use crate::source::Source;
use crate::subjects::Subject;

const TIME: Metric = Metric::new("Tenfold: time", "s", 2);
const PEAK: Metric = Metric::new("Tenfold: peak memory", "MiB", 1);
pub(crate) const TIME_GROWTH: Metric = Metric::new("Tenfold: time over the base size's", "x", 2);
pub(crate) const PEAK_GROWTH: Metric = Metric::new("Tenfold: memory over the base size's", "x", 2);
const MILLION_TIME: Metric = Metric::new("Million: time", "s", 1);
pub(crate) const MILLION_PEAK: Metric = Metric::new("Million: peak memory", "GiB", 3);

pub(super) async fn tenfold(subject: &Subject, plan: &Plan) -> Result<Sample> {
    let sync = async |pods| {
        let source = Source::encoded_ahead(Shape::Reference, pods).await?;
        seconds_and_mib(subject, &source, pods).await
    };
    let (base_time, base_peak) = sync(plan.base_pods).await?;
    let (time, peak) = sync(10 * plan.base_pods).await?;
    Ok(vec![
        (TIME, time),
        (PEAK, peak),
        (TIME_GROWTH, time / base_time),
        (PEAK_GROWTH, peak / base_peak),
    ])
}

pub(super) async fn million(subject: &Subject, plan: &Plan) -> Result<Sample> {
    let source = Source::start(Shape::Reference, plan.million_pods).await?;
    let (time, peak) = seconds_and_mib(subject, &source, plan.million_pods).await?;
    Ok(vec![(MILLION_TIME, time), (MILLION_PEAK, peak / 1024.0)])
}

async fn seconds_and_mib(subject: &Subject, source: &Source, pods: u64) -> Result<(f64, f64)> {
    let (_, took) = Child::start(subject, Role::Cache, source.kubeconfig(), pods).await?;
    Ok((took.get("seconds")?, took.get("peak_rss_mib")?))
}
