//! The bodies of lists and watches. Each chunk is written only when the connection has room for it.

use std::iter;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, stream};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::state::{Change, Shared, Snapshot};
use crate::pods::{Pods, Shape, put};

const PODS_PER_CHUNK: usize = 8;
/// As kube-apiserver does.
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

pub(super) fn page(
    shape: Shape,
    snapshot: Arc<Snapshot>,
    places: Range<usize>,
) -> impl Iterator<Item = String> {
    let mut metadata = json!({ "resourceVersion": snapshot.version.to_string() });
    if places.end < snapshot.versions.len() {
        metadata["continue"] = format!("{}-{}", snapshot.version, places.end).into();
        metadata["remainingItemCount"] = (snapshot.versions.len() - places.end).into();
    }
    let head = format!(r#"{{"kind":"PodList","apiVersion":"v1","metadata":{metadata},"items":["#);
    let mut pods = Pods::new(shape);
    let start = places.start;
    let items = in_chunks(places, move |out, place| {
        if place > start {
            out.push(',');
        }
        pods.write(
            out,
            snapshot.first + place as u64,
            snapshot.versions[place],
            false,
        );
    });
    iter::once(head)
        .chain(items)
        .chain(iter::once("]}\n".into()))
}

pub(super) fn initial_events(
    shape: Shape,
    snapshot: Arc<Snapshot>,
    mark_end: bool,
) -> impl Iterator<Item = String> {
    let mut pods = Pods::new(shape);
    let end = mark_end.then(|| bookmark(snapshot.version, true));
    let events = in_chunks(0..snapshot.versions.len(), move |out, place| {
        let added = Change {
            kind: "ADDED",
            pod: snapshot.first + place as u64,
            version: snapshot.versions[place],
        };
        write_event(out, &mut pods, added);
    });
    events.chain(end)
}

/// The changes after `version` as they happen, until the time is up or the history is gone.
pub(super) fn changes(
    shared: Arc<Shared>,
    version: u64,
    bookmarks: bool,
    lasts: Duration,
) -> impl Stream<Item = String> {
    let pods = Pods::new(shared.shape);
    let now = Instant::now();
    let next_bookmark = bookmarks.then_some(now + BOOKMARK_INTERVAL);
    let watch = Watch {
        shared,
        pods,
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
    pods: Pods,
    version: u64,
    next_bookmark: Option<Instant>,
    ends: Instant,
}

impl Watch {
    async fn next(&mut self) -> Option<String> {
        loop {
            let now = Instant::now();
            if now >= self.ends {
                return None;
            }
            if self.next_bookmark.is_some_and(|due| now >= due) {
                self.next_bookmark = Some(now + BOOKMARK_INTERVAL);
                return Some(bookmark(self.version, false));
            }
            // Made before looking, so that a change in between still wakes us.
            let changed = self.shared.changed.notified();
            let Some(changes) = self.pending() else {
                self.ends = now;
                let expired = status(StatusCode::GONE, "Expired", "too old resource version");
                return Some(format!("{{\"type\":\"ERROR\",\"object\":{expired}}}\n"));
            };
            if let Some(last) = changes.last() {
                self.version = last.version;
                let mut out = String::new();
                for change in changes {
                    write_event(&mut out, &mut self.pods, change);
                }
                return Some(out);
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
            .take(PODS_PER_CHUNK)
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

fn bookmark(version: u64, ends_list: bool) -> String {
    let mut metadata = json!({ "resourceVersion": version.to_string() });
    if ends_list {
        metadata["annotations"] = json!({ "k8s.io/initial-events-end": "true" });
    }
    let object = json!({ "kind": "Pod", "apiVersion": "v1", "metadata": metadata, "spec": { "containers": null } });
    format!("{{\"type\":\"BOOKMARK\",\"object\":{object}}}\n")
}

fn write_event(out: &mut String, pods: &mut Pods, change: Change) {
    put!(out, r#"{{"type":"{}","object":"#, change.kind);
    pods.write(out, change.pod, change.version, true);
    out.push_str("}\n");
}

fn in_chunks(
    places: Range<usize>,
    mut write: impl FnMut(&mut String, usize),
) -> impl Iterator<Item = String> {
    places.clone().step_by(PODS_PER_CHUNK).map(move |start| {
        let mut out = String::with_capacity(PODS_PER_CHUNK * 10_000);
        for place in start..places.end.min(start + PODS_PER_CHUNK) {
            write(&mut out, place);
        }
        out
    })
}
