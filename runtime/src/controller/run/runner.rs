//! The workers: take a key, run its hooks in isolation, and account for how that ended.

use std::{
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::Semaphore,
    task::{coop::consume_budget, yield_now},
    time::Instant,
};
use tracing::Instrument;

use super::{
    ending::{ending_of, log_ending, warn_of_loop},
    explain,
    metrics::Metrics,
};
use crate::{
    cluster::as_run,
    controller::{
        context::{Context, ControllerHandles, Phase},
        hooks::Hook,
        keys::{Ending, Finished, Report, Trigger},
        trigger::OwnKindHandler,
    },
    error::Result,
    object::Object,
    pacer::TIME_SLICE,
    queue::Work,
};

/// A [`ControllerRunner`] whose kind is erased, as the manager sees it.
pub(crate) trait AnyController: Send + Sync {
    fn name(&self) -> &str;

    /// Queues every key and begins to listen.
    fn start(self: Arc<Self>) -> ControllerTasks;

    /// Hands out no more keys.
    fn halt(&self);

    fn explain(&self, key: &str) -> serde_json::Value;

    /// A line for each of the first keys whose last run failed.
    fn failing(&self) -> Vec<String>;
}

/// What the manager must spawn for a controller.
pub(crate) struct ControllerTasks {
    /// These end after [`AnyController::halt`].
    pub(crate) workers: Vec<BoxFuture<'static, ()>>,
    /// These must be cancelled.
    pub(crate) background: Vec<BoxFuture<'static, ()>>,
}

/// What a user has chosen about how keys are run.
pub(crate) struct RunOptions<K: Object> {
    pub(crate) workers: usize,
    pub(crate) timeout: Duration,
    pub(crate) resync: Option<Duration>,
    pub(crate) reconcile: Hook<K>,
    pub(crate) on_deleted: Option<Hook<K>>,
}

/// Runs one controller. Nothing else sees its fields: a reconcile gets the [`ControllerHandles`].
///
/// Between `KeyStates::begin` and `finish` a key is with one worker, which holds no lock while a
/// hook runs.
pub(crate) struct ControllerRunner<K: Object> {
    handles: Arc<ControllerHandles<K>>,
    options: RunOptions<K>,
    /// The informer holds only a weak reference to it.
    own_kind: Arc<OwnKindHandler<K>>,
    /// Those of `Controller::trigger`, until the start.
    key_streams: Mutex<Vec<BoxStream<'static, K::Key>>>,
    metrics: Metrics,
    keeps_reports: bool,
    has_started: AtomicBool,
    /// Those that have not ended.
    workers_left: AtomicUsize,
}

impl<K: Object> ControllerRunner<K> {
    /// Also registers its metrics. `keeps_reports` is for `/explain`.
    pub(crate) fn new(
        handles: ControllerHandles<K>,
        options: RunOptions<K>,
        own_kind: OwnKindHandler<K>,
        key_streams: Vec<BoxStream<'static, K::Key>>,
        metrics: Metrics,
        keeps_reports: bool,
    ) -> Result<Arc<Self>> {
        let runner = Arc::new(Self {
            handles: Arc::new(handles),
            workers_left: AtomicUsize::new(options.workers),
            options,
            own_kind: Arc::new(own_kind),
            key_streams: Mutex::new(key_streams),
            metrics,
            keeps_reports,
            has_started: AtomicBool::new(false),
        });
        let weak = Arc::downgrade(&runner);
        let refresh = move || {
            if let Some(runner) = weak.upgrade() {
                runner.refresh_gauges();
            }
        };
        let registry = &runner.handles.cluster.metrics;
        runner
            .metrics
            .group
            .register(registry, "a controller of this name", refresh)?;
        runner.handles.keys.register_metrics(registry)?;
        Ok(runner)
    }

    fn refresh_gauges(&self) {
        let ControllerHandles { keys, kinds, .. } = &*self.handles;
        let reads: usize = kinds.iter().map(|kind| kind.tracked_reads()).sum();
        self.metrics.slowed_now.set(keys.slowed() as i64);
        self.metrics.active.set(keys.running() as i64);
        self.metrics
            .key_records
            .set((reads + keys.record_count()) as i64);
    }

    /// A reconcile that computes and never waits holds its thread, so the worker yields after it.
    /// Only one worker for each of the `threads` comes back at a time, or a lease renewal would wait
    /// for a run of every worker at each of its steps.
    async fn work(self: Arc<Self>, threads: Arc<Semaphore>) {
        let mut busy = Duration::ZERO;
        while let Some(work) = self.handles.keys.take().await {
            busy += self.process(work).await;
            if busy >= TIME_SLICE {
                busy = Duration::ZERO;
                let _turn = threads.acquire().await;
                yield_now().await;
            }
        }
        if self.workers_left.fetch_sub(1, SeqCst) == 1 {
            self.handles.events.flush().await;
        }
    }

