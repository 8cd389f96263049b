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
        let table = Table { reads: BTreeMap::new(), indexes: Vec::new(), queries: 0, serial: 0 };
        Arc::new(Self { kind: kind.to_owned(), table: Mutex::new(table) })
    }

    pub(super) fn track_key(self: &Arc<Self>, reader: Reader, key: T::Key) -> Read {
        self.track(digest(&key), reader, Interest::Key(key))
    }

    pub(super) fn track_query(self: &Arc<Self>, reader: Reader, query: Query<T>) -> Read {
        self.track(query.lookup().map_or(EVERYTHING, |(_, term)| term), reader, Interest::Query(query))
    }

    fn track(self: &Arc<Self>, term: Term, reader: Reader, interest: Interest<T>) -> Read {
        let mut table = self.table.lock();
        if let Interest::Query(query) = &interest {
            table.queries += 1;
            let is_new = |(index, _): &(&AnyIndex<T>, Term)| table.indexes.iter().all(|known| known.id != index.id);
            let new = query.lookup().filter(is_new).map(|(index, _)| index.clone());
            table.indexes.extend(new);
        }
        table.serial += 1;
        let id = (term, table.serial);
        table.reads.insert(id, (reader, interest));
        Read { tracker: self.clone(), id }
    }

    /// Adds the readers of a change, in no particular order. `passes` is the kind's predicate; an object that enters
    /// or leaves a query's results is a creation or a deletion to its reader, so that is never hidden.
    pub(super) fn readers(&self, notice: &Notice<'_, T>, passes: impl Fn() -> bool, readers: &mut Vec<Reader>) {
        let (table, key) = (self.table.lock(), &notice.change.key);
        if table.reads.is_empty() {
            return;
        }
        let mut terms = vec![digest(key), EVERYTHING];
        if table.queries > 0 {
            terms.extend(
                notice
                    .objects()
                    .flat_map(|object| table.indexes.iter().flat_map(move |index| index.terms(key, object))),
            );
        }
        terms.sort_unstable();
        terms.dedup();
        let mut verdict = None;
        let mut passes = || *verdict.get_or_insert_with(&passes);
        for (_, (reader, interest)) in
            terms.into_iter().flat_map(|term| table.reads.range((term, 0)..=(term, u64::MAX)))
        {
            let woken = match interest {
                Interest::Key(read) => read == key && passes(),
                Interest::Query(query) => match notice.objects().filter(|object| query.matches(object)).count() {
                    0 => false,
                    1 => true,
                    _ => passes(),
                },
            };
            readers.extend(woken.then(|| reader.clone()));
        }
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
