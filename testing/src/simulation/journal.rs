//! What happened in one run, and the first thing that went wrong.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::FakeCluster;

#[derive(Clone)]
pub(super) struct Journal(Arc<Shared>);

struct Shared {
    cluster: FakeCluster,
    started: Instant,
    /// Each with the length of the request log when it was made.
    notes: Mutex<Vec<(usize, Duration, String)>>,
    /// With the lengths of the request log and of the notes, where the timeline ends.
    failure: Mutex<Option<(String, usize, usize)>>,
    failed: Notify,
}

impl Journal {
    pub(super) fn new(cluster: FakeCluster) -> Self {
        let (notes, failure, failed) = Default::default();
        Self(Arc::new(Shared {
            cluster,
            started: Instant::now(),
            notes,
            failure,
            failed,
        }))
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.0.started.elapsed()
    }

    pub(super) fn note(&self, text: String) {
        let entry = (self.0.cluster.request_count(), self.elapsed(), text);
        self.0.notes.lock().push(entry);
    }

    pub(super) fn fail(&self, problem: String) {
        let end = (
            problem,
            self.0.cluster.request_count(),
            self.0.notes.lock().len(),
        );
        self.0.failure.lock().get_or_insert(end);
        self.0.failed.notify_one();
    }

    pub(super) fn problem(&self) -> Option<String> {
        self.0
            .failure
            .lock()
            .as_ref()
            .map(|(problem, ..)| problem.clone())
    }

    pub(super) async fn failed(&self) {
        self.0.failed.notified().await;
    }

    /// The last `most` lines. Without `everything`, Leases and the reads that went well are left out.
    pub(super) fn timeline(&self, most: usize, everything: bool) -> String {
        let (requests, notes) = self
            .0
            .failure
            .lock()
            .as_ref()
            .map_or((usize::MAX, usize::MAX), |end| (end.1, end.2));
        let notes = self
            .0
            .notes
            .lock()
            .iter()
            .take(notes)
            .cloned()
            .collect::<Vec<_>>();
        let notes = notes
            .into_iter()
            .map(|(place, at, text)| (place, format!("{:.3}s {text}", at.as_secs_f64())));
        let requests = self
            .0
            .cluster
            .requests()
            .into_iter()
            .take(requests)
            .enumerate();
        let shown = requests.filter(|(_, request)| {
            everything
                || request.resource != "leases" && (request.is_write() || request.fault.is_some())
        });
        let mut lines: Vec<_> = notes
            .chain(shown.map(|(place, request)| (place, request.to_string())))
            .collect();
        lines.sort_by_key(|(place, _)| *place);
        let skipped = lines.len().saturating_sub(most);
        let head = (skipped > 0).then(|| format!("  ({skipped} earlier lines)"));
        head.into_iter()
            .chain(lines[skipped..].iter().map(|(_, line)| format!("  {line}")))
            .collect::<Vec<_>>()
            .join("\n")
    }
}
