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
/// The term of those who asked whether the kind is installed.
const PRESENCE: Term = 1;
/// Readers of one term are counted no further.
const CROWD: usize = 32;

/// The tracked reads of the type `T` by the keys of one controller.
///
/// Each read is filed under terms of which every object that it could return has one: the digest of
/// its key, or index values of its query. So a change tests only the reads under its own terms.
///
/// Its lock may be taken under that of the key states. Indexes, queries, the predicate and decoding
/// run outside it.
pub(crate) struct ReadTracker<Reader, T: Object> {
    kind: String,
    table: Mutex<Table<Reader, T>>,
}

struct Table<Reader, T: Object> {
    /// A read with several terms is here once for each, with the same serial.
    reads: BTreeMap<ReadId, Arc<Read<Reader, T>>>,
    /// Those that a query has been filed under. A change works on a copy.
    indexes: Arc<Vec<AnyIndex<T>>>,
    /// How many of `reads` are queries. Without any, no change needs decoding.
    queries: usize,
    last_serial: u64,
}

struct Read<Reader, T: Object> {
    reader: Reader,
    interest: Interest<T>,
}

enum Interest<T: Object> {
    Presence,
    Key(T::Key),
    Query {
        query: Box<Query<T>>,
        /// Those beside the one in its id.
        other_terms: Box<[Term]>,
    },
}

impl<Reader, T: Object> Table<Reader, T> {
    fn under(&self, term: Term) -> impl Iterator<Item = &Arc<Read<Reader, T>>> {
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
        let read = Arc::new(Read { reader, interest });
        if let Interest::Query { other_terms, .. } = &read.interest {
            self.queries += 1;
            for &term in other_terms {
                self.reads.insert(ReadId { term, ..id }, read.clone());
            }
        }
        self.reads.insert(id, read);
        id
    }

    /// Any lookup of the query would find it. Many readers under one term would all be tested on
    /// each change, so this takes the least crowded, and notes its index.
    fn choose_terms(&mut self, query: &Query<T>) -> Vec<Term> {
        let crowd = |terms: &[Term]| {
            let readers = terms.iter().flat_map(|&term| self.under(term));
            readers.take(CROWD).count()
        };
        let Some(lookup) = query.lookups().min_by_key(|lookup| crowd(&lookup.terms)) else {
            return Vec::new();
        };
        if self.indexes.iter().all(|known| known.id != lookup.index.id) {
            Arc::make_mut(&mut self.indexes).push(lookup.index.clone());
        }
        lookup.terms.clone()
    }
}

/// The terms of the old and of the new object.
fn terms_of<T: Object>(notice: &Notice<'_, T>, indexes: &[AnyIndex<T>]) -> Vec<Term> {
    let key = &notice.change.key;
    let mut terms = vec![digest(key), UNINDEXED];
    for index in indexes {
        for state in notice.states() {
            terms.extend(index.terms(key, state));
        }
    }
    terms.sort_unstable();
    terms.dedup();
    terms
}

