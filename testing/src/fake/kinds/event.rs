//! The two Event APIs. They are views of the same objects, which are stored in the core form.

use serde_json::Value;

use super::{
    kind::Rename,
    strategy::{NameRule, Strategy},
};
use crate::fake::base::{Causes, Json};

/// The fields that `events.k8s.io` calls by other names.
pub(super) const RENAMES: &[Rename] = &[
    Rename {
        served: "regarding",
        stored: "involvedObject",
    },
    Rename {
        served: "note",
        stored: "message",
    },
    Rename {
        served: "reportingController",
        stored: "reportingComponent",
    },
    Rename {
        served: "deprecatedCount",
        stored: "count",
    },
    Rename {
        served: "deprecatedSource",
        stored: "source",
    },
    Rename {
        served: "deprecatedFirstTimestamp",
        stored: "firstTimestamp",
    },
    Rename {
        served: "deprecatedLastTimestamp",
        stored: "lastTimestamp",
    },
];

const MICRO_TIMES: &[&str] = &["eventTime", "series.lastObservedTime"];

/// An Event of the core group, which checks next to nothing.
pub(super) struct CoreEvent;

impl Strategy for CoreEvent {
    fn micro_time_fields(&self) -> &'static [&'static str] {
        MICRO_TIMES
    }

    fn update_creates(&self) -> bool {
        true
    }

    fn name_rule(&self) -> NameRule {
        NameRule::PathSegment
    }
}

/// An Event of `events.k8s.io`.
pub(super) struct Event;

impl Strategy for Event {
    fn micro_time_fields(&self) -> &'static [&'static str] {
        MICRO_TIMES
    }

    fn update_creates(&self) -> bool {
        true
    }

    fn immutable_fields(&self) -> &'static [&'static str] {
        &[
            "involvedObject",
            "related",
            "reason",
            "message",
            "type",
            "action",
            "eventTime",
            "reportingInstance",
        ]
    }

    fn validate(&self, old: Option<&Value>, new: &Value, causes: &mut Causes) {
        if old.is_none() {
            validate_new(new, causes);
        }
    }
}

/// The rules of `events.k8s.io`, on the stored form.
fn validate_new(event: &Value, causes: &mut Causes) {
    for key in [
        "eventTime",
        "reportingComponent",
        "reportingInstance",
        "action",
        "reason",
        "type",
    ] {
        if event[key].text().is_empty() {
            causes.required(key);
        }
    }
    for (key, most) in [
        ("reportingInstance", 128),
        ("action", 128),
        ("reason", 128),
        ("message", 1024),
    ] {
        if event[key].text().len() > most {
            causes.invalid(
                key,
                &"".into(),
                format!("can have at most {most} characters"),
            );
        }
    }
    if !matches!(event["type"].text(), "" | "Normal" | "Warning") {
        causes.invalid("type", &event["type"], "must be Normal or Warning");
    }
    if event["series"].is_object() && event["series"]["count"].as_i64().unwrap_or(0) < 2 {
        causes.invalid(
            "series.count",
            &event["series"]["count"],
            "should be at least 2",
        );
    }
}
