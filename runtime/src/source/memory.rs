//! A backend that the program itself feeds.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    sync::Arc,
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{ListerWatcher, SourceError, SourceEvent, SourceStream, async_trait};
use crate::{object::Object, signal::Signal};

/// A watch that falls further behind than this lists again.
const HISTORY: usize = 4096;

/// A collection in memory. Clones are handles to the same collection: give one to an informer, and write to another.
///
/// See [`Store`](crate::Store) for an example.
pub struct Memory<K: Object>(Arc<Shared<K>>);

struct Shared<K: Object> {
    state: Mutex<State<K>>,
    changed: Signal,
}

struct State<K: Object> {
    objects: BTreeMap<K::Key, (Arc<K>, u64)>,
    /// The changes up to `version`. `None` is a deletion.
    history: VecDeque<(K::Key, Option<Arc<K>>)>,
    version: u64,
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
            changed: Signal::default(),
        }))
    }

    /// Adds or replaces an object.
    pub fn insert(&self, object: K) {
        self.record(object.key(), Some(Arc::new(object)));
    }

    /// Removes an object, if it exists.
    pub fn remove(&self, key: &K::Key) {
        self.record(key.clone(), None);
    }

    fn record(&self, key: K::Key, object: Option<Arc<K>>) {
        let mut state = self.0.state.lock();
        let version = state.version + 1;
        match &object {
            Some(object) => drop(state.objects.insert(key.clone(), (object.clone(), version))),
            None if state.objects.remove(&key).is_none() => return,
            None => {}
        }
        state.version = version;
        if state.history.len() == HISTORY {
            state.history.pop_front();
        }
        state.history.push_back((key, object));
        drop(state);
        self.0.changed.raise();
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
        let gone: Vec<_> = self
            .0
            .state
            .lock()
            .objects
            .keys()
            .filter(|key| !wanted.contains_key(key))
            .cloned()
            .collect();
        gone.iter().for_each(|key| self.remove(key));
        for (key, object) in wanted {
            let known = self
                .0
                .state
                .lock()
                .objects
                .get(&key)
                .map(|(known, _)| known.clone());
            if known.as_deref() != Some(&object) {
                self.insert(object);
            }
        }
    }

    /// The change after `version`, if there is one yet.
    pub(super) fn next_after(&self, version: u64) -> Option<Result<SourceEvent<K>, SourceError>> {
        let state = self.0.state.lock();
        let position = state
            .version
            .checked_sub(version)
            .and_then(|behind| state.history.len().checked_sub(behind as usize));
        let Some(position) = position else {
            return Some(Err(SourceError::relist(
                "the watch fell behind the history",
            )));
        };
        let (key, object) = state.history.get(position)?.clone();
        drop(state);
        let version = (version + 1).to_string();
        Some(Ok(match object {
            Some(object) => SourceEvent::Changed {
                object: K::clone(&object),
                version,
            },
            None => SourceEvent::Deleted {
                key,
                last: None,
                version,
            },
        }))
    }
}

pub(super) fn parse(version: &str) -> Result<u64, SourceError> {
    version
        .parse()
        .map_err(|_| SourceError::relist("the version is not from this source"))
}

#[async_trait]
impl<K: Object + Clone> ListerWatcher<K> for Memory<K> {
    async fn list(&self) -> Result<SourceStream<K>, SourceError> {
        let state = self.0.state.lock();
        let objects: Vec<_> = state.objects.values().cloned().collect();
        let changed = |(object, version): (Arc<K>, u64)| SourceEvent::Changed {
            object: K::clone(&object),
            version: version.to_string(),
        };
        let end = SourceEvent::Listed {
            version: state.version.to_string(),
        };
        Ok(stream::iter(objects.into_iter().map(changed).chain([end]).map(Ok)).boxed())
    }

    async fn watch(&self, after: &str) -> Result<SourceStream<K>, SourceError> {
        let next = |(memory, version): (Self, u64)| async move {
            let event = memory
                .0
                .changed
                .wait_for(|| memory.next_after(version))
                .await;
            Some((event, (memory, version + 1)))
        };
        Ok(stream::unfold((self.clone(), parse(after)?), next).boxed())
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
