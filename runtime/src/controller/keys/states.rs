//! The state of each key of one controller, and the one way into its queue.

use std::{
    hash::Hash,
    mem::{replace, take},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus::Registry;

use super::{
    children::ChildHistory,
    record::{Cause, Deletion, History, Record},
    report::{Ending, Report, Trigger},
    tracked_read::TrackedRead,
};
use crate::{
    cluster::{Author, Authorship, Lineage},
    controller::{
        names::stable_bits,
        share::{Buckets, Share, bucket_of},
    },
    error::{Result, Wait},
    object::{Object, digest},
    queue::{Position, Priority, Work, WorkQueue},
    store::{Change, Value, View},
};

/// Further changes during one run count as news, which is the safe mistake.
const MOST_UNJUDGED: usize = 16_384;

/// A smaller table of records is never shrunk.
const SMALL_TABLE: usize = 4096;

/// How long a key waits for the end of a deletion that it may hear nothing of.
const AWHILE: Duration = Duration::from_secs(5);

/// Owns a controller's work queue. Every key enters it through [`enqueue`](Self::enqueue).
///
/// A key has a record only while there is something to remember, and none once its object is gone.
/// The locks of the queue, the authorship and the tracked reads are taken while `records` is held.
pub(crate) struct KeyStates<K: Object> {
    controller: String,
    queue: WorkQueue<K::Key>,
    records: Mutex<HashMap<K::Key, Record<K>>>,
    authorship: Arc<Authorship>,
    loop_limit: u32,
    /// How many records have `is_slowed`.
    slowed: AtomicUsize,
    /// Set if the controller is sharded. A key of another replica is not queued, and has a record
    /// only for its deletions.
    share: Option<Arc<Share>>,
}

/// When a key should run.
enum Schedule<Key: Clone + Eq + Hash> {
    Now(Priority),
    After(Duration),
    /// After the backoff of the run that has just failed, and no sooner than this.
    Retry(Work<Key>, Duration),
}

pub(crate) struct Begun {
    pub(crate) trigger: Trigger,
    pub(crate) lineage: Lineage,
    /// Set if the loop guard has delayed this run, and none before it.
    pub(crate) new_loop: Option<Loop>,
}

/// How a key keeps being woken.
pub(crate) enum Loop {
    Alone,
    /// By way of this other key, after the name of its controller.
    With(Arc<str>),
}

pub(crate) struct Finished {
    pub(crate) ending: Ending,
    pub(crate) object_is_gone: bool,
    pub(crate) reads: Vec<TrackedRead>,
    pub(crate) may_have_written: bool,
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
    pub(crate) fn new(
        controller: &str,
        queue: WorkQueue<K::Key>,
        authorship: Arc<Authorship>,
        loop_limit: u32,
        share: Option<Arc<Share>>,
    ) -> Self {
        Self {
            controller: controller.to_owned(),
            queue,
            records: Mutex::default(),
            authorship,
            loop_limit,
            slowed: AtomicUsize::new(0),
            share,
        }
    }

    pub(crate) fn share(&self) -> Option<&Share> {
        self.share.as_deref()
    }

    pub(crate) fn is_ours(&self, key: &K::Key) -> bool {
        self.share()
            .is_none_or(|share| share.is_open(bucket_of(key)))
    }

    fn enqueue(&self, key: K::Key, schedule: Schedule<K::Key>) {
        match schedule {
            Schedule::Now(priority) => self.queue.add(key, priority),
            Schedule::After(delay) => self.queue.add_after(key, delay),
            Schedule::Retry(work, at_least) => {
                work.retry_after(at_least);
            }
        }
    }

    /// Queues a key of the first list. It gets no record, which keeps a large start small.
    pub(crate) fn start(&self, key: K::Key) {
        if self.is_ours(&key) {
            self.enqueue(key, Schedule::Now(Priority::Low));
        }
    }

    /// What [`wake`](Self::wake) needs to know of a change. `None` if it is news to every key.
    pub(crate) fn cause_of<T: Object>(&self, change: &Change<T>) -> Option<Cause> {
        if change.is_from_list {
            return None;
        }
        let object = digest(&change.key);
        Some(Cause {
            object,
            revision: change.revision,
            origin: self.authorship.origin_of(object, change.revision),
        })
    }

    pub(crate) fn wake(&self, key: K::Key, trigger: Trigger, cause: Option<Cause>) {
        let mut records = self.records.lock();
        if !self.is_ours(&key) {
            return;
        }
        let record = records.entry(key.clone()).or_default();
        match cause {
            Some(cause) if record.is_running && record.unjudged.len() < MOST_UNJUDGED => {
                record.unjudged.push((trigger, cause));
            }
            _ if record.is_running => self.judge(key, record, trigger, None),
            _ => self.judge(key, record, trigger, cause),
        }
    }

    /// Queues the key for a change: at once, later, or not at all.
    fn judge(&self, key: K::Key, record: &mut Record<K>, trigger: Trigger, cause: Option<Cause>) {
        let guard = &mut record.history.loop_guard;
        let mut delay = Duration::ZERO;
        if let Some(cause) = cause
            && let Some(origin) = cause.origin
        {
            let me = Author::new(&self.controller, &key);
            if record.history.has_failed && origin.is_exact && origin.lineage.author() == me {
                // The run knew of this write when it failed.
                return;
            }
            if guard.wake(
                me,
                origin,
                cause.object,
                cause.revision.uid,
                &self.authorship,
            ) {
                delay = guard.delay(self.loop_limit);
            }
        } else {
            guard.wake_from_outside();
        }
        record.trigger = Some(trigger);
        if delay.is_zero() {
            return self.enqueue(key, Schedule::Now(Priority::High));
        }
        if !replace(&mut record.is_slowed, true) {
            self.slowed.fetch_add(1, SeqCst);
        }
        self.enqueue(key, Schedule::After(delay));
    }

    pub(crate) fn resync(&self, key: K::Key) {
        let mut records = self.records.lock();
        if !self.is_ours(&key) {
            return;
        }
        let record = records.entry(key.clone()).or_default();
        record.trigger.get_or_insert(Trigger::Plain("resync"));
        self.enqueue(key, Schedule::Now(Priority::Low));
    }

    /// `last` is given if `on_deleted` wants it.
    pub(crate) fn deleted(&self, key: K::Key, last: Option<(&Value<K>, &View<'_, K>)>) {
        let mut deletion = last.map(|(last, view)| Deletion {
            last: last.clone(),
            id: self
                .share()
                .and_then(|_| view.object().incarnation())
                .map(|uid| stable_bits(&self.controller, &format!("{key} {uid}"))),
        });
        let mut records = self.records.lock();
        let is_ours = self.is_ours(&key);
        if let Some(share) = self.share() {
            deletion = deletion.filter(|deletion| match deletion.id {
                Some(id) => share.note_deletion(id, bucket_of(&key)),
                None => is_ours,
            });
        }
        if !is_ours && deletion.is_none() {
            return;
        }
        let record = records.entry(key.clone()).or_default();
        record.was_deleted = true;
        record.trigger = Some(Trigger::Plain("deleted"));
        record.deletions.extend(deletion);
        if is_ours {
            self.enqueue(key, Schedule::Now(Priority::High));
        }
    }

    /// Queues the keys with a deletion in these buckets, which have just been opened.
    pub(crate) fn resume_deletions(&self, buckets: &Buckets) {
        let has_deletion = |key: &K::Key, record: &Record<K>| {
            !record.deletions.is_empty() && buckets.contains(&bucket_of(key))
        };
        for key in self.keys_where(has_deletion) {
            self.wake(key, Trigger::Plain("deleted"), None);
        }
    }

    /// Forgets the keys that are no longer this replica's, but for deletions that nobody has
    /// finished. Their next holder starts as after a restart, even if it is this replica.
    pub(crate) fn forget_others(&self) {
        let Some(share) = self.share() else { return };
        let mut records = self.records.lock();
        let in_use = share.in_use();
        records.retain(|key, record| {
            if in_use.contains(&bucket_of(key)) {
                return true;
            }
            let mut old = take(record);
            if old.is_slowed {
                self.slowed.fetch_sub(1, SeqCst);
            }
            old.deletions
                .retain(|deletion| deletion.id.is_none_or(|id| share.is_unfinished(id)));
            record.deletions = old.deletions;
            !record.deletions.is_empty()
        });
    }

    /// The key must be running, or be woken next, because only the end of a run removes a record.
    pub(crate) fn with_children<T>(
        &self,
        key: &K::Key,
        visit: impl FnOnce(&mut ChildHistory) -> T,
    ) -> T {
        let mut records = self.records.lock();
        if !records.contains_key(key) && !self.is_ours(key) {
            return visit(&mut ChildHistory::default());
        }
        visit(&mut records.entry(key.clone()).or_default().history.children)
    }

    /// The keys that have created a child which no cache has shown since.
    pub(crate) fn with_unseen_children(&self) -> Vec<K::Key> {
        self.keys_where(|_, record| record.history.children.has_unseen())
    }

    fn keys_where(&self, holds: impl Fn(&K::Key, &Record<K>) -> bool) -> Vec<K::Key> {
        let records = self.records.lock();
        #[expect(clippy::disallowed_methods, reason = "sorted below")]
        let mut keys: Vec<_> = records
            .iter()
            .filter(|(key, record)| holds(key, record))
            .map(|(key, _)| key.clone())
            .collect();
        keys.sort_unstable();
        keys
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
        if take(&mut record.is_slowed) {
            self.slowed.fetch_sub(1, SeqCst);
        }
        let trigger = record.trigger.take().unwrap_or(Trigger::Plain("start"));
        let me = Author::new(&self.controller, key);
        let step = record.history.loop_guard.begin(me);
        drop(records);

        let mut new_loop = None;
        if let Some(streak) = step.streak {
            // For the warning of a key that this one may be in a loop with.
            if streak > 1 || step.partner.is_some() {
                let name = format!("{} {key}", self.controller);
                self.authorship.set_name(me, name);
            }
            if self.loop_limit > 0 && streak - 1 == self.loop_limit {
                new_loop = Some(step.partner.map_or(Loop::Alone, |partner| {
                    let name = self.authorship.name_of(partner);
                    Loop::With(name.unwrap_or_else(|| "another key".into()))
                }));
            }
        }
        Begun {
            trigger,
            lineage: step.lineage,
            new_loop,
        }
    }

    pub(crate) fn next_deletion(&self, key: &K::Key) -> Option<Value<K>> {
        let records = self.records.lock();
        Some(records.get(key)?.deletions.front()?.last.clone())
    }

    pub(crate) fn done_with_deletion(&self, key: &K::Key) {
        if let Some(record) = self.records.lock().get_mut(key)
            && let Some(deletion) = record.deletions.pop_front()
        {
            self.tell_finished(&deletion);
        }
        self.queue.forget_failures(key);
    }

    fn tell_finished(&self, deletion: &Deletion<K>) {
        if let Some((share, id)) = self.share().zip(deletion.id) {
            share.finish_deletion(id);
        }
    }

    /// Remembers what the run read, releases its key, and decides when that runs next.
    pub(crate) fn finish(&self, work: Work<K::Key>, run: Finished) {
        let key = work.key();
        match run.ending {
            Ending::Done | Ending::Terminal(_) | Ending::Waiting(Wait::ForChange, _) => {
                self.remember(key, run, None);
                work.succeed();
            }
            Ending::RequeueAfter(delay) => self.requeue(work, run, delay),
            Ending::Waiting(Wait::Awhile, _) => self.requeue(work, run, AWHILE),
            Ending::Postponed(_, delay) => self.requeue(work, run, delay),
            Ending::Error(_, retry_after) => self.retry(work, run, retry_after),
            Ending::Conflict(_) | Ending::Panic | Ending::Timeout => {
                self.retry(work, run, Duration::ZERO);
            }
        }
    }

    fn retry(&self, work: Work<K::Key>, run: Finished, at_least: Duration) {
        self.remember(work.key(), run, Some(Trigger::Plain("retry")));
        self.enqueue(work.key().clone(), Schedule::Retry(work, at_least));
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
        record.history.has_failed = run.ending.is_failure();
        for (trigger, mut cause) in take(&mut record.unjudged) {
            cause.origin = self.authorship.origin_of(cause.object, cause.revision);
            self.judge(key.clone(), record, trigger, Some(cause));
        }
        // A change during the run is the better explanation.
        record.trigger = record.trigger.take().or(next);

        let history = &mut record.history;
        history.report = run.report;
        if run.ending.is_success() {
            history.keep_reads_of_success(run.reads);
        } else {
            history.keep_reads_of_failure(run.reads);
        }

        let is_blank = history.is_blank() && !run.may_have_written;
        if record.trigger.is_none() && (run.object_is_gone || is_blank) {
            for deletion in take(&mut record.deletions) {
                self.tell_finished(&deletion);
            }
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
            is_slowed: records.get(key).is_some_and(|record| record.is_slowed),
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

    /// How many keys the loop guard is delaying.
    pub(crate) fn slowed(&self) -> usize {
        self.slowed.load(SeqCst)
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
