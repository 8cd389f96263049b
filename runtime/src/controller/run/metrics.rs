//! The metrics of one controller, as controller-runtime names them, and Trimtab's own.

use prometheus::{Histogram, IntCounter, IntGauge};

use crate::{controller::keys::Ending, metrics::Group};

const BUCKETS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9,
    1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0,
    25.0, 30.0, 40.0, 50.0, 60.0,
];

pub(crate) struct Metrics {
    success: IntCounter,
    error: IntCounter,
    requeue: IntCounter,
    requeue_after: IntCounter,
    errors: IntCounter,
    terminal_errors: IntCounter,
    panics: IntCounter,
    timeouts: IntCounter,
    pub(super) active: IntGauge,
    pub(super) time: Histogram,
    conflicts: IntCounter,
    pub(super) slowed: IntCounter,
    pub(super) slowed_now: IntGauge,
    pub(super) key_records: IntGauge,
    pub(crate) write_wait: Histogram,
    pub(crate) applies_sent: IntCounter,
    pub(crate) applies_skipped: IntCounter,
    pub(super) group: Group,
}

impl Metrics {
    pub(crate) fn new(name: &str, workers: usize) -> Self {
        let mut group = Group::new(&[("controller", name)]);
        let results = ["success", "error", "requeue", "requeue_after"];
        let [success, error, requeue, requeue_after] = group.counters(
            "controller_runtime_reconcile_total",
            "Reconciles that ended.",
            "result",
            results,
        );
        let [applies_sent, applies_skipped] = group.counters(
            "trimtab_controller_applies_total",
            "Applies, which are skipped if they would change nothing.",
            "result",
            ["sent", "skipped"],
        );
        group
            .gauge("controller_runtime_max_concurrent_reconciles", "Workers.")
            .set(workers as i64);
        Self {
            success,
            error,
            requeue,
            requeue_after,
            errors: group.counter(
                "controller_runtime_reconcile_errors_total",
                "Reconciles that failed in any way.",
            ),
            terminal_errors: group.counter(
                "controller_runtime_terminal_reconcile_errors_total",
                "Terminal failures.",
            ),
            panics: group.counter(
                "controller_runtime_reconcile_panics_total",
                "Reconciles that panicked.",
            ),
            timeouts: group.counter(
                "controller_runtime_reconcile_timeouts_total",
                "Reconciles that timed out.",
            ),
            active: group.gauge(
                "controller_runtime_active_workers",
                "Workers that are reconciling.",
            ),
            time: group.histogram(
                "controller_runtime_reconcile_time_seconds",
                "How long a reconcile took.",
                &BUCKETS,
            ),
            conflicts: group.counter(
                "trimtab_controller_conflicts_total",
                "Reconciles that lost to a newer write.",
            ),
            slowed: group.counter(
                "trimtab_controller_slowed_keys_total",
                "Keys slowed for waking themselves or each other.",
            ),
            slowed_now: group.gauge(
                "trimtab_controller_looping_keys",
                "Keys that the loop guard is delaying.",
            ),
            key_records: group.gauge(
                "trimtab_controller_key_records",
                "Records that are kept about single keys.",
            ),
            write_wait: group.histogram(
                "trimtab_controller_write_wait_seconds",
                "How long a read waited for the cache to show this process's writes.",
                &[0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 30.0],
            ),
            applies_sent,
            applies_skipped,
            group,
        }
    }

    pub(super) fn count(&self, ending: &Ending) {
        match ending {
            Ending::Done => self.success.inc(),
            Ending::RequeueAfter(_) => self.requeue_after.inc(),
            Ending::Waiting(..) => self.requeue.inc(),
            Ending::Conflict(_) => {
                self.conflicts.inc();
                self.requeue.inc();
            }
            Ending::Error(..) | Ending::Postponed(..) => self.count_error(),
            Ending::Terminal(_) => {
                self.terminal_errors.inc();
                self.count_error();
            }
            Ending::Panic => {
                self.panics.inc();
                self.count_error();
            }
            Ending::Timeout => {
                self.timeouts.inc();
                self.count_error();
            }
        }
    }

    fn count_error(&self) {
        self.error.inc();
        self.errors.inc();
    }
}
