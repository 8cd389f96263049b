//! The state of each key of one controller, and the one way into its queue.

use std::{collections::VecDeque, hash::Hash, mem::take, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus::Registry;

use super::{
    children::ChildHistory,
    loop_guard::LoopGuard,
    report::{Ending, Report, Trigger},
    tracked_read::TrackedRead,
};
use crate::{
    error::{Result, Wait},
    object::{Object, Revision},
    queue::{Position, Priority, Work, WorkQueue},
    store::Value,
};

/// A smaller table of records is never shrunk.
const SMALL_TABLE: usize = 4096;

/// How long a key waits for the end of a deletion that it may hear nothing of.
const AWHILE: Duration = Duration::from_secs(5);

/// Owns a controller's work queue. Every key enters it through [`enqueue`](Self::enqueue).
///
/// A key has a record only while there is something to remember, and none once its object is gone.
/// The queue's lock and those of the tracked reads are taken while `records` is held.
pub(crate) struct KeyStates<K: Object> {
    queue: WorkQueue<K::Key>,
    records: Mutex<HashMap<K::Key, Record<K>>>,
}

struct Record<K> {
    /// Why it will run next, if it will.
    trigger: Option<Trigger>,
    is_running: bool,
    /// The object was deleted since the last run began, so what follows starts afresh.
    was_deleted: bool,
    /// Last states that `on_deleted` has not finished with.
    deletions: VecDeque<Value<K>>,
    history: History,
}

/// What is known of the earlier runs of one object. Its successor inherits none of it.
#[derive(Default)]
struct History {
    loop_guard: LoopGuard,
    children: ChildHistory,
    reads_of_success: Vec<TrackedRead>,
    /// Those of the last run that failed since. It may have stopped before it had read everything.
    reads_of_failure: Vec<TrackedRead>,
    report: Option<Box<Report>>,
}

/// When a key should run.
enum Schedule<Key: Clone + Eq + Hash> {
    Now(Priority),
    After(Duration),
    /// After the backoff of the run that has just failed.
    Retry(Work<Key>),
}

pub(crate) struct Begun {
    pub(crate) trigger: Trigger,
    /// The loop guard has delayed this run, and none before it.
    pub(crate) is_first_slowed: bool,
}

pub(crate) struct Finished {
    pub(crate) ending: Ending,
    pub(crate) object_is_gone: bool,
    pub(crate) reads: Vec<TrackedRead>,
    pub(crate) written: Vec<Revision>,
    pub(crate) report: Option<Box<Report>>,
}

/// A copy of all that is known of one key.
pub(crate) struct KeyStatus {
    pub(crate) position: Position,
    pub(crate) failures: u32,
    pub(crate) is_slowed: bool,
    pub(crate) last_run: Option<Report>,
    /// Descriptions of the first of its tracked reads.
    pub(crate) reads: Vec<String>,
    pub(crate) read_count: usize,
}

impl<K: Object> KeyStates<K> {
    pub(crate) fn new(queue: WorkQueue<K::Key>) -> Self {
        Self {
            queue,
            records: Mutex::default(),
        }
    }

    fn enqueue(&self, key: K::Key, schedule: Schedule<K::Key>) {
        match schedule {
            Schedule::Now(priority) => self.queue.add(key, priority),
            Schedule::After(delay) => self.queue.add_after(key, delay),
            Schedule::Retry(work) => {
                work.retry();
            }
        }
    }

    /// Queues a key of the first list. It gets no record, which keeps a large start small.
    pub(crate) fn start(&self, key: K::Key) {
        self.enqueue(key, Schedule::Now(Priority::Low));
    }

    /// `change` is the revision that caused this, if one did.
    pub(crate) fn wake(&self, key: K::Key, trigger: Trigger, change: Option<Revision>) {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        record.trigger = Some(trigger);
        if let Some(delay) = record.history.loop_guard.wake(change, record.is_running) {
            self.enqueue(key, Schedule::for_change(delay));
        }
    }

    pub(crate) fn resync(&self, key: K::Key) {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        record.trigger.get_or_insert(Trigger::Plain("resync"));
        self.enqueue(key, Schedule::Now(Priority::Low));
    }

    /// `last` is given if `on_deleted` wants it.
    pub(crate) fn deleted(&self, key: K::Key, last: Option<Value<K>>) {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        record.was_deleted = true;
        record.trigger = Some(Trigger::Plain("deleted"));
        record.deletions.extend(last);
        self.enqueue(key, Schedule::Now(Priority::High));
    }

    /// The key must be running, or be woken next, because only the end of a run removes a record.
    pub(crate) fn with_children<T>(
        &self,
        key: &K::Key,
        visit: impl FnOnce(&mut ChildHistory) -> T,
    ) -> T {
        let mut records = self.records.lock();
        visit(&mut records.entry(key.clone()).or_default().history.children)
    }

    /// Waits for a key. `None` after [`halt`](Self::halt).
    pub(crate) fn take(&self) -> impl Future<Output = Option<Work<K::Key>>> {
        self.queue.take()
    }

    pub(crate) fn halt(&self) {
        self.queue.halt();
    }

    pub(crate) fn begin(&self, key: &K::Key) -> Begun {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        if take(&mut record.was_deleted) {
            record.history = History::default();
            self.queue.forget_failures(key);
        }
        // This run has read nothing yet, so it also serves what came since the key was taken.
        self.queue.absorb(key);
        record.is_running = true;
        Begun {
            trigger: record.trigger.take().unwrap_or(Trigger::Plain("start")),
            is_first_slowed: record.history.loop_guard.begin(),
        }
    }

    pub(crate) fn next_deletion(&self, key: &K::Key) -> Option<Value<K>> {
        self.records.lock().get(key)?.deletions.front().cloned()
    }

    pub(crate) fn done_with_deletion(&self, key: &K::Key) {
        if let Some(record) = self.records.lock().get_mut(key) {
            record.deletions.pop_front();
        }
        self.queue.forget_failures(key);
    }

    /// Remembers what the run read and wrote, releases its key, and decides when that runs next.
    pub(crate) fn finish(&self, work: Work<K::Key>, run: Finished) {
        let key = work.key();
        match run.ending {
            Ending::Done | Ending::Terminal(_) | Ending::Waiting(Wait::ForChange, _) => {
                self.remember(key, run, None);
                work.succeed();
            }
            Ending::RequeueAfter(delay) => self.requeue(work, run, delay),
            Ending::Waiting(Wait::Awhile, _) => self.requeue(work, run, AWHILE),
            Ending::Conflict(_) | Ending::Error(_) | Ending::Panic | Ending::Timeout => {
                self.remember(key, run, Some(Trigger::Plain("retry")));
                self.enqueue(key.clone(), Schedule::Retry(work));
            }
        }
    }

    fn requeue(&self, work: Work<K::Key>, run: Finished, delay: Duration) {
        self.remember(work.key(), run, Some(Trigger::Plain("requeue")));
        self.enqueue(work.key().clone(), Schedule::After(delay));
        work.succeed();
    }

    /// `next` is the trigger of the run that this one asks for.
    fn remember(&self, key: &K::Key, run: Finished, next: Option<Trigger>) {
        let mut records = self.records.lock();
        let Some(record) = records.get_mut(key) else {
            return;
        };
        record.is_running = false;
        // A change during the run is the better explanation.
        record.trigger = record.trigger.take().or(next);

        let history = &mut record.history;
        if let Some(delay) = history.loop_guard.finish(run.written) {
            self.enqueue(key.clone(), Schedule::for_change(delay));
        }
        history.report = run.report;
        if run.ending.is_success() {
            history.reads_of_success = run.reads;
            history.reads_of_failure = Vec::new();
        } else {
            history.reads_of_failure = run.reads;
        }

        if record.trigger.is_none() && (run.object_is_gone || history.is_blank()) {
            records.remove(key);
            if records.capacity() > SMALL_TABLE && records.len() < records.capacity() / 8 {
                records.shrink_to_fit();
            }
        }
    }

    /// How many times in a row the key has been retried.
    pub(crate) fn failures(&self, key: &K::Key) -> u32 {
        self.queue.failures(key)
    }

    pub(crate) fn status(&self, key: &K::Key, most_reads: usize) -> KeyStatus {
        let records = self.records.lock();
        let blank = History::default();
        let history = records.get(key).map_or(&blank, |record| &record.history);
        KeyStatus {
            position: self.queue.position(key),
            failures: self.queue.failures(key),
            is_slowed: history.loop_guard.is_slowing(),
            last_run: history.report.as_deref().cloned(),
            reads: history
                .reads()
                .take(most_reads)
                .map(TrackedRead::describe)
                .collect(),
            read_count: history.reads().count(),
        }
    }

    /// The first keys whose last run failed, in order.
    pub(crate) fn failing(&self, most: usize) -> Vec<(K::Key, Report)> {
        let records = self.records.lock();
        #[expect(clippy::disallowed_methods, reason = "it is sorted next")]
        let mut failing: Vec<_> = records
            .iter()
            .filter_map(|(key, record)| Some((key, record.history.report.as_deref()?)))
            .filter(|(_, report)| report.has_failed)
            .collect();
        failing.sort_unstable_by_key(|(key, _)| *key);
        let first = failing.into_iter().take(most);
        first
            .map(|(key, report)| (key.clone(), report.clone()))
            .collect()
    }

    /// How many keys are with workers.
    pub(crate) fn running(&self) -> usize {
        self.queue.taken()
    }

    /// How many entries are kept about single keys, here and in the queue.
    pub(crate) fn record_count(&self) -> usize {
        let records = self.records.lock().len();
        records + self.queue.tracked()
    }

    pub(crate) fn register_metrics(&self, registry: &Registry) -> Result<()> {
        self.queue.register_metrics(registry)
    }
}

impl<Key: Clone + Eq + Hash> Schedule<Key> {
    /// A change goes ahead of other work, unless the loop guard delays it.
    fn for_change(delay: Duration) -> Self {
        if delay.is_zero() {
            Self::Now(Priority::High)
        } else {
            Self::After(delay)
        }
    }
}

impl History {
    fn reads(&self) -> impl Iterator<Item = &TrackedRead> {
        self.reads_of_success.iter().chain(&self.reads_of_failure)
    }

    fn is_blank(&self) -> bool {
        self.loop_guard.is_blank()
            && self.children.is_blank()
            && self.report.is_none()
            && self.reads().next().is_none()
    }
}

impl<K> Default for Record<K> {
    fn default() -> Self {
        Self {
            trigger: None,
            is_running: false,
            was_deleted: false,
            deletions: VecDeque::new(),
            history: History::default(),
        }
    }
}
