//! Turns each change of the reconciled kind into that object's key.

use std::sync::Arc;

use super::predicate::{Predicate, passes};
use crate::{
    controller::keys::{KeyStates, Trigger},
    informer::{Informer, Listener, Notice},
    object::Object,
    store::{Decodability, Effect, View},
};

/// controller-runtime's `EnqueueRequestForObject`.
pub(crate) struct OwnKindHandler<K: Object> {
    pub(crate) keys: Arc<KeyStates<K>>,
    pub(crate) predicate: Option<Predicate<K>>,
    /// Set if the controller has an `on_deleted`.
    pub(crate) wants_last_state: bool,
    /// Set if an object can leave a selector with our finalizer on it.
    pub(crate) can_strand_finalizer: bool,
}

impl<K: Object> OwnKindHandler<K> {
    /// Queues every cached key, and hears of every change from then on.
    pub(crate) fn attach(self: &Arc<Self>, informer: &Informer<K>) {
        informer.listen(Arc::downgrade(self) as _, |state| {
            for (key, _) in state.ordered(|_, _| true) {
                self.keys.start(key.clone());
            }
        });
    }
}

impl<K: Object> Listener<K> for OwnKindHandler<K> {
    fn notify(&self, notice: &Notice<'_, K>) {
        let key = notice.change.key.clone();
        let cause = self.keys.cause_of(notice.change);
        match &notice.change.effect {
            Effect::Added(_) => self.keys.wake(key, Trigger::Plain("created"), cause),
            Effect::Updated(..) => {
                if passes(self.predicate.as_ref(), notice) {
                    // The `cleanup` must run even if the key itself asked for the deletion.
                    let cause = cause.filter(|it| it.origin.is_none() || !begins_deletion(notice));
                    self.keys.wake(key, Trigger::Plain("changed"), cause);
                }
            }
            Effect::Deleted { last, missed, .. } => {
                // With a finalizer, a real deletion sets the `deletionTimestamp` first.
                let was_not_deleted = || !is_terminating(&notice.before);
                if self.can_strand_finalizer
                    && !missed
                    && was_not_deleted()
                    && self.keys.is_ours(&key)
                {
                    tracing::warn!(
                        %key,
                        "the object left the selector with our finalizer; \
                         it cannot be deleted until it matches again"
                    );
                }
                let before = notice.before.as_ref().filter(|_| self.wants_last_state);
                self.keys.deleted(key, before.map(|view| (last, view)));
            }
        }
    }

    fn decodability_changed(&self, key: &K::Key, now: Decodability) {
        if now == Decodability::Fixed {
            self.keys.wake(key.clone(), Trigger::Plain("mended"), None);
        }
    }
}

fn begins_deletion<K: Object>(notice: &Notice<'_, K>) -> bool {
    is_terminating(&notice.after) && !is_terminating(&notice.before)
}

fn is_terminating<K: Object>(state: &Option<View<'_, K>>) -> bool {
    state.as_ref().is_some_and(View::is_terminating)
}
