//! Makes the live checks of one cache, in rounds, so that all of its readers share them.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    mem::take,
    time::Duration,
};

use futures::future::join_all;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    expectation::{Expectation, ExpectedState},
    live_check::{LiveState, live_check},
    pending_writes::PendingWrites,
    table::{ReadTarget, Table, WriteId},
};
use crate::{
    clock::doubled,
    cluster::{
        api::Key,
        wire::{PAGE_SIZE, ReadError, current_resource_version, is_lasting},
    },
    object::Object,
};

/// Up to this many objects are each asked about by name.
const FEW: usize = 4;
/// A small request that takes longer is sent again, so that it does not hold up the next round.
const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_DELAY: Duration = Duration::from_millis(200);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// One list, and the writes that it settles. They all ended before it began.
struct Check {
    /// An object, a namespace, or everything.
    extent: Key,
    writes: Vec<WriteId>,
}

/// The keys in one partition that block reads until they are checked.
#[derive(Default)]
struct Blockers {
    all: BTreeSet<Key>,
    /// Those that a read is waiting for.
    wanted: BTreeSet<Key>,
}

impl Blockers {
    /// What to list: a collection if that takes fewer requests than its objects would by name.
    fn extents(self, cached: usize) -> BTreeSet<Key> {
        if self.wanted.is_empty() || self.all.len() <= FEW.max(cached / PAGE_SIZE) {
            let is_covered = |key: &&Key| {
                !key.is_collection() && self.wanted.contains(&Key::collection(key.namespace()))
            };
            let uncovered = self.wanted.iter().filter(|key| !is_covered(key));
            return uncovered.cloned().collect();
        }
        let first = self.all.first().and_then(Key::namespace);
        let is_one_namespace = self.all.iter().all(|key| key.namespace() == first);
        BTreeSet::from([Key::collection(first.filter(|_| is_one_namespace))])
    }
}

impl<T: Object> PendingWrites<T> {
    /// Runs beside the informer.
    pub(crate) async fn keep_checking(&self) -> Infallible {
        let mut failed_rounds = 0;
        loop {
            let news = self.for_checker.next();
            if take(&mut self.table.lock().is_dating_wanted) {
                self.date_deletions().await;
            }
            let next_check = self.table.lock().next_check;
            match next_check {
                None => news.await,
                Some(due) if due > Instant::now() => {
                    // Whichever comes first, the next step is to look again.
                    let _ = timeout_at(due, news).await;
                }
                Some(_) => {
                    let retry_delay = doubled(FIRST_DELAY, failed_rounds, LONGEST_DELAY);
                    let checks = self.plan_round().into_iter();
                    let worked = join_all(checks.map(|check| self.run(check, retry_delay))).await;
                    failed_rounds = if worked.contains(&false) {
                        failed_rounds.saturating_add(1)
                    } else {
                        0
                    };
                }
            }
        }
    }

    /// Asks the server about one object. It leaves nothing in the table, so it holds up no other read,
    /// and many such questions never become a list of the collection.
    #[cfg(feature = "webhooks")]
    pub(crate) async fn exists(&self, key: &Key) -> crate::error::Result<bool> {
        use crate::error::{Error, ErrorKind};

        self.informer.count_live_check();
        let collection = self.collection.narrowed_to(key);
        match live_check(collection.clone(), [(key.clone(), None)].into()).await {
            Ok(live) => Ok(live.is_some_and(|live| live.newest.is_some())),
            Err(error) => {
                let message = collection.error("list", error).to_string();
                Err(Error::new(ErrorKind::NotSynced, message))
            }
        }
    }

    fn plan_round(&self) -> Vec<Check> {
        let mut table = self.table.lock();
        let state = self.informer.store().read();
        table
            .expectations
            .retain(|id, expectation| !expectation.is_over(&id.key, &state, &self.keys));
        let mut partitions = BTreeMap::<usize, Blockers>::new();
        let now = Instant::now();
        let mut not_due = Vec::new();
        for (id, expectation) in &mut table.expectations {
            let is_wanted = take(&mut expectation.is_check_wanted);
            if expectation.is_uncertain() && expectation.blocks(&id.key, &state, &self.keys) {
                let blockers = partitions.entry(expectation.partition).or_default();
                blockers.all.insert(id.key.clone());
                if is_wanted && expectation.check_at <= now {
                    blockers.wanted.insert(id.key.clone());
                } else if is_wanted {
                    not_due.push(id.clone());
                }
            }
        }
        table.next_check = None;
        for id in &not_due {
            table.want_check(id);
        }
        let cached = state.entries.len();
        let extents = partitions.into_values().flat_map(|it| it.extents(cached));
        extents
            .map(|extent| plan_check(&mut table, extent))
            .collect()
    }

