//! Filling a cache with custom resources.
//!
//! Each run is a new process that caches [databases](crate::databases) from the generated source,
//! measured as in `sync`. They come as JSON, because a server has no protobuf for a custom
//! resource. Every subject has a typed struct that declares all their fields.

use anyhow::Result;

use super::runner::Sample;
use crate::child::Child;
use crate::plan::Plan;
use crate::report::Metric;
use crate::role::Role;
use crate::source::Source;
use crate::subjects::Subject;

pub(crate) const PEAK: Metric = Metric::new("Custom resources: peak memory", "MiB", 1);
pub(crate) const CPU: Metric = Metric::new("Custom resources: CPU", "s", 2);
const TIME: Metric = Metric::new("Custom resources: time", "s", 2);

pub(super) async fn run(subject: &Subject, plan: &Plan) -> Result<Sample> {
    let count = plan.custom_resources;
    let source = Source::of_databases(count).await?;
    let (_, took) = Child::start(subject, Role::Custom, source.kubeconfig(), count).await?;
    Ok(vec![
        (PEAK, took.get("peak_rss_mib")?),
        (CPU, took.get("cpu_seconds")?),
        (TIME, took.get("seconds")?),
    ])
}
