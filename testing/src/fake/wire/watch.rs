//! The start of a watch: its options, its initial events and the changes that it has missed.

use std::{sync::Arc, time::Duration};

use super::{
    Caches, Call, Content, OpenWatches, Reply, StreamingLists,
    event_queue::EventQueue,
    list::forbidden_option,
    reply::CATCH_UP,
    view::{Cardinality, View},
};
use crate::fake::{base::Failure, kinds::Kind, server::Server};

const DEFAULT_WATCH_SECONDS: u32 = 1800;

pub(super) fn answer(
    server: &Server,
    caches: &Caches,
    watches: &mut OpenWatches,
    link: usize,
    kind: &Arc<Kind>,
    call: &Call,
) -> Result<Reply, Failure> {
    let storage = &server.storage;
    let view = View::negotiate(call, kind, server.clock, Cardinality::One)?;
    let selector = call.selector(kind)?;
    let send_initial = check_watch_options(call, caches.streaming_lists)?;
    let asked: Option<u64> = call
        .number("resourceVersion")
        .map_err(|bad| Failure::unclassified(bad.message))?;
    // `resourceVersion=0` means any, so it is no place to resume from.
    let resume_from = asked.filter(|asked| *asked > 0);
    let timeout = timeout(call)?;
    let bookmarks = call.flag("allowWatchBookmarks");

    // A server that has streaming lists takes every watch that does not resume for one.
    let has_streaming_lists = caches.streaming_lists != StreamingLists::Refused;
    let streaming = send_initial.unwrap_or(resume_from.is_none() && has_streaming_lists);
    if streaming && bookmarks && caches.streaming_lists == StreamingLists::RefusedInStream {
        let why = "a watch stream was requested by the client \
                   but the required storage feature RequestWatchProgress is disabled";
        return Ok(Reply::in_stream(&Failure::new(500, why)));
    }
    // Without a `resourceVersion` the watch starts from the latest state, which the cache must
    // reach first.
    let wanted = asked.unwrap_or(storage.revision);
    let cached = caches.revision(storage, &kind.collection);
    if streaming && wanted > cached {
        let failure = Failure::too_large_resource_version(wanted, cached);
        return Ok(Reply::in_stream(&failure).after(CATCH_UP));
    }

    let after = match resume_from {
        Some(revision) if !streaming => revision,
        _ => storage.revision,
    };
    let span = selector.span();
    let mut queue = EventQueue::new(link, view, selector, after, timeout);
    if bookmarks {
        queue.send_bookmarks();
    }
    if send_initial.unwrap_or(resume_from.is_none()) {
        queue.start_with(storage.list_at(&kind.collection, storage.revision, &span)?);
        if streaming && bookmarks {
            queue.mark_initial_end();
        }
    }
    let missed = match storage.replay(&kind.collection, after) {
        Ok(changes) => changes,
        Err(expired) => return Ok(Reply::in_stream(&expired)),
    };
    for change in missed {
        queue.offer(change);
    }
    Ok(Reply::new(200, Content::Watch(watches.open(queue))))
}

fn timeout(call: &Call) -> Result<Duration, Failure> {
    let seconds = match call.number("timeoutSeconds")? {
        None | Some(0) => DEFAULT_WATCH_SECONDS,
        Some(seconds) => seconds,
    };
    Ok(Duration::from_secs(seconds.into()))
}

/// Returns `sendInitialEvents`, if it is given.
fn check_watch_options(
    call: &Call,
    streaming_lists: StreamingLists,
) -> Result<Option<bool>, Failure> {
    const MATCH: &str = "resourceVersionMatch";
    let send_initial =
        (!call.param("sendInitialEvents").is_empty()).then(|| call.flag("sendInitialEvents"));
    match (send_initial, call.param(MATCH)) {
        (None, "") => Ok(None),
        (None, _) => Err(forbidden_option(
            MATCH,
            "it is forbidden for watch unless sendInitialEvents is provided",
        )),
        (Some(_), "NotOlderThan") if streaming_lists == StreamingLists::Refused => {
            Err(forbidden_option(
                "sendInitialEvents",
                "sendInitialEvents is forbidden for watch \
                 unless the WatchList feature gate is enabled",
            ))
        }
        (Some(_), "NotOlderThan") => Ok(send_initial),
        (Some(_), _) => Err(forbidden_option(
            MATCH,
            "sendInitialEvents requires it to be NotOlderThan",
        )),
    }
}
