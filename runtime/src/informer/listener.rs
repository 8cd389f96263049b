//! Listeners: the runtime's own callbacks, which see every change right after the store has it.

use crate::{
    object::Object,
    store::{Change, Codec, Decodability, Effect, View},
};

pub(crate) trait Listener<K: Object>: Send + Sync {
    /// Runs on the informer's task, so it must be quick.
    fn notify(&self, notice: &Notice<'_, K>);

    /// An object has stopped decoding, or one that did not decode was fixed or deleted. The store
    /// keeps the last state that decoded, so that need not come with a change.
    fn decodability_changed(&self, _key: &K::Key, _now: Decodability) {}

    /// The collection itself has come or gone, perhaps with no objects.
    fn presence_changed(&self) {}

    /// The store has taken a list. It tells nothing of an object that came and went before it.
    fn listed(&self) {}
}

/// A change whose objects are decoded at most once, and only as far as a listener looks.
pub(crate) struct Notice<'a, K: Object> {
    pub(crate) change: &'a Change<K>,
    pub(crate) before: Option<View<'a, K>>,
    pub(crate) after: Option<View<'a, K>>,
    /// What the store held of a deleted object, if the source told a later state.
    cached: Option<View<'a, K>>,
}

impl<'a, K: Object> Notice<'a, K> {
    pub(crate) fn new(change: &'a Change<K>, codec: &'a Codec<K>) -> Self {
        let (before, after, cached) = match &change.effect {
            Effect::Added(new) => (None, Some(new), None),
            Effect::Updated(old, new) => (Some(old), Some(new), None),
            Effect::Deleted { last, cached, .. } => (Some(last), None, cached.as_ref()),
        };
        let view = |value| View::new(value, codec);
        Self {
            change,
            before: before.map(view),
            after: after.map(view),
            cached: cached.map(view),
        }
    }

    /// Every state that somebody may have seen or be told of.
    pub(crate) fn states(&self) -> impl Iterator<Item = &View<'a, K>> {
        self.before.iter().chain(&self.after).chain(&self.cached)
    }
}
