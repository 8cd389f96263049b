//! A backend that the program itself feeds.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    sync::Arc,
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{ListerWatcher, SourceError, SourceEvent, SourceStream, async_trait};
use crate::{notifier::Notifier, object::Object};

/// A watch that falls further behind than this lists again.
const HISTORY: usize = 4096;

/// A collection in memory. Clones are handles to the same collection: give one to an informer, and
/// write to another.
///
/// See [`Store`](crate::Store) for an example.
pub struct Memory<K: Object>(Arc<Shared<K>>);

struct Shared<K: Object> {
    state: Mutex<State<K>>,
    changed: Notifier,
}

/// The objects, and enough of their recent changes for a watch to resume.
///
/// Invariant: each change raises `version` by one, and `history` has the latest of them without a
/// gap. So a version is a position, counted from the end of `history`.
///
/// Locks: only the mutex round it. Objects are cloned and compared, and watchers woken, outside it.
struct State<K: Object> {
    objects: BTreeMap<K::Key, Stored<K>>,
    history: VecDeque<Change<K>>,
    version: u64,
}

#[derive(Clone)]
struct Stored<K> {
    object: Arc<K>,
    /// The version of its last change.
    version: u64,
}

#[derive(Clone)]
enum Change<K: Object> {
    Inserted(Arc<K>),
    Removed(K::Key),
}

impl<K: Object> State<K> {
    fn record(&mut self, change: Change<K>) {
        self.version += 1;
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(change);
    }

    /// Where in `history` the change after `version` is or will be. `None` if that change is no
    /// longer kept, or if `version` has not been reached.
    fn position_after(&self, version: u64) -> Option<usize> {
        let behind = self.version.checked_sub(version)?;
        self.history.len().checked_sub(behind as usize)
    }
}

impl<K: Object + Clone> Memory<K> {
    /// An empty collection.
    pub fn new() -> Self {
        let state = State {
            objects: BTreeMap::new(),
            history: VecDeque::new(),
            version: 0,
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            changed: Notifier::default(),
        }))
    }

    /// Adds or replaces an object.
    pub fn insert(&self, object: K) {
        let key = object.key();
        let object = Arc::new(object);
        let mut state = self.0.state.lock();
        state.record(Change::Inserted(object.clone()));
        let version = state.version;
        state.objects.insert(key, Stored { object, version });
        drop(state);
        self.0.changed.notify();
    }

    /// Removes an object, if it exists.
    pub fn remove(&self, key: &K::Key) {
        let mut state = self.0.state.lock();
        if state.objects.remove(key).is_none() {
            return;
        }
        state.record(Change::Removed(key.clone()));
        drop(state);
        self.0.changed.notify();
    }

    fn get(&self, key: &K::Key) -> Option<Arc<K>> {
        let state = self.0.state.lock();
        state.objects.get(key).map(|stored| stored.object.clone())
    }

    /// Makes the collection equal to `objects`, recording only the differences.
    pub(super) fn replace(&self, objects: Vec<K>)
    where
        K: PartialEq,
    {
        let wanted: BTreeMap<_, _> = objects
            .into_iter()
            .map(|object| (object.key(), object))
            .collect();
        let gone: Vec<_> = {
            let state = self.0.state.lock();
            let keys = state.objects.keys();
            keys.filter(|key| !wanted.contains_key(key))
                .cloned()
                .collect()
        };
        for key in &gone {
            self.remove(key);
        }
        for (key, object) in wanted {
            if self.get(&key).as_deref() != Some(&object) {
                self.insert(object);
            }
        }
    }

    /// The change after `version`, if there is one yet.
    pub(super) fn next_after(&self, version: u64) -> Option<Result<SourceEvent<K>, SourceError>> {
        let state = self.0.state.lock();
        let Some(position) = state.position_after(version) else {
            let error = SourceError::relist("the watch fell behind the history");
            return Some(Err(error));
        };
        let change = state.history.get(position)?.clone();
        drop(state);
        let version = (version + 1).to_string();
        let event = match change {
            Change::Inserted(object) => SourceEvent::Changed {
                object: K::clone(&object),
                version,
            },
            Change::Removed(key) => SourceEvent::Deleted {
                key,
                last: None,
                version,
            },
        };
        Some(Ok(event))
    }
}

pub(super) fn parse_version(version: &str) -> Result<u64, SourceError> {
    version
        .parse()
        .map_err(|_| SourceError::relist("the version is not from this source"))
}

#[async_trait]
impl<K: Object + Clone> ListerWatcher<K> for Memory<K> {
    async fn list(&self) -> Result<SourceStream<K>, SourceError> {
        let state = self.0.state.lock();
        let objects: Vec<_> = state.objects.values().cloned().collect();
        let changed = |stored: Stored<K>| SourceEvent::Changed {
            object: K::clone(&stored.object),
            version: stored.version.to_string(),
        };
        let end = SourceEvent::Listed {
            version: state.version.to_string(),
        };
        let events = objects.into_iter().map(changed).chain([end]);
        Ok(stream::iter(events.map(Ok)).boxed())
    }

    async fn watch(&self, after: &str) -> Result<SourceStream<K>, SourceError> {
        let next = |(memory, version): (Self, u64)| async move {
            let changed = &memory.0.changed;
            let event = changed.wait_for(|| memory.next_after(version)).await;
            Some((event, (memory, version + 1)))
        };
        Ok(stream::unfold((self.clone(), parse_version(after)?), next).boxed())
    }
}

impl<K: Object + Clone> Default for Memory<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Object> Clone for Memory<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Object> fmt::Debug for Memory<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").finish_non_exhaustive()
    }
}
