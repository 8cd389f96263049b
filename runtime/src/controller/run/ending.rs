//! What the result of a hook means, and what is logged of a run.

use std::time::Duration;

use crate::{
    cluster::{is_namespace_terminating, is_stale_write, redact},
    controller::{
        hooks::Outcome,
        keys::{Ending, Loop},
    },
    error::{Error, ErrorKind, Wait, chain},
};

/// Conflicts are normal, but not this many in a row.
const QUIET_CONFLICTS: u32 = 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

pub(super) fn ending_of(outcome: &Outcome) -> Ending {
    let failure = match outcome {
        Ok(action) => {
            return action
                .requeue_after
                .map_or(Ending::Done, Ending::RequeueAfter);
        }
        Err(failure) if failure.is_panic() => return Ending::Panic,
        Err(failure) if failure.is_timeout() => return Ending::Timeout,
        Err(failure) => failure,
    };
    let error = &*failure.error;
    let text = redact::describe(error);
    let ours = || chain(error).filter_map(|link| link.downcast_ref::<Error>());
    let status = redact::find_status(error);
    let is_conflict = ours().any(|error| error.kind() == ErrorKind::Conflict)
        || status.is_some_and(is_stale_write);
    if failure.is_terminal() {
        Ending::Terminal(text)
    } else if let Some(wait) = ours().find_map(|error| error.wait) {
        Ending::Waiting(wait, text)
    } else if status.is_some_and(is_namespace_terminating) {
        // An owner outside that namespace may live to see it come back.
        Ending::Waiting(Wait::Awhile, text)
    } else if let Some(delay) = failure.retry_after {
        Ending::Postponed(text, delay)
    } else if is_conflict {
        Ending::Conflict(text)
    } else {
        let details = status.and_then(|status| status.details.as_ref());
        let seconds = details.map_or(0, |details| details.retry_after_seconds);
        Ending::Error(
            text,
            Duration::from_secs(seconds.into()).min(LONGEST_RETRY_AFTER),
        )
    }
}

/// `failures` tells how many times in a row the key has been retried.
pub(super) fn log_ending(ending: &Ending, timeout: Duration, failures: impl FnOnce() -> u32) {
    match ending {
        Ending::Done | Ending::RequeueAfter(_) => {}
        Ending::Waiting(_, reason) => tracing::debug!(reason, "waiting for a deletion"),
        Ending::Conflict(error) => {
            tracing::debug!(error, "a newer write came first; retrying");
            if failures() >= QUIET_CONFLICTS {
                tracing::warn!(
                    error,
                    "this key keeps losing to newer writes, perhaps its own through a plain `Api`"
                );
            }
        }
        Ending::Error(error, _) | Ending::Postponed(error, _) => {
            tracing::error!(error, "the reconcile failed; retrying")
        }
        Ending::Terminal(error) => {
            tracing::error!(error, "the reconcile failed; waiting for a change")
        }
        Ending::Panic => tracing::error!("the reconcile panicked; retrying"),
        Ending::Timeout => tracing::error!(?timeout, "the reconcile timed out; retrying"),
    }
}

pub(super) fn warn_of_loop(how: &Loop) {
    const REMEDY: &str = "if that is meant, raise the controller's `loop_limit` or set it to 0";
    match how {
        Loop::Alone => tracing::warn!(
            "this key keeps waking itself by its own writes, and is slowed down; {REMEDY}"
        ),
        Loop::With(other) => tracing::warn!(
            %other,
            "this key and another keep waking each other by their writes, and are slowed down; \
             {REMEDY}"
        ),
    }
}