    /// Returns how long the run took.
    async fn process(&self, work: Work<K::Key>) -> Duration {
        let keys = &self.handles.keys;
        let key = work.key();
        let begun = keys.begin(key);
        let controller = &self.handles.name;
        let span = tracing::info_span!("reconcile", controller, %key, trigger = %begun.trigger);
        if let Some(how) = &begun.new_loop {
            self.metrics.slowed.inc();
            span.in_scope(|| warn_of_loop(how));
        }

        let cx = Context::new(self.handles.clone(), key.clone(), begun.lineage);
        let mut object_is_gone = false;
        let mut has_written = false;
        let ending = {
            let hooks = AssertUnwindSafe(self.run_hooks(&cx, &mut object_is_gone)).catch_unwind();
            let hooks = pin!(tokio::time::timeout(self.options.timeout, hooks));
            let hooks = as_run(begun.lineage, &mut has_written, hooks);
            match hooks.instrument(span.clone()).await {
                Ok(Ok(ending)) => ending,
                Ok(Err(_)) => Ending::Panic,
                Err(_) => Ending::Timeout,
            }
        };
        let took = Instant::now() - work.taken_at();
        self.metrics.time.observe(took.as_secs_f64());
        span.in_scope(|| self.account(key, &ending));

        let report = self
            .keeps_reports
            .then(|| Box::new(Report::new(begun.trigger, &ending, cx.now())));
        let finished = Finished {
            ending,
            object_is_gone,
            may_have_written: has_written || cx.may_write(),
            reads: cx.into_reads(),
            report,
        };
        keys.finish(work, finished);
        took
    }

    /// First `on_deleted` for each earlier object with this key, and then the reconcile.
    async fn run_hooks(&self, cx: &Context<K>, object_is_gone: &mut bool) -> Ending {
        let ControllerHandles {
            keys,
            reconciled,
            write_wait,
            ..
        } = &*self.handles;
        let found = loop {
            if let Some(unfinished) = self.run_on_deleted(cx).await {
                return unfinished;
            }
            let found = reconciled.get(cx.key(), write_wait).await;
            if self.options.on_deleted.is_none() {
                break found;
            }
            // The store may have moved on to a successor before this key has heard of the deletion.
            reconciled.informer().listeners_told().await;
            if keys.next_deletion(cx.key()).is_none() {
                break found;
            }
        };
        match found {
            Ok(Some(object)) => {
                cx.see(object.clone(), Phase::Reconcile);
                ending_of((self.options.reconcile)(object, cx).await)
            }
            Ok(None) => {
                *object_is_gone = true;
                Ending::Done
            }
            Err(error) => ending_of(Err(error.into())),
        }
    }

    /// Returns the ending of the run if a deletion is not done with.
    async fn run_on_deleted(&self, cx: &Context<K>) -> Option<Ending> {
        let on_deleted = self.options.on_deleted.as_ref()?;
        let ControllerHandles {
            keys, reconciled, ..
        } = &*self.handles;
        while let Some(last) = keys.next_deletion(cx.key()) {
            let last = reconciled.informer().store().codec().read(last);
            cx.see(last.clone(), Phase::OnDeleted);
            match ending_of(on_deleted(last, cx).await) {
                Ending::Done => {}
                // It is over for that object, and a new one with its key must still run.
                terminal @ Ending::Terminal(_) => self.account(cx.key(), &terminal),
                unfinished => return Some(unfinished),
            }
            keys.done_with_deletion(cx.key());
        }
        None
    }

    /// Logs and counts an ending.
    fn account(&self, key: &K::Key, ending: &Ending) {
        self.metrics.count(ending);
        log_ending(ending, self.options.timeout, || {
            self.handles.keys.failures(key)
        });
    }

    async fn resync(self: Arc<Self>, period: Duration) {
        let ControllerHandles {
            keys,
            reconciled,
            clock,
            ..
        } = &*self.handles;
        loop {
            tokio::time::sleep(clock.jitter(period)).await;
            for key in reconciled.informer().store().keys() {
                keys.resync(key);
                consume_budget().await;
            }
        }
    }

    async fn forward(self: Arc<Self>, mut stream: BoxStream<'static, K::Key>) {
        let ControllerHandles {
            keys, reconciled, ..
        } = &*self.handles;
        while let Some(key) = stream.next().await {
            if reconciled.informer().store().contains(&key) {
                keys.wake(key, Trigger::Plain("external"), None);
            }
            consume_budget().await;
        }
    }
}

impl<K: Object> AnyController for ControllerRunner<K> {
    fn name(&self) -> &str {
        &self.handles.name
    }

    fn start(self: Arc<Self>) -> ControllerTasks {
        self.has_started.store(true, SeqCst);
        for kind in &self.handles.kinds {
            kind.clone().attach();
        }
        self.own_kind.attach(self.handles.reconciled.informer());

        let threads = Arc::new(Semaphore::new(Handle::current().metrics().num_workers()));
        let workers = (0..self.options.workers).map(|_| self.clone().work(threads.clone()).boxed());
        let mut background: Vec<_> = self.handles.events.senders().collect();
        for stream in self.key_streams.lock().drain(..) {
            background.push(self.clone().forward(stream).boxed());
        }
        if let Some(period) = self.options.resync {
            background.push(self.clone().resync(period).boxed());
        }
        ControllerTasks {
            workers: workers.collect(),
            background,
        }
    }

    fn halt(&self) {
        self.handles.keys.halt();
    }

    fn explain(&self, key: &str) -> serde_json::Value {
        let ControllerHandles {
            keys, reconciled, ..
        } = &*self.handles;
        explain::explain(
            reconciled.informer(),
            keys,
            self.has_started.load(SeqCst),
            key,
        )
    }

    fn failing(&self) -> Vec<String> {
        explain::failing(&self.handles.name, &self.handles.keys)
    }
}
