//! A bounded memory, for things that are said or done once.

use std::{collections::BTreeSet, hash::Hash, mem::take};

use parking_lot::Mutex;

use crate::object::digest;

/// Remembers digests of at least the last `capacity` distinct values, and of at most twice as many.
/// Nothing else is locked while its lock is.
pub(crate) struct Recent {
    capacity: usize,
    generations: Mutex<Generations>,
}

#[derive(Default)]
struct Generations {
    newer: BTreeSet<u64>,
    older: BTreeSet<u64>,
}

impl Recent {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            generations: Mutex::default(),
        }
    }

    /// Returns whether the value is new.
    pub(crate) fn insert(&self, value: impl Hash) -> bool {
        let value = digest(value);
        let mut generations = self.generations.lock();
        let is_new = generations.newer.insert(value) && !generations.older.contains(&value);
        if generations.newer.len() >= self.capacity {
            generations.older = take(&mut generations.newer);
        }
        is_new
    }

    pub(crate) fn contains(&self, value: impl Hash) -> bool {
        let value = digest(value);
        let generations = self.generations.lock();
        generations.newer.contains(&value) || generations.older.contains(&value)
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
