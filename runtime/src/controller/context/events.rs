//! Kubernetes Events about the reconciled object.

use super::state::Context;
use crate::{
    cluster::Kind,
    controller::events::{EventType, Occurrence, Subject},
};

impl<K: Kind> Context<K> {
    /// Records a `Normal` Event, or counts it again if it has been recorded before. `reason` is one
    /// CamelCase word.
    ///
    /// It returns at once, and the Event is written in the background. After a burst of 25 about one
    /// object, those with the same reason are merged. Events are best effort: a failure is logged,
    /// and does not fail the reconcile.
    pub async fn event(&self, reason: &str, message: impl AsRef<str>) {
        self.record(EventType::Normal, reason, message.as_ref());
    }

    /// Like [`event`](Self::event), for a `Warning`.
    pub async fn warning(&self, reason: &str, message: impl AsRef<str>) {
        self.record(EventType::Warning, reason, message.as_ref());
    }

    fn record(&self, event_type: EventType, reason: &str, message: &str) {
        let uid = match &*self.seen.lock() {
            Some(seen) => seen.object.meta().uid.clone(),
            None => None,
        };
        let subject = Subject {
            key: self.key().clone(),
            uid,
        };
        let occurrence = Occurrence::new(event_type, reason, message, self.now());
        self.controller.events.record(subject, occurrence);
    }
}
