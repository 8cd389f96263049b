//! Builds the metrics of one queue, informer or controller, so that they register as one collector.

use std::{collections::HashMap, sync::Arc};

use prometheus::{
    Gauge, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry,
    core::{Collector, Desc},
    proto::MetricFamily,
};

use crate::{
    error::{Error, Result},
    object::digest,
};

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
        let collector = self.collector(Box::new(refresh));
        registry
            .register(Box::new(collector))
            .map_err(|error| match error {
                prometheus::Error::AlreadyReg => {
                    Error::config(format!("{what} exists twice; give each its own name"))
                }
                error => Error::config(format!("cannot register the metrics of {what}: {error}")),
            })
    }

    /// A registry tells collectors apart by the sum of weak hashes of their descriptions, which is
    /// often the same for names such as `pods#2` and `pods#4`. So each gets one more description,
    /// with a strong hash and no metric.
    fn collector(&self, refresh: Box<dyn Fn() + Send + Sync>) -> Registered {
        let members = self.members.iter().flat_map(|member| member.desc());
        let ids: Vec<_> = members.map(|description| description.id).collect();
        let label = HashMap::from([("id".to_owned(), digest(ids).to_string())]);
        let identity = Desc::new("trimtab_group".into(), "Unused.".into(), Vec::new(), label);
        Registered {
            members: self.members.clone(),
            identity: identity.expect(VALID),
            refresh,
        }
    }
}

struct Registered {
    members: Vec<Arc<dyn Collector>>,
    identity: Desc,
    refresh: Box<dyn Fn() + Send + Sync>,
}

impl Collector for Registered {
    fn desc(&self) -> Vec<&Desc> {
        self.members
            .iter()
            .flat_map(|member| member.desc())
            .chain([&self.identity])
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_with_similar_names_all_register_and_a_twin_does_not() {
        for size in 1..20 {
            let registry = Registry::new();
            let register = |number| {
                let mut group = Group::new(&[("informer", &format!("pods#{number}"))]);
                for member in 0..size {
                    group.counter(&format!("metric_{member}"), "help");
                }
                group.register(&registry, "it", || {})
            };
            for number in 0..30 {
                register(number).unwrap();
            }
            assert!(register(7).is_err());
        }
    }
}
