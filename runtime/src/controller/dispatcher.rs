//! What a controller knows of each key between its runs, and the one way into its queue.
//!
//! A key has a record only while there is something to remember, and none once its object is gone.

use std::{collections::VecDeque, fmt, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{brake::Brake, explain::Report, tracker::Read};
use crate::{
    object::{Object, Stamp},
    queue::{Priority, WorkQueue},
    store::Value,
};

/// Why a key runs.
#[derive(Clone)]
pub(super) enum Trigger {
    Plain(&'static str),
    /// A change of another object, as `how kind key`.
    Related(Arc<str>),
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain(text) => text,
            Self::Related(text) => text,
        })
    }
}

pub(super) struct Record<K> {
    trigger: Option<Trigger>,
    running: bool,
    /// The object was deleted since the last run began, so what follows starts afresh.
    reborn: bool,
    pub(super) brake: Brake,
    /// Those of the last run that succeeded, and of the last that failed after it.
    pub(super) reads: [Vec<Read>; 2],
    /// Last states that `on_deleted` has not finished with.
    deleted: VecDeque<Value<K>>,
    pub(super) report: Option<Box<Report>>,
}

impl<K> Default for Record<K> {
    fn default() -> Self {
        let (brake, reads, deleted) = Default::default();
        Self {
            trigger: None,
            running: false,
            reborn: false,
            brake,
            reads,
            deleted,
            report: None,
        }
    }
}

pub(super) struct Begun {
    pub(super) trigger: Trigger,
    pub(super) slowed: bool,
}

pub(super) struct Finished {
    pub(super) succeeded: bool,
    pub(super) object_is_gone: bool,
    pub(super) reads: Vec<Read>,
    pub(super) written: Vec<Stamp>,
    /// The trigger of the run that this one asks for.
    pub(super) next: Option<&'static str>,
    pub(super) report: Option<Box<Report>>,
}

pub(super) struct Dispatcher<K: Object> {
    pub(super) queue: WorkQueue<K::Key>,
    pub(super) records: Mutex<HashMap<K::Key, Record<K>>>,
}

impl<K: Object> Dispatcher<K> {
    pub(super) fn new(queue: WorkQueue<K::Key>) -> Self {
        Self {
            queue,
            records: Mutex::default(),
        }
    }

    /// `stamp` is that of the change, if one caused this.
    pub(super) fn wake(&self, key: K::Key, trigger: Trigger, stamp: Option<Stamp>) {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        record.trigger = Some(trigger);
        let delay = record.brake.wake(stamp, record.running);
        self.enqueue(key, delay);
    }

    fn enqueue(&self, key: K::Key, delay: Option<Duration>) {
        match delay {
            Some(Duration::ZERO) => self.queue.add(key, Priority::High),
            Some(delay) => self.queue.add_after(key, delay),
            None => {}
        }
    }

    pub(super) fn resync(&self, key: K::Key) {
        let mut records = self.records.lock();
        records
            .entry(key.clone())
            .or_default()
            .trigger
            .get_or_insert(Trigger::Plain("resync"));
        self.queue.add(key, Priority::Low);
    }

    /// `last` is given if `on_deleted` wants it.
    pub(super) fn deleted(&self, key: K::Key, last: Option<Value<K>>) {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        (record.reborn, record.trigger) = (true, Some(Trigger::Plain("deleted")));
        record.deleted.extend(last);
        self.queue.add(key, Priority::High);
    }

    pub(super) fn next_deleted(&self, key: &K::Key) -> Option<Value<K>> {
        self.records.lock().get(key)?.deleted.front().cloned()
    }

    pub(super) fn done_with_deleted(&self, key: &K::Key) {
        self.records
            .lock()
            .get_mut(key)
            .and_then(|record| record.deleted.pop_front());
        self.queue.forget_failures(key);
    }

    pub(super) fn begin(&self, key: &K::Key) -> Begun {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        if std::mem::take(&mut record.reborn) {
            (record.brake, record.reads, record.report) = Default::default();
            self.queue.forget_failures(key);
        }
        // This run has read nothing yet, so it also serves what came since the key was taken.
        self.queue.absorb(key);
        record.running = true;
        // The keys of the first list are queued without a record, which keeps a large start small.
        Begun {
            trigger: record.trigger.take().unwrap_or(Trigger::Plain("start")),
            slowed: record.brake.begin(),
        }
    }

    pub(super) fn finish(&self, key: &K::Key, run: Finished) {
        let mut records = self.records.lock();
        let Some(record) = records.get_mut(key) else {
            return;
        };
        record.running = false;
        self.enqueue(key.clone(), record.brake.finish(run.written));
        record.trigger = record.trigger.take().or(run.next.map(Trigger::Plain));
        record.report = run.report;
        if run.succeeded {
            record.reads = [run.reads, Vec::new()];
        } else {
            record.reads[1] = run.reads;
        }
        let remembers = !record.brake.is_blank()
            || record.report.is_some()
            || record.reads.iter().any(|reads| !reads.is_empty());
        if record.trigger.is_none() && (run.object_is_gone || !remembers) {
            records.remove(key);
            if records.capacity() > 4096 && records.len() < records.capacity() / 8 {
                records.shrink_to_fit();
            }
        }
    }
}
