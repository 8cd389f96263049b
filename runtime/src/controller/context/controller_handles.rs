//! What all the runs of one controller share.

use std::{num::NonZeroU64, sync::Arc};

use prometheus::{Histogram, IntCounter};

use crate::{
    clock::Clock,
    cluster::{Cache, Cluster, Grant},
    controller::{events::EventRecorder, keys::KeyStates, trigger::AnyKindHandler},
    object::{Object, Revision},
    recent::Recent,
};

const REMEMBERED_OBJECTS: usize = 16_384;
const REMEMBERED_APPLIES: usize = 65_536;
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
    /// Those of `takes_over`.
    pub(crate) old_managers: Vec<String>,
    pub(crate) reconciled: Arc<Cache<K>>,
    /// One for each declared type, the reconciled one too.
    pub(crate) kinds: Vec<Arc<dyn AnyKindHandler<K>>>,
    pub(crate) keys: Arc<KeyStates<K>>,
    /// How long reads wait for this process's writes.
    pub(crate) write_wait: Histogram,
    pub(crate) applies_sent: IntCounter,
    pub(crate) applies_skipped: IntCounter,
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
    /// By uid, API version and field manager: the last apply, if the server stored something else
    /// than its body.
    pub(super) applies: Recent<LastApply>,
    /// By kind and key: whether the last apply left nothing to take over.
    pub(super) taken_over: Recent<bool>,
}

#[derive(Clone, Copy)]
pub(super) struct LastApply {
    /// A digest of what was asked for.
    pub(super) request: u64,
    pub(super) revision: Revision,
    /// What the field manager had afterwards.
    pub(super) content: Option<NonZeroU64>,
    /// Whether the same request is known to give the same result.
    pub(super) is_repeatable: bool,
}

impl Default for WriteMemory {
    fn default() -> Self {
        Self {
            whole_statuses: Recent::new(REMEMBERED_OBJECTS),
            refused_preconditions: Recent::new(REMEMBERED_MISTAKES),
            warnings: Recent::new(REMEMBERED_MISTAKES),
            applies: Recent::new(REMEMBERED_APPLIES),
            taken_over: Recent::new(REMEMBERED_OBJECTS),
        }
    }
}
