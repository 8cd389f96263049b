//! What passes from the cluster and the test to the task of a `Nodes`.

use std::{fmt, sync::Arc};

use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::storage::Change;

pub(super) type Hold = Arc<dyn Fn(&Pod) -> bool + Send + Sync>;

/// Its locks may be taken under the cluster's, and none is taken under them.
#[derive(Default)]
pub(crate) struct Feed {
    news: Mutex<News>,
    pub(super) arrived: Notify,
    pub(super) holds: Mutex<Vec<Hold>>,
}

#[derive(Default)]
pub(super) struct News {
    pub(super) changes: Vec<Arc<Change>>,
    /// Storage was replaced as a whole.
    pub(super) is_reset: bool,
    /// The held pods are to be looked at again.
    pub(super) is_released: bool,
}

impl Feed {
    pub(super) fn send(&self, add: impl FnOnce(&mut News)) {
        add(&mut self.news.lock());
        self.arrived.notify_one();
    }

    pub(super) fn take(&self) -> News {
        std::mem::take(&mut self.news.lock())
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}
