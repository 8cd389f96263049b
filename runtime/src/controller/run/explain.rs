//! Answers "why is my object not reconciled?" for one key.

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    controller::{
        keys::{KeyStates, KeyStatus, Report},
        share::bucket_of,
    },
    informer::Informer,
    object::Object,
    queue::Position,
};

const MOST_READS: usize = 64;
const MOST_FAILING: usize = 20;

/// The first keys whose last run failed, each with its error.
pub(super) fn failing<K: Object>(controller: &str, keys: &KeyStates<K>) -> Vec<String> {
    let line = |(key, report): (K::Key, Report)| {
        let error = report.error.as_deref().unwrap_or(report.outcome);
        format!("{controller} {key}: {error}")
    };
    keys.failing(MOST_FAILING).into_iter().map(line).collect()
}

/// `wanted` is a key as it is printed.
pub(super) fn explain<K: Object>(
    informer: &Informer<K>,
    keys: &KeyStates<K>,
    has_started: bool,
    wanted: &str,
) -> Value {
    // Keys can be printed but not parsed, so this searches, on a copy and outside every lock.
    let is_wanted = |key: &K::Key| key.to_string() == wanted;
    let store = informer.store();
    if let Some((_, reason)) = store
        .undecodable()
        .into_iter()
        .find(|(key, _)| is_wanted(key))
    {
        return json!({"state": "undecodable", "detail": reason});
    }
    let Some(key) = store.keys().into_iter().find(is_wanted) else {
        let detail = match informer.health() {
            Ok(()) => "no such object is in the cache; \
                       it may be outside the controller's namespaces or selectors"
                .to_owned(),
            Err(error) => error.to_string(),
        };
        return json!({"state": "not cached", "detail": detail});
    };
    if !has_started {
        let detail = "this replica waits for its caches or for the lease";
        return json!({"state": "standby", "detail": detail});
    }
    let Some(share) = keys.share() else {
        return describe(&keys.status(&key, MOST_READS));
    };
    let bucket = bucket_of(&key);
    let status = keys.status(&key, MOST_READS);
    let mut answer = if share.is_open(bucket) || matches!(status.position, Position::Taken) {
        describe(&status)
    } else {
        json!({"state": "elsewhere", "detail": "its bucket is another replica's, or is being handed over"})
    };
    answer["bucket"] = json!(bucket);
    answer["replica"] = json!(share.holder(bucket).as_deref());
    answer
}

fn describe(status: &KeyStatus) -> Value {
    let now = Instant::now();
    let wait = match status.position {
        Position::Delayed(due) if due > now => Some(due - now),
        _ => None,
    };
    let state = match status.position {
        Position::Idle => "idle",
        Position::Taken => "running",
        _ if wait.is_none() => "queued",
        _ if status.failures > 0 => "backing off",
        _ if status.is_slowed => "slowed",
        _ => "waiting",
    };
    let last_run = status.last_run.as_ref().map(|report| {
        json!({
            "trigger": report.trigger.to_string(),
            "outcome": report.outcome,
            "error": report.error,
            "ended": report.ended.to_string(),
        })
    });
    json!({
        "state": state,
        "failures": status.failures,
        "nextRunInSeconds": wait.map(|wait| wait.as_secs_f64()),
        "lastRun": last_run,
        "reads": status.reads,
        "readCount": status.read_count,
    })
}
