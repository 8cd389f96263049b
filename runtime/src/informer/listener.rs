//! Listeners: the runtime's own callbacks, which see every change right after the store has it.

use std::{
    cell::OnceCell,
    sync::{Arc, Weak},
};

use super::{Informer, Shared, fifo::DeltaFifo};
use crate::{
    error::contain,
    object::Object,
    store::{Change, Codec, Effect, State},
};

/// A change whose objects are decoded at most once, and only if a listener looks.
pub(crate) struct Notice<'a, K: Object> {
    pub(crate) change: &'a Change<K>,
    codec: &'a Codec<K>,
    old: OnceCell<Arc<K>>,
    new: OnceCell<Arc<K>>,
}

impl<K: Object> Notice<'_, K> {
    pub(crate) fn before(&self) -> Option<&K> {
        match &self.change.effect {
            Effect::Added(_) => None,
            Effect::Updated(old, _) | Effect::Deleted { last: old, .. } => {
                Some(self.old.get_or_init(|| self.codec.decode(old)))
            }
        }
    }

    pub(crate) fn after(&self) -> Option<&K> {
        match &self.change.effect {
            Effect::Added(new) | Effect::Updated(_, new) => {
                Some(self.new.get_or_init(|| self.codec.decode(new)))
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
            } => Some(&**self.new.get_or_init(|| self.codec.decode(cached))),
            _ => self.after(),
        };
        self.before().into_iter().chain(other)
    }
}

pub(crate) trait Listener<K: Object>: Send + Sync {
    /// Runs on the informer's task, so it must be quick.
    fn notify(&self, notice: &Notice<'_, K>);

    /// An object was set aside, or no longer is because it was mended or deleted. That need not be a change.
    fn turned(&self, _key: &K::Key, _mended: bool) {}
}

pub(super) type Listeners<K> = Vec<Weak<dyn Listener<K>>>;

impl<K: Object> Informer<K> {
    /// Shows `replay` the current state, and `listener` every change after that state for as long as it lives.
    pub(crate) fn listen(&self, listener: Weak<dyn Listener<K>>, replay: impl FnOnce(&State<K>)) {
        let mut listeners = self.0.listeners.lock();
        replay(&self.0.store.read());
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
    }

    /// Shows `look` a state of which every listener has been told.
    pub(super) fn between_changes(&self, look: impl FnOnce(&State<K>)) {
        let _no_drain = self.0.listeners.lock();
        look(&self.0.store.read());
    }
}

impl<K: Object> Shared<K> {
    /// Applies everything in the FIFO, and then tells the listeners.
    pub(super) fn drain(&self) {
        let registered = self.listeners.lock();
        let listeners: Vec<_> = registered.iter().filter_map(Weak::upgrade).collect();
        let (codec, mut changes) = (self.store.codec(), Vec::new());
        let fifo = std::mem::replace(&mut *self.fifo.lock(), DeltaFifo::new());
        let mut state = self.store.write();
        fifo.apply(&mut state, codec, &mut |change| {
            self.metrics.changed(&change.effect);
            if !listeners.is_empty() {
                changes.push(change);
            }
        });
        let turned = std::mem::take(&mut state.turned);
        drop(state);
        for change in changes {
            let notice = Notice {
                change: &change,
                codec,
                old: OnceCell::new(),
                new: OnceCell::new(),
            };
            for listener in &listeners {
                if contain(|| listener.notify(&notice)).is_none() {
                    tracing::error!(informer = self.name, key = %change.key, "a listener panicked on a change");
                }
            }
        }
        for (key, mended) in turned {
            listeners
                .iter()
                .for_each(|listener| listener.turned(&key, mended));
        }
        drop(registered);
        self.applied.raise();
    }
}
