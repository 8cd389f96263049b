//! The `process_*` metrics.

use prometheus::{
    Counter,
    core::{Collector, Desc},
    process_collector::ProcessCollector,
    proto::MetricFamily,
};

const CPU_SECONDS: &str = "process_cpu_seconds_total";

/// Those of `prometheus`, which rounds the CPU time down to whole seconds, with the fraction.
pub(super) struct ProcessMetrics(ProcessCollector);

impl ProcessMetrics {
    pub(super) fn new() -> Self {
        Self(ProcessCollector::for_self())
    }
}

impl Collector for ProcessMetrics {
    fn desc(&self) -> Vec<&Desc> {
        self.0.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let exact = |family: MetricFamily| match family.name() {
            CPU_SECONDS => cpu_seconds(family.help()),
            _ => Some(family),
        };
        self.0.collect().into_iter().filter_map(exact).collect()
    }
}

fn cpu_seconds(help: &str) -> Option<MetricFamily> {
    let stat = procfs::process::Process::myself().ok()?.stat().ok()?;
    let counter = Counter::new(CPU_SECONDS, help).ok()?;
    counter.inc_by((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64);
    counter.collect().pop()
}
