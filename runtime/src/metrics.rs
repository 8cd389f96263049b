//! Builds the metrics of one queue, informer or controller, so that they register as one collector.

use std::{collections::HashMap, sync::Arc};

use prometheus::{
    Gauge, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry,
    core::{Collector, Desc},
    proto::MetricFamily,
};

use crate::error::{Error, Result};

const VALID: &str = "metric names and buckets are valid constants";

/// Metrics that share their constant labels.
#[derive(Clone)]
pub(crate) struct Group {
    labels: HashMap<String, String>,
    members: Vec<Arc<dyn Collector>>,
}

impl Group {
    pub(crate) fn new(labels: &[(&str, &str)]) -> Self {
        Self {
            labels: labels
                .iter()
                .map(|&(k, v)| (k.to_owned(), v.to_owned()))
                .collect(),
            members: Vec::new(),
        }
    }

    fn opts(&self, name: &str, help: &str) -> Opts {
        Opts::new(name, help).const_labels(self.labels.clone())
    }

    fn add<C: Collector + Clone + 'static>(&mut self, metric: prometheus::Result<C>) -> C {
        let metric = metric.expect(VALID);
        self.members.push(Arc::new(metric.clone()));
        metric
    }

    pub(crate) fn counter(&mut self, name: &str, help: &str) -> IntCounter {
        self.add(IntCounter::with_opts(self.opts(name, help)))
    }

    pub(crate) fn counter_vec(&mut self, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.add(IntCounterVec::new(self.opts(name, help), labels))
    }

    /// One counter for each of `values`. They all exist from the start, so that `rate` sees their
    /// first step.
    pub(crate) fn counters<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: [&str; N],
    ) -> [IntCounter; N] {
        let family = self.counter_vec(name, help, &[label]);
        values.map(|value| family.with_label_values(&[value]))
    }

    pub(crate) fn gauge(&mut self, name: &str, help: &str) -> IntGauge {
        self.add(IntGauge::with_opts(self.opts(name, help)))
    }

    pub(crate) fn gauge_vec(&mut self, name: &str, help: &str, label: &str) -> IntGaugeVec {
        self.add(IntGaugeVec::new(self.opts(name, help), &[label]))
    }

    pub(crate) fn seconds(&mut self, name: &str, help: &str) -> Gauge {
        self.add(Gauge::with_opts(self.opts(name, help)))
    }

    pub(crate) fn histogram(&mut self, name: &str, help: &str, buckets: &[f64]) -> Histogram {
        self.add(Histogram::with_opts(
            HistogramOpts::from(self.opts(name, help)).buckets(buckets.to_vec()),
        ))
    }

    /// Registers the group. `refresh` runs before each scrape, which keeps gauges off the hot path.
    pub(crate) fn register(
        &self,
        registry: &Registry,
        what: &str,
        refresh: impl Fn() + Send + Sync + 'static,
    ) -> Result<()> {
        let collector = Registered {
            members: self.members.clone(),
            refresh: Box::new(refresh),
        };
        registry
            .register(Box::new(collector))
            .map_err(|error| match error {
                prometheus::Error::AlreadyReg => {
                    Error::config(format!("{what} exists twice; give each its own name"))
                }
                error => Error::config(format!("cannot register the metrics of {what}: {error}")),
            })
    }

    pub(crate) fn unregister(&self, registry: &Registry) {
        // A collector is known by the descriptions of its members.
        let same = Registered {
            members: self.members.clone(),
            refresh: Box::new(|| {}),
        };
        // It fails only if the group is not registered, which is what is wanted.
        let _ = registry.unregister(Box::new(same));
    }
}

struct Registered {
    members: Vec<Arc<dyn Collector>>,
    refresh: Box<dyn Fn() + Send + Sync>,
}

impl Collector for Registered {
    fn desc(&self) -> Vec<&Desc> {
        self.members
            .iter()
            .flat_map(|member| member.desc())
            .collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        (self.refresh)();
        self.members
            .iter()
            .flat_map(|member| member.collect())
            .collect()
    }
}
