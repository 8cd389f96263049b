//! How the partitions of one cache should list and watch. What one learns, the others need not.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// After a refusal, pages are used for this long. The server may have been upgraded by then.
const PAGES_FOR: Duration = Duration::from_secs(3600);
/// This many streaming lists that break, with none that ends between them, count as a refusal.
const BROKEN_LISTS: u32 = 2;

/// Nothing else is locked while its lock is.
#[derive(Default)]
pub(crate) struct ListStrategy(Mutex<State>);

#[derive(Default)]
struct State {
    streaming_refused_at: Option<Instant>,
    broken_lists: u32,
    lacks_progress_reports: bool,
    catch_up_to: Option<u64>,
}

impl ListStrategy {
    pub(super) fn should_stream(&self) -> bool {
        let refused_at = self.0.lock().streaming_refused_at;
        refused_at.is_none_or(|at| at.elapsed() >= PAGES_FOR)
    }

    /// The server refuses streaming lists, or takes them for plain watches.
    pub(super) fn refuse_streaming(&self) {
        let mut state = self.0.lock();
        state.streaming_refused_at = Some(Instant::now());
        state.broken_lists = 0;
    }

    pub(super) fn streaming_broke(&self) {
        let mut state = self.0.lock();
        state.broken_lists += 1;
        if state.broken_lists >= BROKEN_LISTS {
            drop(state);
            self.refuse_streaming();
        }
    }

    pub(super) fn streaming_worked(&self) {
        let mut state = self.0.lock();
        state.broken_lists = 0;
        state.lacks_progress_reports = false;
    }

    pub(super) fn note_old_etcd(&self) {
        self.0.lock().lacks_progress_reports = true;
    }

    /// On an etcd without progress reports, no bookmark tells that a quiet kind is up to date.
    pub(crate) fn can_catch_up(&self) -> bool {
        !self.0.lock().lacks_progress_reports
    }

    /// While this is set, a watch from an earlier `resourceVersion` is a brief one, because the
    /// server sends a bookmark shortly before a watch times out.
    pub(crate) fn set_catch_up_to(&self, resource_version: Option<u64>) {
        self.0.lock().catch_up_to = resource_version;
    }

    /// What a watch from `after` has yet to reach, if anything.
    pub(super) fn catch_up_from(&self, after: &str) -> Option<u64> {
        let after: u64 = after.parse().ok()?;
        self.0.lock().catch_up_to.filter(|wanted| after < *wanted)
    }
}
