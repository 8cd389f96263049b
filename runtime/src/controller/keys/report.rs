//! Why a run began, and how it ended.

use std::{fmt, sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::error::{Wait, truncated};

const LONGEST_ERROR: usize = 512;

/// Why a key runs.
#[derive(Clone)]
pub(crate) enum Trigger {
    Plain(&'static str),
    /// A change of another object, such as `owned pods shop/web-0`.
    Related(Arc<str>),
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain(text) => text,
            Self::Related(text) => text,
        })
    }
}

/// How one run ended. A failure holds its redacted text.
pub(crate) enum Ending {
    Done,
    RequeueAfter(Duration),
    /// It stopped early because something is being deleted, which is no failure.
    Waiting(Wait, String),
    Conflict(String),
    /// With the `Retry-After` that the server sent, or zero.
    Error(String, Duration),
    /// With the delay that the hook has asked for in place of the backoff.
    Postponed(String, Duration),
    Terminal(String),
    Panic,
    Timeout,
}

impl Ending {
    pub(super) fn is_success(&self) -> bool {
        matches!(self, Self::Done | Self::RequeueAfter(_))
    }

    pub(super) fn is_failure(&self) -> bool {
        !self.is_success() && !matches!(self, Self::Waiting(..))
    }
}

/// The last run of a key whose object exists, for `/explain`. Nothing older is kept.
#[derive(Clone)]
pub(crate) struct Report {
    pub(crate) trigger: Trigger,
    pub(crate) outcome: &'static str,
    pub(crate) error: Option<Box<str>>,
    pub(crate) ended: Timestamp,
    pub(super) has_failed: bool,
}

impl Report {
    pub(crate) fn new(trigger: Trigger, ending: &Ending, ended: Timestamp) -> Self {
        let (outcome, error) = match ending {
            Ending::Done => ("done", None),
            Ending::RequeueAfter(_) => ("requeue", None),
            Ending::Waiting(_, reason) => ("waiting", Some(reason)),
            Ending::Conflict(error) => ("conflict", Some(error)),
            Ending::Error(error, _) | Ending::Postponed(error, _) => ("error", Some(error)),
            Ending::Terminal(error) => ("terminal error", Some(error)),
            Ending::Panic => ("panic", None),
            Ending::Timeout => ("timeout", None),
        };
        let error = error.map(|error| truncated(error, LONGEST_ERROR).into());
        Self {
            trigger,
            outcome,
            error,
            ended,
            has_failed: ending.is_failure(),
        }
    }
}
