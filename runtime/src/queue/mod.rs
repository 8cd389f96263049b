//! A work queue of keys, with delays, priorities and retries.
//!
//! - A key waits once, however often it is added, and is with one worker at a time.
//! - A key that is added while a worker has it is handed out again afterwards.
//! - A key has one due time, the earliest. Being ready counts as the earliest, so
//!   [`WorkQueue::add`] ends a delay.
//! - [`Priority::High`] goes first, and [`Priority::Low`] still gets one turn in ten.

mod metrics;
mod priority;
mod retry;
mod state;

use std::{fmt, hash::Hash, pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus::{Registry, local::LocalHistogram};
use tokio::{sync::Notify, time::Instant};

pub(crate) use self::state::Position;
use self::{
    metrics::Metrics,
    retry::{Failing, Limiter},
    state::State,
};
pub use self::{priority::Priority, retry::Retry};
use crate::{clock, error::Error, notifier::Notifier};

/// A shared queue of keys. Clones are handles to the same queue, and it runs no task of its own.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use trimtab::queue::{Priority, Retry, WorkQueue};
///
/// let queue = WorkQueue::new("example", Retry::default());
/// queue.add("a", Priority::High);
/// queue.add("a", Priority::High);
/// assert_eq!(queue.len(), 1);
///
/// let work = queue.take().await.unwrap();
/// work.retry(); // It failed, so it comes back after its backoff.
///
/// let work = queue.take().await.unwrap();
/// assert_eq!((*work.key(), queue.failures(&"a")), ("a", 1));
/// work.succeed();
/// # }
/// ```
pub struct WorkQueue<K>(Arc<Shared<K>>);

/// What the handles of one queue share: the [`State`], which decides, and the means to wait for it.
///
/// Invariant: while a key is ready or delayed and any worker waits, one waiting worker has been
/// woken or watches the earliest timer. A change wakes only one worker, and [`Relay`] passes that
/// duty on.
///
/// Locks: `inner` is the only one, and is never held across an `await`. Controllers call in with
/// their own locks held, so nothing under it calls back into them. The only foreign code that runs
/// under it is the key's `Hash`, `Eq` and `Clone`.
struct Shared<K> {
    name: String,
    retry: Retry,
    inner: Mutex<Inner<K>>,
    /// Wakes one worker, which wakes the next if it leaves work or a timer behind.
    workers: Notify,
    /// Raised when a worker releases a key and none is ready.
    released: Notifier,
    metrics: Metrics,
}

struct Inner<K> {
    state: State<K>,
    limiter: Limiter<K>,
    phase: Phase,
    /// Kept under the lock that is held anyway, and flushed at a scrape. Atomics would cost more
    /// than the queue.
    waited: LocalHistogram,
    worked: LocalHistogram,
}

impl<K: Clone + Eq + Hash> Inner<K> {
    /// A key has recovered, so the outage may be over: two more need not wait for the bucket.
    /// Returns whether the earliest timer is now a different one.
    fn hurry_retries(&mut self) -> bool {
        let mut is_earlier = false;
        let mut hurried = 0;
        while hurried < 2
            && let Some(waiting) = self.limiter.next_waiting()
        {
            if matches!(self.state.position(&waiting.key), Position::Delayed(_)) {
                is_earlier |= self.state.add_at(waiting.key, waiting.own_due);
                hurried += 1;
            }
        }
        is_earlier
    }
}

/// How far the queue has been closed. It only ever moves down this list.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Open,
    /// New keys are refused, and the ready ones are still handed out.
    Draining,
    /// No key is handed out.
    Halted,
}

impl<K: Clone + Eq + Hash> WorkQueue<K> {
    /// An empty queue. `name` labels its metrics.
    pub fn new(name: &str, retry: Retry) -> Self {
        let metrics = Metrics::new(name);
        let inner = Inner {
            state: State::new(),
            limiter: Limiter::new(&retry, Instant::now()),
            phase: Phase::Open,
            waited: metrics.waited.local(),
            worked: metrics.worked.local(),
        };
        Self(Arc::new(Shared {
            name: name.to_owned(),
            retry,
            inner: Mutex::new(inner),
            workers: Notify::new(),
            released: Notifier::default(),
            metrics,
        }))
    }