impl<Reader: Clone + Send + Sync + 'static, T: Object> ReadTracker<Reader, T> {
    pub(crate) fn new(kind: &str) -> Arc<Self> {
        let table = Table {
            reads: BTreeMap::new(),
            indexes: Arc::default(),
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

    pub(crate) fn track_presence(self: &Arc<Self>, reader: Reader) -> TrackedRead {
        let id = self
            .table
            .lock()
            .insert(PRESENCE, reader, Interest::Presence);
        TrackedRead {
            table: self.clone(),
            id,
        }
    }

    pub(crate) fn track_query(self: &Arc<Self>, reader: Reader, query: Query<T>) -> TrackedRead {
        let mut table = self.table.lock();
        let mut terms = table.choose_terms(&query);
        let term = terms.pop().unwrap_or(UNINDEXED);
        let interest = Interest::Query {
            query: Box::new(query),
            other_terms: terms.into(),
        };
        let id = table.insert(term, reader, interest);
        TrackedRead {
            table: self.clone(),
            id,
        }
    }

    /// The reads that a change may concern. One that is added meanwhile sees the change itself,
    /// because the store has it already.
    fn candidates(&self, notice: &Notice<'_, T>) -> Vec<Arc<Read<Reader, T>>> {
        let table = self.table.lock();
        if table.reads.is_empty() {
            return Vec::new();
        }
        let indexes = (table.queries > 0).then(|| table.indexes.clone());
        drop(table);
        let terms = terms_of(notice, indexes.as_deref().map_or(&[], Vec::as_slice));
        let table = self.table.lock();
        let reads = terms.into_iter().flat_map(|term| table.under(term));
        reads.cloned().collect()
    }

    /// The readers of a change, in no particular order. `passes` is the kind's predicate.
    pub(super) fn readers(&self, notice: &Notice<'_, T>, passes: impl Fn() -> bool) -> Vec<Reader> {
        let mut readers = Vec::new();
        let mut verdict = None;
        let mut passes = || *verdict.get_or_insert_with(&passes);
        for read in self.candidates(notice) {
            let is_woken = match &read.interest {
                Interest::Presence => false,
                Interest::Key(key) => *key == notice.change.key && passes(),
                Interest::Query { query, .. } => {
                    match notice.states().filter(|it| query.matches(it)).count() {
                        0 => false,
                        // It enters or leaves the results. To the reader that is a creation or a
                        // deletion, which no predicate hides.
                        1 => true,
                        _ => passes(),
                    }
                }
            };
            if is_woken {
                readers.push(read.reader.clone());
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

    pub(super) fn readers_of_presence(&self) -> Vec<Reader> {
        let table = self.table.lock();
        table
            .under(PRESENCE)
            .map(|read| read.reader.clone())
            .collect()
    }

    pub(super) fn len(&self) -> usize {
        self.table.lock().reads.len()
    }
}

impl<Reader: Send + Sync, T: Object> ReadTable for ReadTracker<Reader, T> {
    fn forget(&self, id: ReadId) {
        let mut table = self.table.lock();
        let Some(read) = table.reads.remove(&id) else {
            return;
        };
        if let Interest::Query { other_terms, .. } = &read.interest {
            table.queries -= 1;
            for &term in other_terms {
                table.reads.remove(&ReadId { term, ..id });
            }
        }
    }

    fn describe(&self, id: ReadId) -> String {
        let read = self.table.lock().reads.get(&id).cloned();
        match read.as_ref().map(|read| &read.interest) {
            Some(Interest::Presence) => format!("{}: installed", self.kind),
            Some(Interest::Key(key)) => format!("{}: {key}", self.kind),
            Some(Interest::Query { query, .. }) => format!("{}: {query:?}", self.kind),
            None => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use kube::core::{Expression, Selector};

    use super::*;
    use crate::{
        object::Revision,
        store::{Change, Codec, Effect, Value},
    };

    #[test]
    fn a_change_tests_only_the_selectors_that_name_its_label() {
        let selectors: [fn(usize) -> Expression; 2] = [
            |n| Expression::In("app".into(), [format!("a{n}"), format!("b{n}")].into()),
            |n| Expression::Exists(format!("for-{n}")),
        ];
        let mut pod = Pod::default();
        let labels = [("app", "b7"), ("for-7", "")];
        pod.metadata.labels = Some(labels.map(|(k, v)| (k.into(), v.into())).into());
        let change = Change {
            key: pod.key(),
            revision: Revision::new(None, "1"),
            effect: Effect::Added(Value::Decoded(Arc::new(pod))),
            is_from_list: false,
        };
        let codec = Codec::decoded();
        let notice = Notice::new(&change, &codec);
        for readers in [1000, 10_000] {
            for selector in selectors {
                let tracker = ReadTracker::<usize, Pod>::new("pods");
                let query = |n| Query::all().selector(Selector::from(selector(n)));
                let track = |n| tracker.track_query(n, query(n));
                let reads: Vec<_> = (0..readers).map(track).collect();
                assert_eq!(tracker.candidates(&notice).len(), 1);
                assert_eq!(tracker.readers(&notice, || true), [7]);
                drop(reads);
                assert_eq!(tracker.len(), 0);
            }
        }
    }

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
