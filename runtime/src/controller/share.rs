//! The keys that this replica works on, when controllers are sharded.
//!
//! The manager opens and closes buckets, and a worker needs a [`Turn`] to run a key. A bucket that is
//! closed and has no turn can go to another replica.
//!
//! Every replica sees every deletion, and remembers it until the holder of its bucket has finished
//! with it. So whoever takes the bucket next can still call `on_deleted`.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    mem::take,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::names::stable_bits;
use crate::{cluster::Key, recent::Recent};

/// Replicas must agree on this and on [`bucket_of`], so neither can change within one layout.
pub(crate) const BUCKETS: Bucket = 256;

/// For a replica whose watch is so far behind that it hears of the end of a deletion first.
const REMEMBERED_DELETIONS: usize = 65_536;

pub(crate) type Bucket = u16;
pub(crate) type Buckets = BTreeSet<Bucket>;

/// The same on every replica. An object without a uid has none, and its deletion is remembered only
/// by the holder.
pub(crate) type DeletionId = u64;

pub(crate) fn bucket_of<K: Display + 'static>(key: &K) -> Bucket {
    let bits = match (key as &dyn Any).downcast_ref::<Key>() {
        Some(key) => stable_bits(key.namespace().unwrap_or_default(), key.name()),
        None => stable_bits("", &key.to_string()),
    };
    (bits >> (u64::BITS - BUCKETS.ilog2())) as Bucket
}

/// Nothing but `finished` is locked while its lock is.
pub(crate) struct Share {
    state: Mutex<State>,
    finished: Recent,
}

#[derive(Default)]
struct State {
    open: Buckets,
    /// How many there are in each bucket that has any.
    turns: BTreeMap<Bucket, usize>,
    /// The identity of each bucket's holder, as last seen.
    holders: BTreeMap<Bucket, Arc<str>>,
    unfinished: BTreeMap<DeletionId, Unfinished>,
    /// What this replica has finished and not yet told the others.
    untold: Vec<DeletionId>,
}

struct Unfinished {
    bucket: Bucket,
    since: Instant,
}

/// Keeps a bucket with this replica.
pub(crate) struct Turn<'a> {
    share: &'a Share,
    bucket: Bucket,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let turns = &mut self.share.state.lock().turns;
        match turns.get_mut(&self.bucket) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                turns.remove(&self.bucket);
            }
        }
    }
}

impl Share {
    pub(crate) fn new() -> Self {
        Self {
            state: Mutex::default(),
            finished: Recent::new(REMEMBERED_DELETIONS),
        }
    }

    pub(crate) fn open(&self, buckets: &Buckets) {
        self.state.lock().open.extend(buckets);
    }

    pub(crate) fn close(&self, buckets: &Buckets) {
        let open = &mut self.state.lock().open;
        open.retain(|bucket| !buckets.contains(bucket));
    }

    pub(crate) fn is_open(&self, bucket: Bucket) -> bool {
        self.state.lock().open.contains(&bucket)
    }

    /// `None` if the bucket is closed.
    pub(crate) fn turn(&self, bucket: Bucket) -> Option<Turn<'_>> {
        let mut state = self.state.lock();
        if !state.open.contains(&bucket) {
            return None;
        }
        *state.turns.entry(bucket).or_default() += 1;
        Some(Turn {
            share: self,
            bucket,
        })
    }

    /// Those in which a key is running or could start.
    pub(crate) fn in_use(&self) -> Buckets {
        let state = self.state.lock();
        let buckets = state.open.iter().chain(state.turns.keys());
        buckets.copied().collect()
    }

    pub(crate) fn set_holders(&self, holders: BTreeMap<Bucket, Arc<str>>) {
        self.state.lock().holders = holders;
    }

    pub(crate) fn holder(&self, bucket: Bucket) -> Option<Arc<str>> {
        self.state.lock().holders.get(&bucket).cloned()
    }

    /// Returns `false` if another replica has finished with it already.
    pub(crate) fn note_deletion(&self, id: DeletionId, bucket: Bucket) -> bool {
        let mut state = self.state.lock();
        // An object that leaves the selector and comes back goes twice with one id.
        if self.finished.contains(id) && !state.open.contains(&bucket) {
            return false;
        }
        let since = Instant::now();
        state.unfinished.insert(id, Unfinished { bucket, since });
        true
    }

    pub(crate) fn finish_deletion(&self, id: DeletionId) {
        let mut state = self.state.lock();
        state.unfinished.remove(&id);
        state.untold.push(id);
    }

    pub(crate) fn take_untold(&self) -> Vec<DeletionId> {
        take(&mut self.state.lock().untold)
    }

    /// Takes in what another replica has finished. Returns whether any of it was remembered here.
    pub(crate) fn hear_of_finished(&self, ids: &[DeletionId]) -> bool {
        let mut state = self.state.lock();
        let before = state.unfinished.len();
        for id in ids {
            if self.finished.insert(id) {
                state.unfinished.remove(id);
            }
        }
        state.unfinished.len() < before
    }

    /// Returns whether any was that old.
    pub(crate) fn forget_deletions_after(&self, age: Duration) -> bool {
        let unfinished = &mut self.state.lock().unfinished;
        let before = unfinished.len();
        unfinished.retain(|_, deletion| deletion.since.elapsed() < age);
        unfinished.len() < before
    }

    pub(crate) fn is_unfinished(&self, id: DeletionId) -> bool {
        self.state.lock().unfinished.contains_key(&id)
    }

    /// Those with a deletion that nobody has finished for so long.
    pub(crate) fn overdue(&self, patience: Duration) -> Buckets {
        let state = self.state.lock();
        let deletions = state.unfinished.values();
        deletions
            .filter(|deletion| deletion.since.elapsed() >= patience)
            .map(|deletion| deletion.bucket)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buckets_of_keys_never_change() {
        let keys = [
            Key::new("shop", "orders"),
            Key::new("shop", "users"),
            Key::cluster("node-1"),
        ];
        assert_eq!(keys.each_ref().map(bucket_of), [164, 184, 38]);
        assert_eq!(bucket_of(&7_u64), bucket_of(&Key::cluster("7")));
    }

    #[test]
    fn names_that_look_alike_spread_evenly() {
        let patterns: [fn(u32) -> Key; 3] = [
            |number| Key::new("default", &format!("tenant-{number:03}")),
            |number| Key::new(&format!("tenant-{number:03}"), "db"),
            |number| Key::cluster(&number.to_string()),
        ];
        for key in patterns {
            let mut quarters = [0; 4];
            for number in 0..1000 {
                quarters[usize::from(bucket_of(&key(number)) / (BUCKETS / 4))] += 1;
            }
            assert!(
                quarters.iter().all(|count| (210..290).contains(count)),
                "{quarters:?}"
            );
        }
    }
}