    /// Applies `change` if the queue is open, and wakes a worker if it returns true.
    fn change(&self, change: impl FnOnce(&mut State<K>) -> bool) {
        let mut inner = self.0.inner.lock();
        if inner.phase != Phase::Open {
            return;
        }
        let needs_worker = change(&mut inner.state);
        drop(inner);
        if needs_worker {
            self.0.workers.notify_one();
        }
    }

    /// Makes `key` ready.
    pub fn add(&self, key: K, priority: Priority) {
        let now = Instant::now();
        self.change(|state| state.add(key, priority, now));
    }

    /// Makes `key` ready after `delay`, unless it is due sooner.
    pub fn add_after(&self, key: K, delay: Duration) {
        let due = clock::after(Instant::now(), delay);
        self.change(|state| state.add_at(key, due));
    }

    /// Waits for a key. Gives `None` once the queue is shut down and empty. Dropping the future
    /// loses no key.
    pub async fn take(&self) -> Option<Work<K>> {
        // Workers that never wait must not starve the other tasks of their thread.
        tokio::task::coop::consume_budget().await;
        let mut relay = Relay {
            queue: &self.0,
            armed: false,
        };
        loop {
            let mut notified = pin!(self.0.workers.notified());
            let due = {
                let mut inner = self.0.inner.lock();
                let now = Instant::now();
                if inner.phase != Phase::Halted
                    && let Some(taken) = inner.state.take(now)
                {
                    let leaves_nothing =
                        inner.state.ready() == 0 && inner.state.next_due().is_none();
                    if leaves_nothing {
                        relay.armed = false;
                    }
                    inner
                        .waited
                        .observe((now - taken.ready_since).as_secs_f64());
                    drop(inner);
                    return Some(Work {
                        queue: self.clone(),
                        key: taken.key,
                        taken: now,
                        succeeded: false,
                    });
                }
                if inner.phase != Phase::Open {
                    return None;
                }
                // Under the lock, so that no wake-up is lost between this check and the wait.
                notified.as_mut().enable();
                inner.state.next_due()
            };
            relay.armed = true;
            match due {
                Some(due) => {
                    // Woken or timed out, the next step is to look again.
                    let _ = tokio::time::timeout_at(due, notified).await;
                }
                None => notified.await,
            }
        }
    }

    /// How many keys are ready.
    pub fn len(&self) -> usize {
        let mut inner = self.0.inner.lock();
        inner.state.fire_timers(Instant::now());
        inner.state.ready()
    }

    /// Whether no key is ready.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many times in a row `key` has been retried.
    pub fn failures(&self, key: &K) -> u32 {
        self.0.inner.lock().limiter.failures(key)
    }

    /// Refuses new keys and drops the delayed ones. Keys that are ready are still handed out.
    pub fn shut_down(&self) {
        self.close(Phase::Draining);
    }

    /// Waits until no key is ready or with a worker. After [`WorkQueue::shut_down`] that is final.
    pub async fn drained(&self) {
        let is_idle = || {
            let state = &self.0.inner.lock().state;
            state.ready() == 0 && state.taken_at().len() == 0
        };
        self.0.released.wait_until(is_idle).await;
    }

    /// Exports the `workqueue_*` metrics of this queue.
    pub fn register_metrics(&self, registry: &Registry) -> Result<(), Error>
    where
        K: Send + 'static,
    {
        let queue = Arc::downgrade(&self.0);
        let refresh = move || {
            // The registry may outlive the queue.
            let Some(queue) = queue.upgrade() else { return };
            let mut inner = queue.inner.lock();
            inner.waited.flush();
            inner.worked.flush();
            queue.metrics.refresh(&mut inner.state, Instant::now());
        };
        let what = format!("the queue {:?}", self.0.name);
        self.0.metrics.group.register(registry, &what, refresh)
    }

