//! What an Event is about, and what it says.

use jiff::Timestamp;

use crate::{cluster::Key, error::truncated};

const LONGEST_REASON: usize = 128;
const LONGEST_MESSAGE: usize = 1024;

/// An object of the reconciled kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Subject {
    pub(crate) key: Key,
    pub(crate) uid: Option<String>,
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub(crate) enum EventType {
    Normal,
    Warning,
}

impl EventType {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Normal => "Normal",
            Self::Warning => "Warning",
        }
    }
}

/// What tells the Events about one object apart.
#[derive(Clone, Hash, PartialEq)]
pub(super) struct Identity {
    pub(super) event_type: EventType,
    pub(super) reason: String,
    /// `None` for the one Event that combines many messages.
    pub(super) message: Option<String>,
}

/// Something that has happened `count` times, and is not stored yet.
pub(crate) struct Occurrence {
    pub(super) identity: Identity,
    pub(super) message: String,
    pub(super) count: i64,
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
}

impl Occurrence {
    pub(crate) fn new(event_type: EventType, reason: &str, message: &str, now: Timestamp) -> Self {
        let message = truncated(message, LONGEST_MESSAGE).to_owned();
        Self {
            identity: Identity {
                event_type,
                reason: truncated(reason, LONGEST_REASON).to_owned(),
                message: Some(message.clone()),
            },
            message,
            count: 1,
            first: now,
            last: now,
        }
    }

    /// Makes this count towards the Event that combines all messages of its reason.
    pub(super) fn combine(&mut self) {
        let message = format!("(combined from similar events): {}", self.message);
        self.message = truncated(&message, LONGEST_MESSAGE).to_owned();
        self.identity.message = None;
    }

    /// `later` has the same identity.
    pub(super) fn add(&mut self, later: Self) {
        self.count += later.count;
        self.message = later.message;
        self.last = later.last;
    }
}
