//! The body of every Rust subject's reconcile. Unless a workload asks for more, it only counts.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::pods::{SENT_ANNOTATION, wall_clock_nanos};

#[derive(Default)]
pub(crate) struct Probe {
    held: AtomicBool,
    released: Notify,
    count: AtomicU64,
    goal: AtomicU64,
    goal_reached: Notify,
    timing: AtomicBool,
    delays_ms: Mutex<Vec<f64>>,
}

impl Probe {
    /// A subject's reconcile awaits this, does nothing else, and asks for no requeue.
    pub(crate) async fn reconcile(&self, object: &impl ResourceExt) {
        if self.timing.load(SeqCst) {
            let now = wall_clock_nanos();
            if let Some(sent) = object
                .annotations()
                .get(SENT_ANNOTATION)
                .and_then(|sent| sent.parse().ok())
            {
                self.delays_ms
                    .lock()
                    .push(now.saturating_sub(sent) as f64 / 1e6);
            }
        }
        if self.held.load(SeqCst) {
            let released = self.released.notified();
            if self.held.load(SeqCst) {
                released.await;
            }
        }
        if self.count.fetch_add(1, SeqCst) + 1 == self.goal.load(SeqCst) {
            self.goal_reached.notify_one();
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    /// Makes reconciles wait for [`release`](Self::release).
    pub(crate) fn hold(&self) {
        self.held.store(true, SeqCst);
    }

    /// Lets reconciles run, and times the next `reconciles` of them.
    pub(crate) async fn release(&self, reconciles: u64) -> Duration {
        self.goal.store(self.count() + reconciles, SeqCst);
        let start = Instant::now();
        self.held.store(false, SeqCst);
        self.released.notify_waiters();
        self.goal_reached.notified().await;
        start.elapsed()
    }

    /// From now on, records how long ago each reconciled pod was sent.
    pub(crate) fn start_timing(&self) {
        self.timing.store(true, SeqCst);
    }

    pub(crate) fn take_delays_ms(&self) -> Vec<f64> {
        std::mem::take(&mut self.delays_ms.lock())
    }
}
