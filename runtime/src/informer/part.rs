//! One source of an informer, and what is known of its health.

use std::{sync::atomic::AtomicU64, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    object::Object,
    source::{ListerWatcher, Remedy, SourceError},
};

pub(super) struct Part<K> {
    pub(super) source: Box<dyn ListerWatcher<K>>,
    pub(super) lists_begun: AtomicU64,
    /// The reflector lists again while this is ahead of `lists_begun`.
    pub(super) lists_wanted: AtomicU64,
    heard: Mutex<Instant>,
    error: Mutex<Option<SourceError>>,
}

impl<K: Object> Part<K> {
    pub(super) fn new(source: Box<dyn ListerWatcher<K>>) -> Self {
        Self {
            source,
            lists_begun: 0.into(),
            lists_wanted: 0.into(),
            heard: Instant::now().into(),
            error: None.into(),
        }
    }

    pub(super) fn heard(&self) {
        *self.heard.lock() = Instant::now();
    }

    pub(super) fn silence(&self) -> Duration {
        self.heard.lock().elapsed()
    }

    /// A refusal stands until the source works again, so that a passing fault does not make it look healthy.
    pub(super) fn report(&self, error: SourceError) {
        let mut known = self.error.lock();
        if error.remedy == Remedy::Refused
            || known
                .as_ref()
                .is_none_or(|known| known.remedy != Remedy::Refused)
        {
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
