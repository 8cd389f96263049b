//! The workers: take a key, run its hooks in isolation, and decide when it runs next.

use std::{
    cell::RefCell,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    Action, Context, Grant, Running,
    dispatcher::{Dispatcher, Finished, Trigger},
    events::EventCounts,
    explain::Report,
    hooks::Hook,
    metrics::Metrics,
    wiring::{AnyWiring, Primary},
};
use crate::{
    clock::Clock,
    cluster::{InformerFactory, OWN_WRITES, is_stale_write, redact},
    error::{Error, ErrorKind, Failure, Result, chain},
    informer::Informer,
    object::Object,
    queue::Work,
};

/// Conflicts are normal, but not this many in a row.
const QUIET_CONFLICTS: u32 = 10;

pub(super) struct Engine<K: Object> {
    pub(super) name: String,
    pub(super) workers: usize,
    pub(super) timeout: Duration,
    pub(super) resync: Duration,
    pub(super) reconcile: Hook<K>,
    pub(super) on_deleted: Option<Hook<K>>,
    pub(super) streams: Mutex<Vec<BoxStream<'static, K::Key>>>,
    pub(super) grants: Vec<Grant>,
    pub(super) informer: Informer<K>,
    pub(super) primary: Arc<Primary<K>>,
    pub(super) wirings: Vec<Arc<dyn AnyWiring<K>>>,
    pub(super) dispatcher: Arc<Dispatcher<K>>,
    pub(super) factory: InformerFactory,
    pub(super) clock: Clock,
    pub(super) events: EventCounts,
    pub(super) metrics: Metrics,
    pub(super) explain: bool,
    pub(super) started: AtomicBool,
}

/// How one run ended. A failure holds its text.
pub(super) enum Ending {
    Done,
    Again(Duration),
    Conflict(String),
    Error(String),
    Terminal(String),
    Panic,
    Timeout,
}

impl Ending {
    fn of(outcome: Result<Action, Failure>) -> Self {
        let failure = match outcome {
            Ok(action) => return action.again_after.map_or(Self::Done, Self::Again),
            Err(failure) => failure,
        };
        let (error, text) = (&*failure.error, redact::describe(&*failure.error));
        let ours = chain(error)
            .filter_map(|link| link.downcast_ref::<Error>())
            .any(|error| error.kind() == ErrorKind::Conflict);
        if failure.is_terminal() {
            Self::Terminal(text)
        } else if ours || redact::find_status(error).is_some_and(is_stale_write) {
            Self::Conflict(text)
        } else {
            Self::Error(text)
        }
    }
}

impl<K: Object> Engine<K> {
    pub(super) fn register_metrics(self: &Arc<Self>, registry: &Registry) -> Result<()> {
        let engine = Arc::downgrade(self);
        self.metrics
            .group
            .register(registry, "a controller of this name", move || {
                let Some(engine) = engine.upgrade() else {
                    return;
                };
                let reads: usize = engine
                    .wirings
                    .iter()
                    .map(|wiring| wiring.tracked_reads())
                    .sum();
                engine
                    .metrics
                    .active
                    .set(engine.dispatcher.queue.taken() as i64);
                let records = engine.dispatcher.records.lock().len();
                engine
                    .metrics
                    .tracked_keys
                    .set((reads + records + engine.dispatcher.queue.tracked()) as i64);
            })?;
        self.dispatcher.queue.register_metrics(registry)
    }

    async fn work(self: Arc<Self>) {
        while let Some(work) = self.dispatcher.queue.take().await {
            self.process(work).await;
        }
    }

    async fn process(self: &Arc<Self>, work: Work<K::Key>) {
        let (key, started) = (work.key(), work.taken_at());
        let begun = self.dispatcher.begin(key);
        let span = tracing::info_span!("reconcile", controller = self.name, %key, trigger = %begun.trigger);
        if begun.slowed {
            self.metrics.slowed.inc();
            tracing::warn!(parent: &span, "this key keeps waking itself by its own writes, and is slowed down");
        }

        let cx = Context::new(self.clone(), key.clone());
        let mut object_is_gone = false;
        let hooks = AssertUnwindSafe(self.run_hooks(&cx, &mut object_is_gone)).catch_unwind();
        let ending = match tokio::time::timeout(self.timeout, hooks)
            .instrument(span.clone())
            .await
        {
            Ok(ending) => ending.unwrap_or(Ending::Panic),
            Err(_) => Ending::Timeout,
        };
        self.metrics
            .time
            .observe((Instant::now() - started).as_secs_f64());
        span.in_scope(|| self.account(&ending));
        if let Ending::Conflict(error) = &ending
            && self.dispatcher.queue.failures(key) >= QUIET_CONFLICTS
        {
            tracing::warn!(parent: &span, error, "this key keeps losing to newer writes, perhaps its own through a plain `Api`");
        }

        let (succeeded, next) = match ending {
            Ending::Done => (true, None),
            Ending::Again(_) => (true, Some("requeue")),
            Ending::Terminal(_) => (false, None),
            _ => (false, Some("retry")),
        };
        let report = self
            .explain
            .then(|| Box::new(Report::new(begun.trigger, &ending, self.clock.now())));
        let written = OWN_WRITES.with(RefCell::take);
        self.dispatcher.finish(
            key,
            Finished {
                succeeded,
                object_is_gone,
                reads: cx.into_reads(),
                written,
                next,
                report,
            },
        );
        match ending {
            Ending::Done | Ending::Terminal(_) => work.succeed(),
            Ending::Again(delay) => {
                self.dispatcher.queue.add_after(key.clone(), delay);
                work.succeed();
            }
            _ => drop(work.retry()),
        }
    }

