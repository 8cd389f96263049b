//! Who read what of one kind. A change finds its readers through the same indexes that serve the
//! reads.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use crate::{
    controller::keys::{ReadId, ReadTable, TrackedRead},
    informer::Notice,
    object::{Object, digest},
    store::{AnyIndex, Query, Term},
};

/// The term of the queries that no index serves. Every change looks it up.
const UNINDEXED: Term = 0;
/// Readers of one term are counted no further.
const CROWD: usize = 32;

/// The tracked reads of the type `T` by the keys of one controller.
///
/// Each read is filed under one term that every object that it could return has: the digest of its
/// key, or an index value of its query. So a change tests only the reads under its own terms.
///
/// Its lock is taken under that of the key states, and under an informer's `listeners`. Indexes,
/// queries and the predicate run while it is held.
pub(crate) struct ReadTracker<Reader, T: Object> {
    kind: String,
    table: Mutex<Table<Reader, T>>,
}

struct Table<Reader, T: Object> {
    reads: BTreeMap<ReadId, Read<Reader, T>>,
    /// Those that a query has been filed under.
    indexes: Vec<AnyIndex<T>>,
    /// How many of `reads` are queries. Without any, no change needs decoding.
    queries: usize,
    last_serial: u64,
}

struct Read<Reader, T: Object> {
    reader: Reader,
    interest: Interest<T>,
}

enum Interest<T: Object> {
    Key(T::Key),
    Query(Query<T>),
}

impl<Reader, T: Object> Table<Reader, T> {
    fn under(&self, term: Term) -> impl Iterator<Item = &Read<Reader, T>> {
        let first = ReadId { term, serial: 0 };
        let last = ReadId {
            term,
            serial: u64::MAX,
        };
        self.reads.range(first..=last).map(|(_, read)| read)
    }

    fn insert(&mut self, term: Term, reader: Reader, interest: Interest<T>) -> ReadId {
        self.last_serial += 1;
        let id = ReadId {
            term,
            serial: self.last_serial,
        };
        self.reads.insert(id, Read { reader, interest });
        id
    }

    /// Any term of the query would find it. Many readers under one would all be tested on each
    /// change, so this takes the least crowded, and notes its index.
    fn choose_term(&mut self, query: &Query<T>) -> Term {
        let crowd = |term| self.under(term).take(CROWD).count();
        let Some((index, term)) = query.lookups().min_by_key(|(_, term)| crowd(*term)) else {
            return UNINDEXED;
        };
        if self.indexes.iter().all(|known| known.id != index.id) {
            self.indexes.push(index.clone());
        }
        term
    }

    /// The terms of the old and of the new object.
    fn terms_of(&self, notice: &Notice<'_, T>) -> Vec<Term> {
        let key = &notice.change.key;
        let mut terms = vec![digest(key), UNINDEXED];
        if self.queries > 0 {
            for object in notice.objects() {
                for index in &self.indexes {
                    terms.extend(index.terms(key, object));
                }
            }
        }
        terms.sort_unstable();
        terms.dedup();
        terms
    }
}

impl<Reader: Clone + Send + 'static, T: Object> ReadTracker<Reader, T> {
    pub(crate) fn new(kind: &str) -> Arc<Self> {
        let table = Table {
            reads: BTreeMap::new(),
            indexes: Vec::new(),
            queries: 0,
            last_serial: 0,
        };
        Arc::new(Self {
            kind: kind.to_owned(),
            table: Mutex::new(table),
        })
    }

    pub(crate) fn track_key(self: &Arc<Self>, reader: Reader, key: T::Key) -> TrackedRead {
        let id = self
            .table
            .lock()
            .insert(digest(&key), reader, Interest::Key(key));
        TrackedRead {
            table: self.clone(),
            id,
        }
    }

    pub(crate) fn track_query(self: &Arc<Self>, reader: Reader, query: Query<T>) -> TrackedRead {
        let mut table = self.table.lock();
        let term = table.choose_term(&query);
        table.queries += 1;
        let id = table.insert(term, reader, Interest::Query(query));
        TrackedRead {
            table: self.clone(),
            id,
        }
    }

    /// The readers of a change, in no particular order. `passes` is the kind's predicate.
    pub(super) fn readers(&self, notice: &Notice<'_, T>, passes: impl Fn() -> bool) -> Vec<Reader> {
        let mut readers = Vec::new();
        let table = self.table.lock();
        if table.reads.is_empty() {
            return readers;
        }
        let mut verdict = None;
        let mut passes = || *verdict.get_or_insert_with(&passes);
        for term in table.terms_of(notice) {
            for read in table.under(term) {
                let is_woken = match &read.interest {
                    Interest::Key(key) => *key == notice.change.key && passes(),
                    Interest::Query(query) => match notice
                        .objects()
                        .filter(|object| query.matches(object))
                        .count()
                    {
                        0 => false,
                        // It enters or leaves the results. To the reader that is a creation or
                        // a deletion, which no predicate hides.
                        1 => true,
                        _ => passes(),
                    },
                };
                if is_woken {
                    readers.push(read.reader.clone());
                }
            }
        }
        readers
    }

    /// Those who got this object by its key.
    pub(super) fn readers_of(&self, key: &T::Key) -> Vec<Reader> {
        self.table
            .lock()
            .under(digest(key))
            .filter(|read| matches!(&read.interest, Interest::Key(wanted) if wanted == key))
            .map(|read| read.reader.clone())
            .collect()
    }

    pub(super) fn len(&self) -> usize {
        self.table.lock().reads.len()
    }
}

impl<Reader: Send, T: Object> ReadTable for ReadTracker<Reader, T> {
    fn forget(&self, id: ReadId) {
        let mut table = self.table.lock();
        let removed = table.reads.remove(&id);
        if removed.is_some_and(|read| matches!(read.interest, Interest::Query(_))) {
            table.queries -= 1;
        }
    }

    fn describe(&self, id: ReadId) -> String {
        match self.table.lock().reads.get(&id).map(|read| &read.interest) {
            Some(Interest::Key(key)) => format!("{}: {key}", self.kind),
            Some(Interest::Query(query)) => format!("{}: {query:?}", self.kind),
            None => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    #[test]
    fn readers_that_share_one_label_are_kept_under_the_other() {
        let tracker = ReadTracker::<usize, Pod>::new("pods");
        let query = |n: usize| {
            Query::namespace("shop")
                .label("component", "db")
                .label("instance", &n.to_string())
        };
        let reads: Vec<_> = (0..500).map(|n| tracker.track_query(n, query(n))).collect();
        assert!(
            reads
                .iter()
                .all(|read| tracker.table.lock().under(read.id.term).count() == 1)
        );
    }
}
