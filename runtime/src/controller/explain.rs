//! Answers "why is my object not reconciled?" for one key.

use std::sync::atomic::Ordering::SeqCst;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    dispatcher::Trigger,
    engine::{Ending, Engine},
    tracker::Read,
};
use crate::{error::truncated, object::Object, queue::Position};

const LONGEST_ERROR: usize = 512;
const MOST_READS: usize = 64;
const MOST_FAILING: usize = 20;

/// The last run of a key whose object exists. Nothing older is kept.
pub(super) struct Report {
    trigger: Trigger,
    outcome: &'static str,
    error: Option<Box<str>>,
    ended: Timestamp,
}

impl Report {
    pub(super) fn new(trigger: Trigger, ending: &Ending, ended: Timestamp) -> Self {
        let (outcome, error) = match ending {
            Ending::Done => ("done", None),
            Ending::Again(_) => ("requeue", None),
            Ending::Conflict(error) => ("conflict", Some(error)),
            Ending::Error(error) => ("error", Some(error)),
            Ending::Terminal(error) => ("terminal error", Some(error)),
            Ending::Panic => ("panic", None),
            Ending::Timeout => ("timeout", None),
        };
        Self {
            trigger,
            outcome,
            error: error.map(|error| truncated(error, LONGEST_ERROR).into()),
            ended,
        }
    }
}

impl<K: Object> Engine<K> {
    /// The first keys whose last run failed, each with its error.
    pub(super) fn failing_keys(&self) -> Vec<String> {
        let records = self.dispatcher.records.lock();
        #[expect(clippy::disallowed_methods, reason = "it is sorted next")]
        let reports = records
            .iter()
            .filter_map(|(key, record)| Some((key, record.report.as_deref()?)));
        let mut failing: Vec<_> = reports
            .filter(|(_, report)| !matches!(report.outcome, "done" | "requeue"))
            .collect();
        failing.sort_unstable_by_key(|(key, _)| *key);
        let line = |(key, report): (_, &Report)| {
            format!(
                "{} {key}: {}",
                self.name,
                report.error.as_deref().unwrap_or(report.outcome)
            )
        };
        failing.into_iter().take(MOST_FAILING).map(line).collect()
    }

    pub(super) fn explanation(&self, text: &str) -> Value {
        // Keys can be printed but not parsed, so this searches, on a copy and outside every lock.
        let store = self.informer.store();
        if let Some((_, reason)) = store
            .undecodable()
            .into_iter()
            .find(|(key, _)| key.to_string() == text)
        {
            return json!({"state": "undecodable", "detail": reason});
        }
        let Some(key) = store.keys().into_iter().find(|key| key.to_string() == text) else {
            let absent = "no such object is in the cache; it may be outside the controller's namespaces or selectors";
            let detail = self
                .informer
                .health()
                .map_or_else(|error| error.to_string(), |()| absent.to_owned());
            return json!({"state": "not cached", "detail": detail});
        };
        if !self.started.load(SeqCst) {
            return json!({"state": "standby", "detail": "this replica waits for its caches or for the lease"});
        }

        let records = self.dispatcher.records.lock();
        let (record, queue) = (records.get(&key), &self.dispatcher.queue);
        let (position, failures) = (queue.position(&key), queue.failures(&key));
        let (state, due) = match position {
            Position::Idle => ("idle", None),
            Position::Taken => ("running", None),
            Position::Delayed(due) if due > Instant::now() => {
                let slowed = record.is_some_and(|record| record.brake.is_slowing());
                (
                    if failures > 0 {
                        "backing off"
                    } else if slowed {
                        "slowed"
                    } else {
                        "waiting"
                    },
                    Some(due),
                )
            }
            Position::Ready | Position::Delayed(_) => ("queued", None),
        };
        let last = record
            .and_then(|record| record.report.as_deref())
            .map(|report| {
                json!({
                    "trigger": report.trigger.to_string(),
                    "outcome": report.outcome,
                    "error": report.error,
                    "ended": report.ended.to_string(),
                })
            });
        let reads = || {
            record
                .iter()
                .flat_map(|record| record.reads.iter().flatten())
        };
        json!({
            "state": state,
            "failures": failures,
            "nextRunInSeconds": due.map(|due| (due - Instant::now()).as_secs_f64()),
            "lastRun": last,
            "reads": reads().take(MOST_READS).map(Read::describe).collect::<Vec<_>>(),
            "readCount": reads().count(),
        })
    }
}
