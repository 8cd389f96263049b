//! The workers: take a key, run its hooks in isolation, and account for how that ended.

use std::{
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
    failure::{isolated, tell_hooks},
    leavers::Leavers,
    metrics::Metrics,
    options::RunOptions,
};
use crate::{
    cluster::as_run,
    controller::{
        context::{Context, ControllerHandles, Phase},
        hooks::{Action, Outcome},
        keys::{Ending, Finished, Report, Trigger},
        share::{Buckets, bucket_of},
        trigger::OwnKindHandler,
    },
    error::Result,
    notifier::Notifier,
    object::Object,
    pacer::TIME_SLICE,
    queue::Work,
};

const FENCE_RETRY: Duration = Duration::from_millis(100);

/// A [`ControllerRunner`] whose kind is erased, as the manager sees it.
pub(crate) trait AnyController: Send + Sync {
    fn name(&self) -> &str;

    /// Queues every key and begins to listen.
    fn start(self: Arc<Self>) -> ControllerTasks;

    /// Whether it works on a share of its keys.
    fn is_sharded(&self) -> bool;

    /// Queues the keys of buckets that have just been opened.
    fn take_over(&self, buckets: &Buckets);

    /// Frees what it remembers of other replicas' keys.
    fn forget_others(&self);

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
    on_take_over: Notifier,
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
            on_take_over: Notifier::default(),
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
        let mut _turn = None;
        if let Some(share) = keys.share() {
            _turn = share.turn(bucket_of(key));
            if _turn.is_none() {
                work.succeed();
                return Duration::ZERO;
            }
            // After a pause of the process, the manager has yet to notice that it must stop.
            while self.handles.cluster.fence.check().is_err() {
                tokio::time::sleep(FENCE_RETRY).await;
            }
        }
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
            let hooks = pin!(self.run_isolated(&cx, &mut object_is_gone));
            let hooks = as_run(begun.lineage, &mut has_written, hooks);
            hooks.instrument(span.clone()).await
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

    async fn run_isolated(&self, cx: &Context<K>, object_is_gone: &mut bool) -> Ending {
        let outcome = isolated(self.options.timeout, self.run_hooks(cx, object_is_gone)).await;
        let ending = ending_of(&outcome);
        match &outcome {
            Err(failure) => {
                Box::pin(tell_hooks(&self.options.on_failure, failure, ending, cx)).await
            }
            Ok(_) => ending,
        }
    }

    /// First `on_deleted` for each earlier object with this key, and then the reconcile.
    async fn run_hooks(&self, cx: &Context<K>, object_is_gone: &mut bool) -> Outcome {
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
        if let Some(object) = found? {
            cx.see(object.clone(), Phase::Reconcile);
            return (self.options.reconcile)(object, cx).await;
        }
        *object_is_gone = true;
        if let Some(delete_strays) = self.options.delete_strays {
            delete_strays(cx).await?;
        }
        match &self.options.leavers {
            Some(leavers) => leavers.clean_up(cx).await,
            None => Ok(Action::done()),
        }
    }

    /// Returns the outcome of the run if a deletion is not done with.
    async fn run_on_deleted(&self, cx: &Context<K>) -> Option<Outcome> {
        let on_deleted = self.options.on_deleted.as_ref()?;
        let ControllerHandles {
            keys, reconciled, ..
        } = &*self.handles;
        while let Some(last) = keys.next_deletion(cx.key()) {
            let last = reconciled.informer().store().codec().read(last);
            cx.see(last.clone(), Phase::OnDeleted);
            let outcome = on_deleted(last, cx).await;
            match ending_of(&outcome) {
                Ending::Done => {}
                // It is over for that object, and a new one with its key must still run.
                terminal @ Ending::Terminal(_) => self.account(cx.key(), &terminal),
                _ => return Some(outcome),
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

    /// At the start, and for each new share.
    async fn search_leavers(self: Arc<Self>, leavers: Arc<dyn Leavers<K>>) {
        loop {
            let next_share = self.on_take_over.next();
            leavers.clone().search(self.handles.clone()).await;
            next_share.await;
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
            kind.wake_absent_owners();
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
        if let Some(leavers) = &self.options.leavers {
            background.push(self.clone().search_leavers(leavers.clone()).boxed());
        }
        ControllerTasks {
            workers: workers.collect(),
            background,
        }
    }

    fn is_sharded(&self) -> bool {
        self.handles.keys.share().is_some()
    }

    fn take_over(&self, buckets: &Buckets) {
        let ControllerHandles {
            keys,
            kinds,
            reconciled,
            ..
        } = &*self.handles;
        keys.resume_deletions(buckets);
        for key in reconciled.informer().store().keys() {
            if buckets.contains(&bucket_of(&key)) {
                keys.start(key);
            }
        }
        for kind in kinds {
            kind.wake_absent_owners();
        }
        self.on_take_over.notify();
    }

    fn forget_others(&self) {
        self.handles.keys.forget_others();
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
