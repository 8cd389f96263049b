//! The writes that one cache has not shown yet.

use std::time::Duration;

use kube::core::SelectorExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    expectation::{Expectation, ExpectedState, KeyCast},
    table::Table,
};
use crate::{
    cluster::{
        api::Key,
        client::{Precondition, WriteResult},
        wire::Collection,
    },
    informer::Informer,
    notifier::Notifier,
    object::{Object, Revision, digest},
};

/// When more than this, and more than the cache's size, are pending and nobody reads, a list
/// clears them all.
const MOST_PENDING: usize = 4096;
/// Each list of the cache looks at them all, so beyond this many a request dates them.
const MOST_UNDATED: usize = 512;
/// How long a healthy watch may take to show a write, before the server is asked.
const WATCH_GRACE: Duration = Duration::from_millis(250);

/// The expectations of one cache. client-go's expectations count creations and deletions; these
/// name each write, so they need no timeout.
///
/// An expectation is added before the writer hears the reply, and is removed only when it is over
/// or a live check replaces it. So a read that begins after a write finds either.
///
/// The store's lock may be taken while `table` is held, and never the other way round.
pub(crate) struct PendingWrites<T: Object> {
    pub(super) informer: Informer<T>,
    pub(crate) keys: KeyCast<T>,
    /// The metadata of all that the cache holds, for live checks.
    pub(super) collection: Collection,
    pub(super) table: Mutex<Table>,
    /// Notified when the checker has something new to do.
    pub(super) for_checker: Notifier,
}

impl<T: Object> PendingWrites<T> {
    pub(crate) fn new(informer: Informer<T>, keys: KeyCast<T>, collection: Collection) -> Self {
        let collection = Collection {
            metadata_only: true,
            ..collection
        };
        Self {
            informer,
            keys,
            collection,
            table: Mutex::default(),
            for_checker: Notifier::default(),
        }
    }

    /// What the cache holds under `key`.
    pub(crate) fn cached_revision(&self, key: &Key) -> Option<Revision> {
        self.keys.revision(&self.informer.store().read(), key)
    }

    /// `before` is what [`cached_revision`](Self::cached_revision) gave when the request began.
    pub(crate) fn record(&self, result: &WriteResult, before: Option<Revision>) {
        let key = result.key();
        let Some(partition) = self.collection.scope.partition_of(key.namespace()) else {
            return;
        };
        let expected = self.expected_state(result, before);
        let grace = match expected {
            // No event may come, and nothing in the cache would tell if one had.
            ExpectedState::Unknown(None) => Duration::ZERO,
            ExpectedState::Unknown(Some(_)) if before.is_none() => Duration::ZERO,
            _ => WATCH_GRACE,
        };
        let mut table = self.table.lock();
        let expectation = Expectation {
            partition,
            lists_begun: self.informer.lists_begun(partition),
            expected,
            check_at: Instant::now() + grace,
            is_check_wanted: false,
        };
        table.insert(key.clone(), expectation);
        if table.expectations.len() > table.prune_at {
            self.prune(&mut table);
        }
    }

    fn expected_state(&self, result: &WriteResult, before: Option<Revision>) -> ExpectedState {
        let scope = &self.collection.scope;
        match result {
            WriteResult::Stored {
                resource_version,
                labels,
                ..
            } => match resource_version.parse() {
                Ok(number) if !scope.labels.matches(labels) => ExpectedState::Absent(number),
                Ok(number) if scope.fields.is_empty() => ExpectedState::Present(number),
                // Only the server knows what a field selector means for this kind.
                number => ExpectedState::Unknown(number.ok()),
            },
            WriteResult::Gone { uid, .. } => {
                // After a 404, whichever object the cache held is gone.
                let was_this = |held: &u64| uid.is_none() || *held == digest(uid.as_deref());
                ExpectedState::Gone {
                    uid: before.map(|before| before.uid).filter(was_this),
                    can_return: scope.has_selector(),
                    gone_by: None,
                }
            }
            WriteResult::Conflict { expected, .. } => {
                let (stale, reached) = match (expected, before) {
                    (Precondition::Absent, _) => (None, 0),
                    (Precondition::ResourceVersion(version), Some(before)) => {
                        (Some(before.at(version)), version.parse().unwrap_or(0))
                    }
                    _ => (before, 0),
                };
                ExpectedState::Outdated { stale, reached }
            }
            WriteResult::Unknown { .. } => ExpectedState::Unknown(None),
        }
    }

    fn prune(&self, table: &mut Table) {
        let state = self.informer.store().read();
        table
            .expectations
            .retain(|id, expectation| !expectation.is_over(&id.key, &state, &self.keys));
        let left = table.expectations.len();
        table.prune_at = 2 * left + 16;
        if left > state.entries.len().max(MOST_PENDING) {
            self.informer.request_list();
            return;
        }
        let undated = table.expectations.values().filter(|it| it.is_undated());
        if undated.count() > MOST_UNDATED {
            table.is_dating_wanted = true;
            self.for_checker.notify();
        }
    }
}