    async fn run_hooks(&self, cx: &Context<K>, object_is_gone: &mut bool) -> Ending {
        while let Some(hook) = &self.on_deleted
            && let Some(last) = self.dispatcher.next_deleted(cx.key())
        {
            let last = self.informer.store().codec().decode(&last);
            cx.see(last.clone(), false);
            match Ending::of(hook(last, cx).await) {
                Ending::Done => {}
                // It is over for that object, and a new one with its key must still run.
                terminal @ Ending::Terminal(_) => self.account(&terminal),
                unfinished => return unfinished,
            }
            self.dispatcher.done_with_deleted(cx.key());
        }
        match self
            .informer
            .get_fresh(cx.key(), &self.metrics.write_wait)
            .await
        {
            Ok(Some(object)) => {
                cx.see(object.clone(), true);
                Ending::of((self.reconcile)(object, cx).await)
            }
            Ok(None) => {
                *object_is_gone = true;
                Ending::Done
            }
            Err(error) => Ending::of(Err(error.into())),
        }
    }

    fn account(&self, ending: &Ending) {
        let metrics = &self.metrics;
        match ending {
            Ending::Done => return metrics.success.inc(),
            Ending::Again(_) => return metrics.requeue_after.inc(),
            Ending::Conflict(error) => {
                tracing::debug!(error, "a newer write came first; retrying");
                metrics.conflicts.inc();
                return metrics.requeue.inc();
            }
            Ending::Error(error) => tracing::error!(error, "the reconcile failed; retrying"),
            Ending::Terminal(error) => {
                tracing::error!(error, "the reconcile failed; waiting for a change");
                metrics.terminal_errors.inc();
            }
            Ending::Panic => {
                tracing::error!("the reconcile panicked; retrying");
                metrics.panics.inc();
            }
            Ending::Timeout => {
                tracing::error!(timeout = ?self.timeout, "the reconcile timed out; retrying");
                metrics.timeouts.inc();
            }
        }
        metrics.error.inc();
        metrics.errors.inc();
    }

    async fn resync(self: Arc<Self>) {
        loop {
            tokio::time::sleep(self.clock.jitter(self.resync)).await;
            for key in self.informer.store().keys() {
                self.dispatcher.resync(key);
                tokio::task::coop::consume_budget().await;
            }
        }
    }

    async fn forward(self: Arc<Self>, mut keys: BoxStream<'static, K::Key>) {
        while let Some(key) = keys.next().await {
            if self.informer.store().contains(&key) {
                self.dispatcher.wake(key, Trigger::Plain("external"), None);
            }
            tokio::task::coop::consume_budget().await;
        }
    }
}

impl<K: Object> Running for Engine<K> {
    fn name(&self) -> &str {
        &self.name
    }

    fn start(self: Arc<Self>) -> [Vec<BoxFuture<'static, ()>>; 2] {
        self.started.store(true, SeqCst);
        self.wirings.iter().cloned().for_each(AnyWiring::attach);
        self.primary.attach(&self.informer);
        let workers = (0..self.workers).map(|_| {
            OWN_WRITES
                .scope(RefCell::default(), self.clone().work())
                .boxed()
        });
        let streams = std::mem::take(&mut *self.streams.lock());
        let feeders = streams
            .into_iter()
            .map(|keys| self.clone().forward(keys).boxed());
        let resync = (!self.resync.is_zero()).then(|| self.clone().resync().boxed());
        [workers.collect(), feeders.chain(resync).collect()]
    }

    fn halt(&self) {
        self.dispatcher.queue.halt();
    }

    fn explain(&self, key: &str) -> serde_json::Value {
        self.explanation(key)
    }

    fn failing(&self) -> Vec<String> {
        self.failing_keys()
    }
}
