//! The events that one subscriber has not taken yet.
//!
//! A few wait as they came. Past that, the events of each key are merged, so the backlog is bounded
//! by the keys.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    hash::Hash,
};

const UNMERGED: usize = 1024;

#[derive(Debug, PartialEq)]
pub(super) enum Item<V> {
    Added(V),
    Updated(V, V),
    Deleted { last: V, missed: bool },
    Resync(V),
}

/// What a subscriber must be told about one key: a deletion, a state, or one and then the other.
struct Merged<V> {
    turn: u64,
    deleted: Option<Item<V>>,
    latest: Option<Item<V>>,
}

pub(super) struct Backlog<Key, V> {
    /// All of these are older than any merged event.
    plain: VecDeque<Item<V>>,
    merged: HashMap<Key, Merged<V>>,
    /// The keys of `merged`, in the order in which they came.
    turns: BTreeMap<u64, Key>,
    serial: u64,
}

impl<Key: Clone + Eq + Hash, V> Backlog<Key, V> {
    pub(super) fn new() -> Self {
        Self {
            plain: VecDeque::new(),
            merged: HashMap::new(),
            turns: BTreeMap::new(),
            serial: 0,
        }
    }

    pub(super) fn push(&mut self, key: &Key, item: Item<V>) {
        if self.merged.is_empty() && self.plain.len() < UNMERGED {
            return self.plain.push_back(item);
        }
        let merged = self.merged.entry(key.clone()).or_insert_with(|| {
            self.serial += 1;
            self.turns.insert(self.serial, key.clone());
            Merged {
                turn: self.serial,
                deleted: None,
                latest: None,
            }
        });
        merged.latest = match (merged.latest.take(), item) {
            // The subscriber never heard of this object.
            (Some(Item::Added(_)), Item::Deleted { .. }) => None,
            (_, deleted @ Item::Deleted { .. }) => {
                merged.deleted = Some(deleted);
                None
            }
            (Some(Item::Added(_)), Item::Updated(_, new)) => Some(Item::Added(new)),
            (Some(Item::Updated(old, _)), Item::Updated(_, new)) => Some(Item::Updated(old, new)),
            (Some(waiting), Item::Resync(_)) => Some(waiting),
            (_, item) => Some(item),
        };
        if merged.deleted.is_none() && merged.latest.is_none() {
            self.turns.remove(&merged.turn);
            self.merged.remove(key);
        }
    }

    pub(super) fn pop(&mut self) -> Option<Item<V>> {
        if self.plain.is_empty() {
            let (_, key) = self.turns.pop_first()?;
            let merged = self.merged.remove(&key)?;
            self.plain.extend(merged.deleted);
            self.plain.extend(merged.latest);
            if self.merged.is_empty() {
                self.merged.shrink_to_fit();
            }
        }
        self.plain.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_million_changes_of_ten_keys_leave_a_bounded_backlog() {
        let mut backlog = Backlog::new();
        for n in 0..1_000_000 {
            backlog.push(&(n % 10), Item::Updated(n - 10, n));
        }
        let items: Vec<_> = std::iter::from_fn(|| backlog.pop()).collect();
        assert_eq!(items.len(), UNMERGED + 10);
        assert!(items.contains(&Item::Updated(1019, 999_999)));
    }

    #[test]
    fn keys_that_come_and_go_unseen_leave_nothing() {
        let mut backlog = Backlog::new();
        for n in 0..10_000 {
            backlog.push(&n, Item::Added(n));
            backlog.push(
                &n,
                Item::Deleted {
                    last: n,
                    missed: false,
                },
            );
        }
        assert_eq!((backlog.merged.len(), backlog.turns.len()), (0, 0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn merged_events_still_replay_to_the_true_state(steps in prop::collection::vec((0..4u8, 0..4u8), 0..100)) {
            let (mut backlog, mut truth, mut seen) = (Backlog::new(), BTreeMap::new(), BTreeMap::new());
            (0..UNMERGED).for_each(|_| backlog.push(&9, Item::Resync((9, 0))));
            seen.insert(9, (9, 0));
            truth.insert(9, (9, 0));
            for (version, (key, action)) in steps.into_iter().enumerate() {
                let new = (key, version);
                let item = match (truth.get(&key).copied(), action) {
                    (None, _) => Item::Added(new),
                    (Some(old), 0) => Item::Deleted { last: old, missed: false },
                    (Some(old), 1) => Item::Resync(old),
                    (Some(old), _) => Item::Updated(old, new),
                };
                match item {
                    Item::Deleted { .. } => drop(truth.remove(&key)),
                    Item::Resync(_) => {}
                    _ => drop(truth.insert(key, new)),
                }
                backlog.push(&key, item);
            }
            while let Some(item) = backlog.pop() {
                match item {
                    Item::Added(new) => prop_assert_eq!(seen.insert(new.0, new), None),
                    Item::Updated(old, new) => prop_assert_eq!(seen.insert(new.0, new), Some(old)),
                    Item::Deleted { last, missed: _ } => prop_assert!(seen.remove(&last.0).is_some()),
                    Item::Resync(same) => prop_assert_eq!(seen.get(&same.0), Some(&same)),
                }
            }
            prop_assert_eq!(seen, truth);
        }
    }
}
