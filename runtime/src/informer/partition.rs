//! One source of an informer, and what is known of its health.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    object::Object,
    source::{Feed, Remedy, SourceError},
};

/// The share of an informer's objects that one source gives: for Kubernetes, one namespace or all
/// of them. No two partitions have a key in common, and each has a reflector of its own.
///
/// Its lists are numbered from 1 as they begin. Nothing else is locked while one of its locks is.
pub(super) struct Partition<K: Object> {
    pub(super) source: Box<dyn Feed<K>>,
    lists_begun: AtomicU64,
    /// The reflector lists again while this is ahead of `lists_begun`.
    lists_wanted: AtomicU64,
    /// The reflector opens a new watch while this is set.
    restart_wanted: AtomicBool,
    last_heard: Mutex<Instant>,
    error: Mutex<Option<SourceError>>,
}

impl<K: Object> Partition<K> {
    pub(super) fn new(source: Box<dyn Feed<K>>) -> Self {
        Self {
            source,
            lists_begun: AtomicU64::new(0),
            lists_wanted: AtomicU64::new(0),
            restart_wanted: AtomicBool::new(false),
            last_heard: Mutex::new(Instant::now()),
            error: Mutex::new(None),
        }
    }

    pub(super) fn lists_begun(&self) -> u64 {
        self.lists_begun.load(SeqCst)
    }

    /// Returns the number of the new list.
    pub(super) fn begin_list(&self) -> u64 {
        self.lists_begun.fetch_add(1, SeqCst) + 1
    }

    /// Returns the number that the list will have.
    pub(super) fn request_list(&self) -> u64 {
        let number = self.lists_begun() + 1;
        self.lists_wanted.fetch_max(number, SeqCst);
        number
    }

    pub(super) fn is_list_requested(&self) -> bool {
        self.lists_wanted.load(SeqCst) > self.lists_begun()
    }

    pub(super) fn set_restart_requested(&self, is_requested: bool) {
        self.restart_wanted.store(is_requested, SeqCst);
    }

    pub(super) fn has_request(&self) -> bool {
        self.is_list_requested() || self.restart_wanted.load(SeqCst)
    }

    pub(super) fn heard(&self) {
        *self.last_heard.lock() = Instant::now();
    }

    pub(super) fn silence(&self) -> Duration {
        self.last_heard.lock().elapsed()
    }

    /// A refusal stands until the source works again, so that a passing fault does not make it
    /// look healthy.
    pub(super) fn report(&self, error: SourceError) {
        let is_refusal = |error: &SourceError| error.remedy == Remedy::Refused;
        let mut known = self.error.lock();
        if is_refusal(&error) || !known.as_ref().is_some_and(is_refusal) {
            *known = Some(error);
        }
    }

    /// A watch is open.
    pub(super) fn recovered(&self) {
        *self.error.lock() = None;
        self.heard();
    }

    pub(super) fn error(&self) -> Option<SourceError> {
        self.error.lock().clone()
    }
}