    /// Hands out no more keys, not even the ready ones.
    pub(crate) fn halt(&self) {
        self.close(Phase::Halted);
    }

    fn close(&self, phase: Phase) {
        let mut inner = self.0.inner.lock();
        if inner.phase < phase {
            inner.phase = phase;
        }
        // Keys that are due already count as ready, and are kept.
        inner.state.fire_timers(Instant::now());
        inner.state.cancel_timers();
        self.0.workers.notify_waiters();
    }

    /// Lets the worker that has `key` answer for every addition since it took the key.
    pub(crate) fn absorb(&self, key: &K) {
        self.0.inner.lock().state.absorb(key);
    }

    pub(crate) fn forget_failures(&self, key: &K) {
        self.0.inner.lock().limiter.forget(key);
    }

    pub(crate) fn position(&self, key: &K) -> Position {
        self.0.inner.lock().state.position(key)
    }

    /// How many keys are with workers.
    pub(crate) fn taken(&self) -> usize {
        self.0.inner.lock().state.taken_at().len()
    }

    /// How many entries the queue keeps for keys, to show that none leak.
    pub(crate) fn tracked(&self) -> usize {
        let inner = self.0.inner.lock();
        inner.state.tracked() + inner.limiter.tracked()
    }
}

impl<K> Clone for WorkQueue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> fmt::Debug for WorkQueue<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WorkQueue").field(&self.0.name).finish()
    }
}

/// A worker that stops waiting may be the only one that watched the earliest timer, so it wakes
/// another.
struct Relay<'a, K> {
    queue: &'a Shared<K>,
    /// Set once this worker has waited, and cleared if it leaves no key or timer behind.
    armed: bool,
}

impl<K> Drop for Relay<'_, K> {
    fn drop(&mut self) {
        if self.armed {
            self.queue.workers.notify_one();
        }
    }
}

/// A key that a worker has. Dropping this releases the key, also in a panic, and leaves its backoff
/// as it is.
#[derive(Debug)]
#[must_use = "dropping it releases the key"]
pub struct Work<K: Clone + Eq + Hash> {
    queue: WorkQueue<K>,
    key: K,
    taken: Instant,
    succeeded: bool,
}

impl<K: Clone + Eq + Hash> Work<K> {
    /// The key.
    pub fn key(&self) -> &K {
        &self.key
    }

    pub(crate) fn taken_at(&self) -> Instant {
        self.taken
    }

    /// Releases the key and resets its backoff.
    pub fn succeed(mut self) {
        self.succeeded = true;
    }

    /// Releases the key and queues it again after its backoff, which this returns.
    pub fn retry(self) -> Duration {
        self.retry_after(Duration::ZERO)
    }

    pub(crate) fn retry_after(self, at_least: Duration) -> Duration {
        let queue = &self.queue.0;
        let before = queue.inner.lock().limiter.forget(&self.key);
        let failing = Failing::again(before, &queue.retry);
        let mut inner = queue.inner.lock();
        let limiter = &mut inner.limiter;
        let delay = limiter.next_delay(&self.key, failing, at_least, Instant::now());
        drop(inner);
        queue.metrics.retries.inc();
        self.queue.add_after(self.key.clone(), delay);
        delay
    }
}

impl<K: Clone + Eq + Hash> Drop for Work<K> {
    fn drop(&mut self) {
        let queue = &self.queue.0;
        let now = Instant::now();
        let mut inner = queue.inner.lock();
        let mut needs_worker = inner.state.release(&self.key, now);
        if self.succeeded && inner.limiter.forget(&self.key).is_some() {
            needs_worker |= inner.hurry_retries();
        }
        if inner.phase != Phase::Open {
            // The release may have started a delay that was asked for before the shutdown.
            inner.state.cancel_timers();
        }
        let none_ready = inner.state.ready() == 0;
        inner.worked.observe((now - self.taken).as_secs_f64());
        drop(inner);
        if needs_worker {
            queue.workers.notify_one();
        }
        if none_ready {
            queue.released.notify();
        }
    }
}
