//! Which objects exist, at which `resourceVersion`s, and the recent changes to them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::served::Served;

/// How far a watch may fall behind before it gets a 410.
const HISTORY: usize = 1 << 20;
/// How many paged lists of different versions can be under way.
const SNAPSHOTS: usize = 8;

/// The protobuf messages of pods, by `resourceVersion`. No two pods share one.
pub(super) type Encoded = BTreeMap<u64, Vec<u8>>;

/// What a source shares with its connections. `state` is the only lock.
pub(super) struct Shared {
    pub(super) served: Served,
    pub(super) encoded: Arc<Encoded>,
    pub(super) state: Mutex<State>,
    pub(super) changed: Notify,
}

pub(super) struct State {
    /// Objects are deleted oldest first, so the present ones are numbered from here without a gap.
    first: u64,
    versions: VecDeque<u64>,
    version: u64,
    /// Consecutive versions, ending at `version`.
    history: VecDeque<Change>,
    snapshots: VecDeque<Arc<Snapshot>>,
    /// Whether a watch has caught up since the last compaction.
    pub(super) watched: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Change {
    pub(super) kind: &'static str,
    pub(super) number: u64,
    pub(super) version: u64,
}

pub(super) struct Snapshot {
    pub(super) version: u64,
    first: u64,
    pub(super) versions: Vec<u64>,
}

impl Snapshot {
    /// The objects at these places, as if each had just been added.
    pub(super) fn added(&self, places: Range<usize>) -> Vec<Change> {
        let added = |place: usize| Change {
            kind: "ADDED",
            number: self.first + place as u64,
            version: self.versions[place],
        };
        places.map(added).collect()
    }
}

impl State {
    pub(super) fn new(objects: u64) -> Self {
        let (history, snapshots) = Default::default();
        Self {
            first: 0,
            versions: (1..=objects).collect(),
            version: objects + 1,
            history,
            snapshots,
            watched: false,
        }
    }

    pub(super) fn create(&mut self) -> u64 {
        let number = self.first + self.versions.len() as u64;
        self.record("ADDED", number);
        self.versions.push_back(self.version);
        number
    }

    pub(super) fn update(&mut self, place: u64) {
        let Some(place) = place.checked_rem(self.versions.len() as u64) else {
            return;
        };
        self.record("MODIFIED", self.first + place);
        self.versions[place as usize] = self.version;
    }

    pub(super) fn delete_oldest(&mut self) {
        if self.versions.pop_front().is_some() {
            self.record("DELETED", self.first);
            self.first += 1;
        }
    }

    /// Moves on by a version, as a write to another kind would, and forgets how to get there.
    pub(super) fn compact(&mut self) {
        self.version += 1;
        self.history.clear();
        self.snapshots.clear();
        self.watched = false;
    }

    /// The changes after `version`, or `None` if some are forgotten.
    pub(super) fn changes_after(&self, version: u64) -> Option<impl Iterator<Item = Change>> {
        let behind = self.version.saturating_sub(version) as usize;
        Some(
            self.history
                .range(self.history.len().checked_sub(behind)?..)
                .copied(),
        )
    }

    /// The present state, which stays available for further pages.
    pub(super) fn snapshot(&mut self) -> Arc<Snapshot> {
        self.snapshot_at(self.version).unwrap_or_else(|| {
            let versions = self.versions.iter().copied().collect();
            let snapshot = Arc::new(Snapshot {
                version: self.version,
                first: self.first,
                versions,
            });
            self.snapshots.truncate(SNAPSHOTS - 1);
            self.snapshots.push_front(snapshot.clone());
            snapshot
        })
    }

    pub(super) fn snapshot_at(&self, version: u64) -> Option<Arc<Snapshot>> {
        self.snapshots
            .iter()
            .find(|snapshot| snapshot.version == version)
            .cloned()
    }

    fn record(&mut self, kind: &'static str, number: u64) {
        self.version += 1;
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(Change {
            kind,
            number,
            version: self.version,
        });
    }
}
