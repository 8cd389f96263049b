//! Get, list and the start of a watch: what each `resourceVersion` means, and pages.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Call, Content, Reply, view::View, watches::Watch};
use crate::fake::{
    StreamingLists,
    failure::{Failure, Reason},
    json::Json,
    server::{Kind, Selector},
    state::State,
};

/// How long a real server waits for its cache to reach a version before it gives up.
const CATCH_UP: Duration = Duration::from_secs(3);
const DEFAULT_WATCH_SECONDS: u32 = 1800;

#[derive(Default, Serialize, Deserialize)]
struct Token {
    version: u64,
    epoch: u64,
    namespace: String,
    name: String,
}

impl Token {
    fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(json!(self).to_string())
    }

    fn decode(text: &str) -> Result<Self, Failure> {
        let token = BASE64_URL_SAFE_NO_PAD
            .decode(text)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        token.ok_or_else(|| Failure::new(400, "invalid continue token"))
    }
}

pub(super) fn selector(kind: &Kind, call: &Call) -> Result<Selector, Failure> {
    Selector::parse(
        kind,
        &call.namespace,
        call.param("labelSelector"),
        call.param("fieldSelector"),
    )
}

fn forbidden_option(field: &str, why: &str) -> Failure {
    Failure::bad_option("ListOptions", Reason::Forbidden, field, why)
}

fn from_the_future(version: u64, reached: u64) -> Option<Failure> {
    (version > reached).then(|| Failure::too_large_version(version, reached))
}

pub(super) fn get(state: &State, kind: &Arc<Kind>, call: &Call) -> Result<Reply, Failure> {
    let server = &state.server;
    let view = View::negotiate(call, kind, server.clock, false)?;
    let cached = state.caches.version(&server.storage, &kind.collection);
    if let Some(failure) = from_the_future(call.number("resourceVersion")?.unwrap_or(0), cached) {
        return Ok(Reply::from(failure).after(CATCH_UP));
    }
    Ok(Reply::bytes(
        200,
        view.object(&server.get(kind, &call.namespace, &call.name)?),
    ))
}

pub(super) fn list(state: &State, kind: &Arc<Kind>, call: &Call) -> Result<Reply, Failure> {
    let (server, storage) = (&state.server, &state.server.storage);
    let view = View::negotiate(call, kind, server.clock, true)?;
    let selector = selector(kind, call)?;
    let asked: Option<u64> = call.number("resourceVersion")?;
    let (matching, resumed) = (call.param("resourceVersionMatch"), call.param("continue"));
    check_list_options(call, asked)?;
    // Version 0 is answered from the cache, which knows no pages.
    let limit = call
        .number::<i64>("limit")?
        .and_then(|limit| usize::try_from(limit).ok());
    let limit = limit.filter(|limit| *limit > 0 && (asked != Some(0) || !resumed.is_empty()));
    let exact = matching == "Exact" || (matching.is_empty() && limit.is_some());
    let from_cache = asked.is_some() && !exact && resumed.is_empty();
    let reached = if from_cache {
        state.caches.version(storage, &kind.collection)
    } else {
        storage.revision
    };
    if let Some(failure) = from_the_future(asked.unwrap_or(0), reached) {
        return Ok(Reply::from(failure).after(CATCH_UP));
    }
    let start = match resumed {
        "" => {
            let version = asked.filter(|_| exact).unwrap_or(storage.revision);
            Token {
                version,
                epoch: storage.epoch,
                ..Token::default()
            }
        }
        token => Token::decode(token)?,
    };

    let mut objects = match storage.list_at(
        &kind.collection,
        start.version,
        (&start.namespace, &start.name),
    ) {
        Ok(objects) if start.epoch == storage.epoch => objects,
        Err(expired) if resumed.is_empty() => return Err(expired),
        _ => {
            let mut failure = Failure::new(
                410,
                "The provided continue parameter is too old to display a consistent list",
            );
            failure.continue_token = Some(
                Token {
                    version: storage.revision,
                    epoch: storage.epoch,
                    ..start
                }
                .encode(),
            );
            return Err(failure);
        }
    };
    objects.retain(|object| selector.matches(object));
    let mut metadata =
        json!({"resourceVersion": if from_cache { reached } else { start.version }.to_string()});
    if let Some(limit) = limit.filter(|limit| objects.len() > *limit) {
        if !selector.filters() {
            metadata.set("remainingItemCount", objects.len() - limit);
        }
        objects.truncate(limit);
        let last = objects[limit - 1];
        metadata.set(
            "continue",
            Token {
                namespace: last.namespace().into(),
                name: last.name().into(),
                ..start
            }
            .encode(),
        );
    }
    Ok(Reply::bytes(200, view.list(&objects, metadata)))
}

