//! Who read what of one kind. A change finds its readers through the same indexes that serve the reads.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use crate::{
    informer::Notice,
    object::{Object, digest},
    store::{AnyIndex, Query, Term},
};

/// The term of the queries that no index serves.
const EVERYTHING: Term = 0;
/// Readers of one term are counted no further.
const CROWD: usize = 32;

enum Interest<T: Object> {
    Key(T::Key),
    Query(Query<T>),
}

pub(super) struct Tracker<Reader, T: Object> {
    kind: String,
    table: Mutex<Table<Reader, T>>,
}

struct Table<Reader, T: Object> {
    reads: BTreeMap<(Term, u64), (Reader, Interest<T>)>,
    indexes: Vec<AnyIndex<T>>,
    queries: usize,
    serial: u64,
}

impl<Reader, T: Object> Table<Reader, T> {
    fn under(&self, term: Term) -> impl Iterator<Item = &(Reader, Interest<T>)> {
        self.reads
            .range((term, 0)..=(term, u64::MAX))
            .map(|(_, read)| read)
    }
}

/// One tracked read. Dropping it ends the subscription.
pub(super) struct Read {
    tracker: Arc<dyn AnyTracker>,
    id: (Term, u64),
}

trait AnyTracker: Send + Sync {
    fn forget(&self, id: (Term, u64));
    fn describe(&self, id: (Term, u64)) -> String;
}

impl<Reader: Clone + Send + 'static, T: Object> Tracker<Reader, T> {
    pub(super) fn new(kind: &str) -> Arc<Self> {
        let table = Table {
            reads: BTreeMap::new(),
            indexes: Vec::new(),
            queries: 0,
            serial: 0,
        };
        Arc::new(Self {
            kind: kind.to_owned(),
            table: Mutex::new(table),
        })
    }

    pub(super) fn track_key(self: &Arc<Self>, reader: Reader, key: T::Key) -> Read {
        self.track(
            &mut self.table.lock(),
            digest(&key),
            reader,
            Interest::Key(key),
        )
    }

    /// Any term of the query would find it. Many readers under one would all be tested on each change, so it goes
    /// under the least crowded.
    pub(super) fn track_query(self: &Arc<Self>, reader: Reader, query: Query<T>) -> Read {
        let table = &mut *self.table.lock();
        let lookup = query
            .lookups()
            .min_by_key(|(_, term)| table.under(*term).take(CROWD).count());
        let is_new = |index: &&AnyIndex<T>| table.indexes.iter().all(|known| known.id != index.id);
        let (new, term) = lookup.map_or((None, EVERYTHING), |(index, term)| {
            (Some(index).filter(is_new), term)
        });
        table.indexes.extend(new.cloned());
        table.queries += 1;
        self.track(table, term, reader, Interest::Query(query))
    }

    fn track(
        self: &Arc<Self>,
        table: &mut Table<Reader, T>,
        term: Term,
        reader: Reader,
        interest: Interest<T>,
    ) -> Read {
        table.serial += 1;
        let id = (term, table.serial);
        table.reads.insert(id, (reader, interest));
        Read {
            tracker: self.clone(),
            id,
        }
    }

    /// Adds the readers of a change, in no particular order. `passes` is the kind's predicate; an object that enters
    /// or leaves a query's results is a creation or a deletion to its reader, so that is never hidden.
    pub(super) fn readers(
        &self,
        notice: &Notice<'_, T>,
        passes: impl Fn() -> bool,
        readers: &mut Vec<Reader>,
    ) {
        let (table, key) = (self.table.lock(), &notice.change.key);
        if table.reads.is_empty() {
            return;
        }
        let mut terms = vec![digest(key), EVERYTHING];
        if table.queries > 0 {
            terms.extend(notice.objects().flat_map(|object| {
                table
                    .indexes
                    .iter()
                    .flat_map(move |index| index.terms(key, object))
            }));
        }
        terms.sort_unstable();
        terms.dedup();
        let mut verdict = None;
        let mut passes = || *verdict.get_or_insert_with(&passes);
        for (reader, interest) in terms.into_iter().flat_map(|term| table.under(term)) {
            let woken = match interest {
                Interest::Key(read) => read == key && passes(),
                Interest::Query(query) => match notice
                    .objects()
                    .filter(|object| query.matches(object))
                    .count()
                {
                    0 => false,
                    1 => true,
                    _ => passes(),
                },
            };
            readers.extend(woken.then(|| reader.clone()));
        }
    }

    /// Those who got this object by its key.
    pub(super) fn readers_of(&self, key: &T::Key) -> Vec<Reader> {
        let table = self.table.lock();
        let reads = table
            .under(digest(key))
            .filter(|read| matches!(&read.1, Interest::Key(read) if read == key));
        reads.map(|(reader, _)| reader.clone()).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.table.lock().reads.len()
    }
}

impl<Reader: Send, T: Object> AnyTracker for Tracker<Reader, T> {
    fn forget(&self, id: (Term, u64)) {
        let mut table = self.table.lock();
        if let Some((_, Interest::Query(_))) = table.reads.remove(&id) {
            table.queries -= 1;
        }
    }

    fn describe(&self, id: (Term, u64)) -> String {
        match self.table.lock().reads.get(&id) {
            Some((_, Interest::Key(key))) => format!("{}: {key}", self.kind),
            Some((_, Interest::Query(query))) => format!("{}: {query:?}", self.kind),
            None => String::new(),
        }
    }
}

impl Read {
    pub(super) fn describe(&self) -> String {
        self.tracker.describe(self.id)
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        self.tracker.forget(self.id);
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    #[test]
    fn readers_that_share_one_label_are_kept_under_the_other() {
        let tracker = Tracker::<usize, Pod>::new("pods");
        let query = |n: usize| {
            Query::namespace("shop")
                .label("component", "db")
                .label("instance", &n.to_string())
        };
        let reads: Vec<_> = (0..500).map(|n| tracker.track_query(n, query(n))).collect();
        assert!(
            reads
                .iter()
                .all(|read| tracker.table.lock().under(read.id.0).count() == 1)
        );
    }
}