    /// Returns whether it worked. If not, a read that still waits asks for it again.
    async fn run(&self, check: Check, retry_delay: Duration) -> bool {
        self.informer.count_live_check();
        let collection = self.collection.narrowed_to(&check.extent);
        let request = live_check(collection.clone(), self.candidates(&check));
        let result = if check.extent.is_collection() {
            request.await
        } else {
            let result = timeout(PATIENCE, request).await;
            result.unwrap_or(Err(ReadError::Silent))
        };

        let mut table = self.table.lock();
        table.check_error = None;
        match result {
            Ok(Some(live)) => settle(&mut table, &check, &live),
            Ok(None) => self.relist_instead(&mut table, &check),
            // It would be refused again, and so fail every read that comes near this key.
            Err(ReadError::Refused(status)) if is_lasting(&status) => {
                self.relist_instead(&mut table, &check);
            }
            Err(error) => {
                let error = collection.error("list", error);
                let check_at = Instant::now() + retry_delay.max(error.wait);
                table.check_error = Some(error.to_string());
                change_each(&mut table, &check.writes, |expectation| {
                    expectation.is_check_wanted = false;
                    expectation.check_at = check_at;
                });
            }
        }
        let has_worked = table.check_error.is_none();
        drop(table);
        self.informer.applied().notify();
        has_worked
    }

    /// The objects that the writes may have changed or deleted.
    fn candidates(&self, check: &Check) -> BTreeMap<Key, Option<u64>> {
        let written = check.writes.iter().map(|id| id.key.clone());
        let (collections, mut objects): (BTreeSet<_>, BTreeSet<_>) =
            written.partition(Key::is_collection);
        if !collections.is_empty() {
            let is_inside = |key: &Key| {
                !key.is_collection() && collections.contains(&Key::collection(key.namespace()))
            };
            let table = self.table.lock();
            let pending = table.expectations.keys().map(|id| &id.key);
            objects.extend(pending.filter(|key| is_inside(key)).cloned());
            drop(table);
            let to_kubernetes = self.keys.to_kubernetes;
            let state = self.informer.store().read();
            for (cached, _) in state.ordered(|cached, _| is_inside(to_kubernetes(cached))) {
                objects.insert(to_kubernetes(cached).clone());
            }
        }
        objects.into_iter().map(|key| (key, None)).collect()
    }

    fn relist_instead(&self, table: &mut Table, check: &Check) {
        self.informer.request_list();
        change_each(table, &check.writes, |expectation| {
            expectation.expected = ExpectedState::Relisted;
        });
    }

    /// Gives the deletions a `resourceVersion` that they came before, at which they are over. If
    /// that fails, they stay until the next try or the next list.
    async fn date_deletions(&self) {
        let undated: Vec<_> = {
            let table = self.table.lock();
            let undated = table.expectations.iter().filter(|(_, it)| it.is_undated());
            undated.map(|(id, _)| id.clone()).collect()
        };
        let Some(first) = undated.first() else { return };
        self.informer.count_live_check();
        let namespace = Key::collection(first.key.namespace());
        let collection = self.collection.narrowed_to(&namespace);
        let Ok(Ok(current)) = timeout(PATIENCE, current_resource_version(&collection)).await else {
            return;
        };
        change_each(&mut self.table.lock(), &undated, |expectation| {
            if let ExpectedState::Gone { gone_by, .. } = &mut expectation.expected {
                *gone_by = current.parse().ok();
            }
        });
    }
}

/// The check of `extent` serves every uncertain write inside it, wanted or not.
fn plan_check(table: &mut Table, extent: Key) -> Check {
    let inside = match (extent.is_collection(), extent.namespace()) {
        (false, _) => Box::new(table.under(extent.clone())),
        (true, Some(namespace)) => table.concerning(ReadTarget::Namespace(namespace)),
        (true, None) => table.concerning(ReadTarget::Everything),
    };
    let uncertain = inside.filter(|(_, expectation)| expectation.is_uncertain());
    let writes: Vec<_> = uncertain.map(|(id, _)| id.clone()).collect();
    change_each(table, &writes, |expectation| {
        expectation.is_check_wanted = true;
    });
    Check { extent, writes }
}

/// Skips those that are over by now.
fn change_each(table: &mut Table, ids: &[WriteId], change: impl Fn(&mut Expectation)) {
    for id in ids {
        if let Some(expectation) = table.expectations.get_mut(id) {
            change(expectation);
        }
    }
}

/// Replaces each write by what the server says now.
fn settle(table: &mut Table, check: &Check, live: &LiveState) {
    let mut swept = BTreeSet::new();
    for id in &check.writes {
        let Some(write) = table.expectations.remove(id) else {
            continue;
        };
        let mut expect = |key: &Key, expected| {
            let id = WriteId {
                key: key.clone(),
                serial: id.serial,
            };
            let expectation = Expectation {
                expected,
                is_check_wanted: false,
                ..write
            };
            table.expectations.insert(id, expectation);
        };
        let absent = ExpectedState::Absent(live.listed_at);
        if let Some(found) = live.candidates.get(&id.key) {
            expect(&id.key, found.map_or(absent, ExpectedState::Present));
            continue;
        }
        // Of the writes to one collection the earliest comes first, and every reader waits for it.
        if !swept.insert(&id.key) {
            continue;
        }
        for (key, found) in &live.candidates {
            if found.is_none() && key.namespace() == id.key.namespace() {
                expect(key, absent);
            }
        }
        if let Some(newest) = live.newest {
            expect(&id.key, ExpectedState::Present(newest));
        }
    }
}
