//! Which reconcile of this manager caused a change, if one did.
//!
//! A key needs this to tell the watch events of its own writes from news, and the loop guard to see
//! keys that wake each other.

use std::{
    cell::Cell,
    collections::BTreeMap,
    hash::Hash,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    object::{Revision, digest},
    recent::Recent,
};

/// How many steps back a lineage goes, and so the longest cycle of keys that is recognised.
pub(crate) const LINEAGE_STEPS: usize = 7;
/// The event of a write that is forgotten counts as news, which is the safe mistake.
const REMEMBERED_WRITES: usize = 16_384;
const REMEMBERED_NAMES: usize = 1024;
/// A task that a run has spawned and that writes later than this has news for its key.
const LATE: Duration = Duration::from_secs(1);

/// A digest of one key of one controller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Author(u32);

impl Author {
    pub(crate) fn new(controller: &str, key: impl Hash) -> Self {
        Self(digest((controller, key)) as u32)
    }
}

/// A run and the runs before it, each of which woke the next by a write.
#[derive(Clone, Copy)]
pub(crate) struct Lineage {
    /// The latest first. A short lineage repeats its earliest.
    authors: [Author; LINEAGE_STEPS],
    /// How many there have been since something outside this manager woke a key.
    pub(crate) depth: u32,
}

impl Lineage {
    /// That of a run of `author` that `cause` has woken.
    pub(crate) fn new(author: Author, cause: Option<Self>) -> Self {
        let mut authors = [author; LINEAGE_STEPS];
        let Some(cause) = cause else {
            return Self { authors, depth: 1 };
        };
        authors[1..].copy_from_slice(&cause.authors[..LINEAGE_STEPS - 1]);
        let depth = cause.depth.saturating_add(1);
        Self { authors, depth }
    }

    pub(crate) fn author(&self) -> Author {
        self.authors[0]
    }

    pub(crate) fn includes(&self, author: Author) -> bool {
        self.authors.contains(&author)
    }
}

/// The run that a write came from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) lineage: Lineage,
    /// It is certain, and the run knew of the write. Otherwise it may be news even to that key.
    pub(crate) is_exact: bool,
}

struct CurrentRun {
    lineage: Lineage,
    has_written: Cell<bool>,
}

tokio::task_local! {
    static CURRENT_RUN: CurrentRun;
}

/// Makes `lineage` the origin of what `run` writes, through any client of the manager.
/// `has_written` is set if it writes and ends.
pub(crate) fn as_run<T>(
    lineage: Lineage,
    has_written: &mut bool,
    run: impl Future<Output = T> + Unpin,
) -> impl Future<Output = T> {
    let current = CurrentRun {
        lineage,
        has_written: Cell::new(false),
    };
    CURRENT_RUN.scope(current, async move {
        let output = run.await;
        *has_written = CURRENT_RUN.with(|current| current.has_written.get());
        output
    })
}

/// The run that a client was made for. It goes with the client to other tasks.
pub(crate) struct ClientOwner {
    lineage: Lineage,
    ended: OnceLock<Instant>,
}

impl ClientOwner {
    pub(crate) fn new(lineage: Lineage) -> Self {
        Self {
            lineage,
            ended: OnceLock::new(),
        }
    }

    pub(crate) fn end(&self) {
        self.ended.get_or_init(Instant::now);
    }
}

/// The origin of a write that this task begins now.
pub(super) fn current_origin(owner: Option<&ClientOwner>) -> Option<Origin> {
    let of_task = CURRENT_RUN.try_with(|current| {
        current.has_written.set(true);
        Origin {
            lineage: current.lineage,
            is_exact: true,
        }
    });
    let of_client = owner.map(|owner| Origin {
        lineage: owner.lineage,
        is_exact: owner.ended.get().is_none_or(|ended| ended.elapsed() < LATE),
    });
    of_task.ok().or(of_client)
}

/// A write that is under way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct InFlightId {
    /// The digest of its key.
    object: u64,
    serial: u64,
}

/// The origins of a manager's latest writes. Nothing else is locked while one of its locks is.
pub(crate) struct Authorship {
    by_revision: Recent<Origin>,
    /// By author and uid: the depth of that author's last write to that object.
    last_writes: Recent<u32>,
    /// A watch event can arrive before the reply to its write.
    in_flight: Mutex<BTreeMap<InFlightId, Lineage>>,
    last_serial: AtomicU64,
    names: Recent<Arc<str>>,
}

impl Authorship {
    pub(super) fn new() -> Self {
        Self {
            by_revision: Recent::new(REMEMBERED_WRITES),
            last_writes: Recent::new(REMEMBERED_WRITES),
            in_flight: Mutex::default(),
            last_serial: AtomicU64::new(0),
            names: Recent::new(REMEMBERED_NAMES),
        }
    }

    pub(super) fn begin(&self, key: impl Hash, origin: Origin) -> InFlightId {
        let id = InFlightId {
            object: digest(key),
            serial: self.last_serial.fetch_add(1, SeqCst),
        };
        self.in_flight.lock().insert(id, origin.lineage);
        id
    }

    /// `written` is the state that the write made, if that is known.
    pub(super) fn end(&self, id: InFlightId, origin: Origin, written: Option<Revision>) {
        if let Some(revision) = written {
            // A later write that gets the same revision has changed nothing.
            if !self.by_revision.contains(revision) {
                self.by_revision.put(revision, origin);
            }
            let Origin { lineage, .. } = origin;
            self.last_writes
                .put((lineage.author(), revision.uid), lineage.depth);
        }
        self.in_flight.lock().remove(&id);
    }

    /// `object` is the digest of the changed object's key.
    pub(crate) fn origin_of(&self, object: u64, revision: Revision) -> Option<Origin> {
        // Looked at first, because a write leaves here only after it is in `by_revision`.
        let presumed = {
            let in_flight = self.in_flight.lock();
            let first = in_flight.range(InFlightId { object, serial: 0 }..).next();
            first
                .filter(|(id, _)| id.object == object)
                .map(|(_, lineage)| Origin {
                    lineage: *lineage,
                    is_exact: false,
                })
        };
        self.by_revision.get(revision).or(presumed)
    }

    /// The depth of the last write of `author` to the object with this uid.
    pub(crate) fn last_write(&self, author: Author, uid: u64) -> Option<u32> {
        self.last_writes.get((author, uid))
    }

    pub(crate) fn set_name(&self, author: Author, name: String) {
        self.names.put(author, name.into());
    }

    pub(crate) fn name_of(&self, author: Author) -> Option<Arc<str>> {
        self.names.get(author)
    }
}
