//! What all the runs of one controller share.

use std::sync::Arc;

use prometheus::Histogram;

use crate::{
    clock::Clock,
    cluster::{Cache, Cluster, Grant},
    controller::{events::EventRecorder, keys::KeyStates, trigger::AnyKindHandler},
    object::Object,
    recent::Recent,
};

const REMEMBERED_OBJECTS: usize = 16_384;
const REMEMBERED_MISTAKES: usize = 4096;

/// All that a reconcile can reach of its controller. It is fixed when the controller is built.
pub(crate) struct ControllerHandles<K: Object> {
    /// Also its field manager.
    pub(crate) name: String,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) clock: Clock,
    pub(crate) grants: Vec<Grant>,
    /// It has no `finalizer` and its own kind in `writes`, so its `reconcile` may have the work of a
    /// `cleanup`.
    pub(crate) may_keep_a_finalizer: bool,
    pub(crate) reconciled: Arc<Cache<K>>,
    /// One for each declared type, the reconciled one too.
    pub(crate) kinds: Vec<Arc<dyn AnyKindHandler<K>>>,
    pub(crate) keys: Arc<KeyStates<K>>,
    /// How long reads wait for this process's writes.
    pub(crate) write_wait: Histogram,
    pub(crate) events: Arc<EventRecorder>,
    pub(crate) memory: WriteMemory,
}

/// What the write helpers remember between runs. Forgetting costs a request or a repeated message.
pub(crate) struct WriteMemory {
    /// The uids and `resourceVersion`s at which the reconciled type held all of the status.
    pub(super) whole_statuses: Recent,
    /// The applies whose own uid or `resourceVersion` was refused.
    pub(super) refused_preconditions: Recent,
    /// What has been warned of, such as a kind with a child outside its cache.
    pub(super) warnings: Recent,
}

impl Default for WriteMemory {
    fn default() -> Self {
        Self {
            whole_statuses: Recent::new(REMEMBERED_OBJECTS),
            refused_preconditions: Recent::new(REMEMBERED_MISTAKES),
            warnings: Recent::new(REMEMBERED_MISTAKES),
        }
    }
}
