//! Listeners: the runtime's own callbacks, which see every change right after the store has it.

use std::{cell::OnceCell, sync::Arc};

use crate::{
    object::Object,
    store::{Change, Codec, Decodability, Effect},
};

pub(crate) trait Listener<K: Object>: Send + Sync {
    /// Runs on the informer's task, so it must be quick.
    fn notify(&self, notice: &Notice<'_, K>);

    /// An object has stopped decoding, or one that did not decode was fixed or deleted. The store
    /// keeps the last state that decoded, so that need not come with a change.
    fn decodability_changed(&self, _key: &K::Key, _now: Decodability) {}
}

/// A change whose objects are decoded at most once, and only if a listener looks.
pub(crate) struct Notice<'a, K: Object> {
    pub(crate) change: &'a Change<K>,
    codec: &'a Codec<K>,
    before: OnceCell<Arc<K>>,
    /// The new state, or for a deletion the one that the store held.
    other: OnceCell<Arc<K>>,
}

impl<'a, K: Object> Notice<'a, K> {
    pub(crate) fn new(change: &'a Change<K>, codec: &'a Codec<K>) -> Self {
        Self {
            change,
            codec,
            before: OnceCell::new(),
            other: OnceCell::new(),
        }
    }

    pub(crate) fn before(&self) -> Option<&K> {
        match &self.change.effect {
            Effect::Added(_) => None,
            Effect::Updated(old, _) | Effect::Deleted { last: old, .. } => {
                Some(self.before.get_or_init(|| self.codec.decode(old)))
            }
        }
    }

    pub(crate) fn after(&self) -> Option<&K> {
        match &self.change.effect {
            Effect::Added(new) | Effect::Updated(_, new) => {
                Some(self.other.get_or_init(|| self.codec.decode(new)))
            }
            Effect::Deleted { .. } => None,
        }
    }

    /// Every state that somebody may have seen or be told of.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &K> {
        let other = match &self.change.effect {
            Effect::Deleted {
                cached: Some(cached),
                ..
            } => Some(&**self.other.get_or_init(|| self.codec.decode(cached))),
            _ => self.after(),
        };
        self.before().into_iter().chain(other)
    }
}
