//! What is remembered of one key.

use std::{
    collections::{BTreeSet, VecDeque},
    mem::replace,
};

use super::{
    children::ChildHistory,
    loop_guard::LoopGuard,
    report::{Report, Trigger},
    tracked_read::TrackedRead,
};
use crate::{cluster::Origin, controller::share::DeletionId, object::Revision, store::Value};

/// A key may fail for ever, and read something new each time.
const MOST_EARLIER_READS: usize = 1024;

/// A change that a write of this manager may have made.
#[derive(Clone, Copy)]
pub(crate) struct Cause {
    /// The digest of the changed object's key.
    pub(super) object: u64,
    pub(super) revision: Revision,
    /// As far as it was known when the change arrived.
    pub(crate) origin: Option<Origin>,
}

pub(super) struct Record<K> {
    /// Why it will run next, if it will.
    pub(super) trigger: Option<Trigger>,
    pub(super) is_running: bool,
    /// The loop guard has delayed its next run.
    pub(super) is_slowed: bool,
    /// Changes during the run. An event can arrive before the reply to its write, and the run may
    /// yet fail, so they are judged afterwards.
    pub(super) unjudged: Vec<(Trigger, Cause)>,
    /// The object was deleted since the last run began, so what follows starts afresh.
    pub(super) was_deleted: bool,
    /// Last states that `on_deleted` has not finished with.
    pub(super) deletions: VecDeque<Deletion<K>>,
    pub(super) history: History,
}

pub(super) struct Deletion<K> {
    pub(super) last: Value<K>,
    /// Set if other replicas remember it too.
    pub(super) id: Option<DeletionId>,
}

/// What is known of the earlier runs of one object. Its successor inherits none of it.
#[derive(Default)]
pub(super) struct History {
    pub(super) loop_guard: LoopGuard,
    pub(super) children: ChildHistory,
    /// The last run failed, so the key waits for its backoff or for news.
    pub(super) has_failed: bool,
    reads_of_success: Vec<TrackedRead>,
    /// Those of the last run that failed since. It may have stopped before it had read everything.
    reads_of_failure: Vec<TrackedRead>,
    /// What only the failed runs before it read, oldest first. One may have stored a decision that
    /// rests on them, which its retries take for granted.
    reads_of_earlier_failures: Vec<TrackedRead>,
    pub(super) report: Option<Box<Report>>,
}

impl History {
    pub(super) fn reads(&self) -> impl Iterator<Item = &TrackedRead> {
        let of_failures = [&self.reads_of_failure, &self.reads_of_earlier_failures];
        self.reads_of_success
            .iter()
            .chain(of_failures.into_iter().flatten())
    }

    pub(super) fn keep_reads_of_success(&mut self, reads: Vec<TrackedRead>) {
        self.reads_of_success = reads;
        self.reads_of_failure = Vec::new();
        self.reads_of_earlier_failures = Vec::new();
    }

    pub(super) fn keep_reads_of_failure(&mut self, reads: Vec<TrackedRead>) {
        let previous = replace(&mut self.reads_of_failure, reads);
        let mut known: BTreeSet<_> = self
            .reads_of_failure
            .iter()
            .map(TrackedRead::place)
            .collect();
        let earlier = &mut self.reads_of_earlier_failures;
        earlier.extend(previous);
        earlier.retain(|read| known.insert(read.place()));
        earlier.truncate(MOST_EARLIER_READS);
        earlier.shrink_to_fit();
    }

    pub(super) fn is_blank(&self) -> bool {
        self.loop_guard.is_blank()
            && self.children.is_blank()
            && !self.has_failed
            && self.report.is_none()
            && self.reads().next().is_none()
    }
}

impl<K> Default for Record<K> {
    fn default() -> Self {
        Self {
            trigger: None,
            is_running: false,
            is_slowed: false,
            unjudged: Vec::new(),
            was_deleted: false,
            deletions: VecDeque::new(),
            history: History::default(),
        }
    }
}
