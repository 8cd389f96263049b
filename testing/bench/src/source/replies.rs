//! The bodies of lists and watches. Each chunk is written only when the connection has room for it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, stream};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::served::Served;
use super::state::{Change, Shared, Snapshot};
use super::writer::{Chunks, OBJECTS_PER_CHUNK, Writer};

/// As kube-apiserver does.
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

pub(super) fn page(writer: Box<dyn Writer>, snapshot: &Snapshot, places: Range<usize>) -> Chunks {
    let mut metadata = json!({ "resourceVersion": snapshot.version.to_string() });
    if places.end < snapshot.versions.len() {
        metadata["continue"] = format!("{}-{}", snapshot.version, places.end).into();
        metadata["remainingItemCount"] = (snapshot.versions.len() - places.end).into();
    }
    writer.list(metadata, snapshot.added(places))
}

pub(super) fn initial_events(
    served: Served,
    mut writer: Box<dyn Writer>,
    snapshot: Arc<Snapshot>,
    mark_end: bool,
) -> impl Iterator<Item = Bytes> {
    let end =
        mark_end.then(|| writer.notice("BOOKMARK", &bookmark(served, snapshot.version, true)));
    let count = snapshot.versions.len();
    let events = (0..count).step_by(OBJECTS_PER_CHUNK).map(move |start| {
        writer.events(&snapshot.added(start..count.min(start + OBJECTS_PER_CHUNK)))
    });
    events.chain(end)
}

/// The changes after `version` as they happen, until the time is up or the history is gone.
pub(super) fn changes(
    shared: Arc<Shared>,
    writer: Box<dyn Writer>,
    version: u64,
    bookmarks: bool,
    lasts: Duration,
) -> impl Stream<Item = Bytes> {
    let now = Instant::now();
    let next_bookmark = bookmarks.then_some(now + BOOKMARK_INTERVAL);
    let watch = Watch {
        shared,
        writer,
        version,
        next_bookmark,
        ends: now + lasts,
    };
    stream::unfold(watch, |mut watch| async {
        Some((watch.next().await?, watch))
    })
}

struct Watch {
    shared: Arc<Shared>,
    writer: Box<dyn Writer>,
    version: u64,
    next_bookmark: Option<Instant>,
    ends: Instant,
}

impl Watch {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            let now = Instant::now();
            if now >= self.ends {
                return None;
            }
            if self.next_bookmark.is_some_and(|due| now >= due) {
                self.next_bookmark = Some(now + BOOKMARK_INTERVAL);
                let bookmark = bookmark(self.shared.served, self.version, false);
                return Some(self.writer.notice("BOOKMARK", &bookmark));
            }
            // Made before looking, so that a change in between still wakes us.
            let changed = self.shared.changed.notified();
            let Some(changes) = self.pending() else {
                self.ends = now;
                let expired = status(StatusCode::GONE, "Expired", "too old resource version");
                return Some(self.writer.notice("ERROR", &expired));
            };
            if let Some(last) = changes.last() {
                self.version = last.version;
                return Some(self.writer.events(&changes));
            }
            let _ = timeout_at(
                self.next_bookmark
                    .map_or(self.ends, |due| due.min(self.ends)),
                changed,
            )
            .await;
        }
    }

    fn pending(&self) -> Option<Vec<Change>> {
        let mut state = self.shared.state.lock();
        let changes = state
            .changes_after(self.version)?
            .take(OBJECTS_PER_CHUNK)
            .collect();
        state.watched = true;
        Some(changes)
    }
}

pub(super) fn status(code: StatusCode, reason: &str, message: &str) -> Value {
    json!({
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": reason,
        "message": message,
    })
}

fn bookmark(served: Served, version: u64, ends_list: bool) -> Value {
    let resource = served.resource();
    let mut object = json!({
        "kind": resource.kind,
        "apiVersion": resource.api_version,
        "metadata": { "resourceVersion": version.to_string() },
    });
    if ends_list {
        object["metadata"]["annotations"] = json!({ "k8s.io/initial-events-end": "true" });
    }
    if let Served::Pods(_) = served {
        object["spec"] = json!({ "containers": null });
    }
    object
}
