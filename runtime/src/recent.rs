//! A bounded memory, for what it does no harm to forget.

use std::{collections::BTreeMap, hash::Hash, mem::take};

use parking_lot::Mutex;

use crate::object::digest;

/// Remembers digests of at least the last `capacity` distinct keys, and of at most twice as many,
/// each with a value. Nothing else is locked while its lock is.
pub(crate) struct Recent<V = ()> {
    capacity: usize,
    generations: Mutex<Generations<V>>,
}

struct Generations<V> {
    newer: BTreeMap<u64, V>,
    older: BTreeMap<u64, V>,
}

impl<V: Clone> Recent<V> {
    pub(crate) fn new(capacity: usize) -> Self {
        let generations = Generations {
            newer: BTreeMap::new(),
            older: BTreeMap::new(),
        };
        Self {
            capacity,
            generations: Mutex::new(generations),
        }
    }

    /// Returns whether the key is new.
    pub(crate) fn put(&self, key: impl Hash, value: V) -> bool {
        let key = digest(key);
        let mut generations = self.generations.lock();
        let is_new =
            generations.newer.insert(key, value).is_none() && !generations.older.contains_key(&key);
        if generations.newer.len() >= self.capacity {
            generations.older = take(&mut generations.newer);
        }
        is_new
    }

    pub(crate) fn get(&self, key: impl Hash) -> Option<V> {
        let key = digest(key);
        let generations = self.generations.lock();
        let newer = generations.newer.get(&key);
        newer.or_else(|| generations.older.get(&key)).cloned()
    }

    pub(crate) fn contains(&self, key: impl Hash) -> bool {
        self.get(key).is_some()
    }
}

impl Recent {
    /// Returns whether the key is new.
    pub(crate) fn insert(&self, key: impl Hash) -> bool {
        self.put(key, ())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_keeps_coming_is_remembered_and_the_rest_is_forgotten() {
        let recent = Recent::new(4);
        assert!(recent.insert("often"));
        for number in 0..100 {
            assert!(recent.insert(number));
            assert!(!recent.insert("often"));
        }
        assert!(recent.contains(99) && !recent.contains(0));
    }
}
