//! The expectations of one cache, by key.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::expectation::Expectation;
use crate::cluster::api::Key;

/// What a read or a live check is about.
#[derive(Clone, Copy)]
pub(crate) enum ReadTarget<'a> {
    Object(&'a Key),
    Namespace(&'a str),
    Everything,
}

/// Sorts by key, and for one key in the order of the writes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WriteId {
    /// That of a collection, if any object in it may have been written.
    pub(super) key: Key,
    /// What a live check puts in the place of a write keeps this, so its readers still find it.
    pub(super) serial: u64,
}

type Rows<'a> = Box<dyn Iterator<Item = (&'a WriteId, &'a Expectation)> + 'a>;

#[derive(Default)]
pub(super) struct Table {
    pub(super) expectations: BTreeMap<WriteId, Expectation>,
    pub(super) last_serial: u64,
    /// Beyond this size, those that are over are removed. It doubles, so that costs little.
    pub(super) prune_at: usize,
    /// When the earliest live check that a read waits for is due.
    pub(super) next_check: Option<Instant>,
    /// So many deletions are remembered that the checker should date them.
    pub(super) is_dating_wanted: bool,
    /// Why the last live check failed, if it did.
    pub(super) check_error: Option<String>,
}

impl Table {
    pub(super) fn insert(&mut self, key: Key, expectation: Expectation) {
        self.last_serial += 1;
        let serial = self.last_serial;
        self.expectations
            .insert(WriteId { key, serial }, expectation);
    }

    fn starting_at(&self, key: Key) -> impl Iterator<Item = (&WriteId, &Expectation)> {
        self.expectations.range(WriteId { key, serial: 0 }..)
    }

    pub(super) fn under(&self, key: Key) -> impl Iterator<Item = (&WriteId, &Expectation)> {
        self.starting_at(key.clone())
            .take_while(move |(id, _)| id.key == key)
    }

    pub(super) fn concerning<'a>(&'a self, target: ReadTarget<'a>) -> Rows<'a> {
        match target {
            ReadTarget::Object(key) => {
                let to_collection = self.under(Key::collection(key.namespace()));
                Box::new(self.under(key.clone()).chain(to_collection))
            }
            ReadTarget::Namespace(namespace) => Box::new(
                self.starting_at(Key::collection(Some(namespace)))
                    .take_while(move |(id, _)| id.key.namespace() == Some(namespace)),
            ),
            ReadTarget::Everything => Box::new(self.expectations.iter()),
        }
    }

    pub(super) fn want_check(&mut self, id: &WriteId) {
        if let Some(expectation) = self.expectations.get_mut(id) {
            expectation.is_check_wanted = true;
            let due = expectation.check_at;
            self.next_check = Some(self.next_check.map_or(due, |next| next.min(due)));
        }
    }
}
