//! The two Event APIs. They are views of the same objects, which are stored in the core form.

use serde_json::Value;

use super::strategy::Strategy;
use crate::fake::base::{Check, Json, Reason};

/// The fields that `events.k8s.io` calls by other names, and their names in the core group.
const RENAMED: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedCount", "count"),
    ("deprecatedSource", "source"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
];

pub(super) fn to_core(event: &mut Value) {
    RENAMED
        .into_iter()
        .for_each(|(served, core)| rename(event, served, core));
}

pub(super) fn from_core(event: &mut Value) {
    RENAMED
        .into_iter()
        .for_each(|(served, core)| rename(event, core, served));
}

fn rename(event: &mut Value, from: &str, to: &str) {
    if let Some(field) = event.unset(from) {
        event.set(to, field);
    }
}

/// An Event of `events.k8s.io`. One of the core group is checked for next to nothing.
pub(super) struct Event;

impl Strategy for Event {
    fn validate(&self, event: &Check<'_>, old: Option<&Value>) {
        if old.is_some() {
            return;
        }
        for key in [
            "eventTime",
            "reportingComponent",
            "reportingInstance",
            "action",
            "reason",
            "type",
        ] {
            event.get(key).required();
        }
        for (key, most) in [
            ("reportingInstance", 128),
            ("action", 128),
            ("reason", 128),
            ("message", 1024),
        ] {
            if event.value[key].text().len() > most {
                event.get(key).refuse(
                    Reason::Invalid,
                    format_args!("\"\": can have at most {most} characters"),
                );
            }
        }
        if !matches!(event.value["type"].text(), "" | "Normal" | "Warning") {
            event.get("type").invalid("must be Normal or Warning");
        }
        if event.get("series").is_set() && event.value["series"]["count"].int() < 2 {
            event.get("series.count").invalid("should be at least 2");
        }
    }
}
