//! The `workqueue_*` metrics, as client-go and controller-runtime name them.

use std::hash::Hash;

use prometheus::{Gauge, Histogram, IntCounter, IntGaugeVec};
use tokio::time::Instant;

use super::{priority::Priority, state::State};
use crate::metrics::Group;

const BUCKETS: [f64; 12] = [
    1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1000.0,
];

pub(super) struct Metrics {
    depth: IntGaugeVec,
    adds: IntCounter,
    unfinished: Gauge,
    longest: Gauge,
    pub(super) retries: IntCounter,
    pub(super) waited: Histogram,
    pub(super) worked: Histogram,
    pub(super) group: Group,
}

impl Metrics {
    pub(super) fn new(name: &str) -> Self {
        let mut group = Group::new(&[("name", name), ("controller", name)]);
        Self {
            depth: group.gauge_vec(
                "workqueue_depth",
                "Keys that are ready and wait for a worker.",
                "priority",
            ),
            adds: group.counter("workqueue_adds_total", "Times that a key became ready."),
            unfinished: group.seconds(
                "workqueue_unfinished_work_seconds",
                "Summed age of the work in progress.",
            ),
            longest: group.seconds(
                "workqueue_longest_running_processor_seconds",
                "Age of the oldest work in progress.",
            ),
            retries: group.counter(
                "workqueue_retries_total",
                "Times that a key was queued again after a failure.",
            ),
            waited: group.histogram(
                "workqueue_queue_duration_seconds",
                "How long a ready key waited.",
                &BUCKETS,
            ),
            worked: group.histogram(
                "workqueue_work_duration_seconds",
                "How long a worker had a key.",
                &BUCKETS,
            ),
            group,
        }
    }

    /// Brings the gauges up to date. It runs at each scrape, under the queue's lock.
    pub(super) fn refresh<K: Clone + Eq + Hash>(&self, state: &mut State<K>, now: Instant) {
        // With every worker stuck nobody else looks at the timers, and that is when the depth
        // matters most.
        state.fire_timers(now);
        // The label values are controller-runtime's default and low priorities.
        for (label, priority) in [("0", Priority::High), ("-100", Priority::Low)] {
            let depth = state.depth(priority) as i64;
            self.depth.with_label_values(&[label]).set(depth);
        }
        self.adds.inc_by(std::mem::take(&mut state.adds));
        let ages = || state.taken_at().map(|since| (now - since).as_secs_f64());
        // `sum` would give -0.0 for no work.
        self.unfinished.set(ages().fold(0.0, |sum, age| sum + age));
        self.longest.set(ages().next().unwrap_or(0.0));
    }
}
