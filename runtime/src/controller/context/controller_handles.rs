//! What all the runs of one controller share.

use std::sync::Arc;

use prometheus::Histogram;

use super::event_counts::EventCounts;
use crate::{
    clock::Clock,
    cluster::{Cache, Cluster, Grant},
    controller::{keys::KeyStates, trigger::AnyKindHandler},
    object::Object,
};

/// All that a reconcile can reach of its controller. It is fixed when the controller is built.
pub(crate) struct ControllerHandles<K: Object> {
    /// Also its field manager.
    pub(crate) name: String,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) clock: Clock,
    pub(crate) grants: Vec<Grant>,
    pub(crate) reconciled: Arc<Cache<K>>,
    /// One for each declared type, the reconciled one too.
    pub(crate) kinds: Vec<Arc<dyn AnyKindHandler<K>>>,
    pub(crate) keys: Arc<KeyStates<K>>,
    /// How long reads wait for this process's writes.
    pub(crate) write_wait: Histogram,
    pub(crate) events: EventCounts,
}
