//! The watch caches, as far as clients notice them: they take a moment to start, and on an old etcd
//! they trail it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Call, Verb};
use crate::fake::{base::Failure, kinds::Kind, storage::Storage};

/// How long a server takes to load the CRDs, and after that a cache to fill.
const MOMENT: Duration = Duration::from_secs(1);

/// How the server answers a watch with `sendInitialEvents=true`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StreamingLists {
    /// It serves it.
    #[default]
    Served,
    /// It answers 422, as with the `WatchList` feature gate off.
    Refused,
    /// It answers 200 and then sends an `ERROR` event with code 500, as on an old etcd 3.4. As
    /// there, a quiet kind also gets no bookmarks, and a read of it at a `resourceVersion` that
    /// only other kinds have reached times out.
    RefusedInStream,
}

/// When the caches last started. They hold no objects: reads come from storage, and this only
/// decides which to refuse.
pub(crate) struct Caches {
    pub(super) streaming_lists: StreamingLists,
    server_started: Option<Instant>,
    /// The collections whose cache has started anew on its own.
    started: BTreeMap<Arc<str>, Instant>,
}

impl Caches {
    /// They are ready at once.
    pub(crate) fn new(streaming_lists: StreamingLists) -> Self {
        Self {
            streaming_lists,
            server_started: None,
            started: BTreeMap::new(),
        }
    }

    pub(crate) fn restart_all(&mut self) {
        self.server_started = Some(Instant::now());
    }

    pub(crate) fn restart(&mut self, collection: Arc<str>) {
        self.started.retain(|_, at| at.elapsed() < MOMENT);
        self.started.insert(collection, Instant::now());
    }

    pub(super) fn check_ready(&self, kind: &Kind, call: &Call) -> Result<(), Failure> {
        let within =
            |start: Option<&Instant>, span| start.is_some_and(|start| start.elapsed() < span);
        if kind.is_custom() && within(self.server_started.as_ref(), MOMENT) {
            let why = "the request has been made before all known HTTP paths \
                have been installed, please try again";
            return Err(Failure::new(503, why).detail("retryAfterSeconds", 5));
        }
        let filling = within(self.server_started.as_ref(), 2 * MOMENT)
            || within(self.started.get(&kind.collection), MOMENT);
        // A list with a limit can go to etcd instead.
        let needs_cache = match call.verb {
            Verb::Watch => true,
            Verb::List => !call.flag("limit"),
            _ => false,
        };
        if filling && needs_cache {
            return Err(
                Failure::new(429, "storage is (re)initializing").detail("retryAfterSeconds", 1)
            );
        }
        Ok(())
    }

    /// The revision that a kind's cache has reached. An old etcd reports no progress, so only the
    /// kind's own changes move it.
    pub(crate) fn revision(&self, storage: &Storage, collection: &str) -> u64 {
        match self.streaming_lists {
            StreamingLists::RefusedInStream => storage.latest_change(collection),
            StreamingLists::Served | StreamingLists::Refused => storage.revision,
        }
    }
}
