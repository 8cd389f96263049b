//! What happened in one run, and the first thing that went wrong.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::{FakeCluster, Request};

/// The notes of one run, which a timeline merges with the cluster's request log. Clones are handles
/// to the same journal.
///
/// Invariant: only the first failure is kept, and the timeline ends there.
///
/// Locks: `notes` and `failure`. Each is taken alone, and the cluster is not called under either.
#[derive(Clone)]
pub(super) struct Journal(Arc<Shared>);

struct Shared {
    cluster: FakeCluster,
    started: Instant,
    notes: Mutex<Vec<Note>>,
    failure: Mutex<Option<FirstFailure>>,
    failed: Notify,
}

struct Note {
    requests_before: usize,
    at: Duration,
    text: String,
}

struct FirstFailure {
    problem: String,
    requests_before: usize,
    notes_before: usize,
}

/// How much a timeline shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Everything,
    /// Only the last lines, without Leases and the reads that went well.
    Summary,
}

/// How many lines a summary has at most.
const SUMMARY_LINES: usize = 40;

/// How the note of a change that no request made begins.
pub(super) const DIRECT_CHANGE: &str = "script or node:";

#[derive(Clone)]
struct Line {
    requests_before: usize,
    text: String,
}

impl Journal {
    pub(super) fn new(cluster: FakeCluster) -> Self {
        Self(Arc::new(Shared {
            cluster,
            started: Instant::now(),
            notes: Mutex::default(),
            failure: Mutex::default(),
            failed: Notify::new(),
        }))
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.0.started.elapsed()
    }

    pub(super) fn note(&self, text: String) {
        let note = Note {
            requests_before: self.0.cluster.request_count(),
            at: self.elapsed(),
            text,
        };
        self.0.notes.lock().push(note);
    }

    pub(super) fn fail(&self, problem: String) {
        let failure = FirstFailure {
            problem,
            requests_before: self.0.cluster.request_count(),
            notes_before: self.0.notes.lock().len(),
        };
        self.0.failure.lock().get_or_insert(failure);
        self.0.failed.notify_one();
    }

    pub(super) fn problem(&self) -> Option<String> {
        let failure = self.0.failure.lock();
        failure.as_ref().map(|failure| failure.problem.clone())
    }

    pub(super) async fn failed(&self) {
        self.0.failed.notified().await;
    }

    pub(super) fn timeline(&self, detail: Detail) -> String {
        let mut lines = self.lines(detail);
        if detail == Detail::Summary {
            lines = shorten_direct_changes(lines);
        }
        let skipped = match detail {
            Detail::Everything => 0,
            Detail::Summary => lines.len().saturating_sub(SUMMARY_LINES),
        };
        let mut shown = Vec::new();
        if skipped > 0 {
            shown.push(format!("  ({skipped} earlier lines)"));
        }
        for line in &lines[skipped..] {
            shown.push(format!("  {}", line.text));
        }
        shown.join("\n")
    }

    /// The notes and the requests up to the failure, in the order in which they happened.
    fn lines(&self, detail: Detail) -> Vec<Line> {
        let mut lines = Vec::new();
        for note in self.0.notes.lock().iter() {
            lines.push(Line {
                requests_before: note.requests_before,
                text: format!("{:.3}s {}", note.at.as_secs_f64(), note.text),
            });
        }
        let mut requests = self.0.cluster.numbered_requests();
        if let Some(failure) = &*self.0.failure.lock() {
            lines.truncate(failure.notes_before);
            requests.retain(|(number, _)| *number < failure.requests_before);
        }
        for (requests_before, request) in requests {
            if detail == Detail::Everything || is_notable(&request) {
                lines.push(Line {
                    requests_before,
                    text: request.to_string(),
                });
            }
        }
        // The sort is stable, so a note stays ahead of the request that followed it.
        lines.sort_by_key(|line| line.requests_before);
        lines
    }
}

/// Of a long run of changes that no request made, such as a rollout, the first and the last will do.
fn shorten_direct_changes(lines: Vec<Line>) -> Vec<Line> {
    let is_direct = |line: &Line| line.text.contains(DIRECT_CHANGE);
    let mut shown = Vec::new();
    for run in lines.chunk_by(|a, b| is_direct(a) && is_direct(b)) {
        match run {
            [first, between @ .., last] if between.len() > 2 => {
                let gap = Line {
                    text: format!("({} more)", between.len()),
                    ..*first
                };
                shown.extend([first.clone(), gap, last.clone()]);
            }
            _ => shown.extend_from_slice(run),
        }
    }
    shown
}

fn is_notable(request: &Request) -> bool {
    request.resource != "leases"
        && (request.is_write() || request.fault.is_some() || request.code == Some(403))
}