fn check_list_options(call: &Call, version: Option<u64>) -> Result<(), Failure> {
    const MATCH: &str = "resourceVersionMatch";
    let resumed = !call.param("continue").is_empty();
    match call.param(MATCH) {
        _ if !call.param("sendInitialEvents").is_empty() => Err(forbidden_option(
            "sendInitialEvents",
            "sendInitialEvents is forbidden for list",
        )),
        "" if resumed && version.is_some_and(|version| version > 0) => Err(Failure::new(
            400,
            "specifying resource version is not allowed when using continue",
        )),
        "" => Ok(()),
        _ if version.is_none() => Err(forbidden_option(
            MATCH,
            "it is forbidden unless resourceVersion is provided",
        )),
        _ if resumed => Err(forbidden_option(
            MATCH,
            "it is forbidden when continue is provided",
        )),
        "Exact" if version == Some(0) => Err(forbidden_option(
            MATCH,
            "\"Exact\" is forbidden for resourceVersion \"0\"",
        )),
        "Exact" | "NotOlderThan" => Ok(()),
        other => Err(Failure::bad_option(
            "ListOptions",
            Reason::NotSupported,
            MATCH,
            format!("{other:?}"),
        )),
    }
}

pub(super) fn watch(
    state: &mut State,
    link: usize,
    kind: &Arc<Kind>,
    call: &Call,
) -> Result<Reply, Failure> {
    let (server, storage) = (&state.server, &state.server.storage);
    let view = View::negotiate(call, kind, server.clock, false)?;
    let selector = selector(kind, call)?;
    let send_initial = check_watch_options(call, state.caches.streaming_lists)?;
    let version: u64 = call
        .number("resourceVersion")
        .map_err(|bad| Failure::unclassified(bad.message))?
        .unwrap_or(0);
    let seconds = call
        .number("timeoutSeconds")?
        .filter(|seconds| *seconds > 0)
        .unwrap_or(DEFAULT_WATCH_SECONDS);
    let bookmarks = call.flag("allowWatchBookmarks");
    // A server that has streaming lists takes every watch without a version for one.
    let streaming = send_initial
        .unwrap_or(version == 0 && state.caches.streaming_lists != StreamingLists::Refused);
    if streaming && bookmarks && state.caches.streaming_lists == StreamingLists::RefusedInStream {
        let why = "a watch stream was requested by the client \
                   but the required storage feature RequestWatchProgress is disabled";
        return Ok(Reply::in_stream(&Failure::new(500, why)));
    }
    // Without a version the watch starts from the latest state, which the cache must reach first.
    let wanted = if call.param("resourceVersion").is_empty() {
        storage.revision
    } else {
        version
    };
    let cached = state.caches.version(storage, &kind.collection);
    if let Some(failure) = from_the_future(wanted, cached).filter(|_| streaming) {
        return Ok(Reply::in_stream(&failure).after(CATCH_UP));
    }

    let after = if streaming || version == 0 {
        storage.revision
    } else {
        version
    };
    let mut watch = Watch::new(
        link,
        view,
        selector,
        after,
        Duration::from_secs(seconds.into()),
        bookmarks,
    );
    if send_initial.unwrap_or(version == 0) {
        watch.start_with(
            storage.list(&kind.collection, &call.namespace),
            streaming && bookmarks,
        );
    }
    match storage.replay(&kind.collection, after) {
        Ok(changes) => changes.for_each(|change| watch.offer(change)),
        Err(expired) => return Ok(Reply::in_stream(&expired)),
    }
    Ok(Reply::new(200, Content::Watch(state.watches.open(watch))))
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
                "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled",
            ))
        }
        (Some(_), "NotOlderThan") => Ok(send_initial),
        (Some(_), _) => Err(forbidden_option(
            MATCH,
            "sendInitialEvents requires it to be NotOlderThan",
        )),
    }
}
