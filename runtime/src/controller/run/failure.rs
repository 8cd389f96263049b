//! Tells the `on_failure` hooks, and has the one that sets a condition.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use serde::Serialize;
use tokio::time::timeout;

use super::ending::ending_of;
use crate::{
    cluster::Kind,
    controller::{
        context::Context,
        hooks::{Action, FailureHook, Hook, Outcome},
        keys::Ending,
    },
    error::{Class, Failure},
    object::Object,
};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

/// Clusters store these reasons.
const FAILED: &str = "ReconcileFailed";
const TIMED_OUT: &str = "ReconcileTimedOut";
const PANICKED: &str = "ReconcilePanicked";

/// Turns a panic or a timeout into a failure. A panic's message can hold an object's content, so it
/// is left out.
pub(super) async fn isolated(limit: Duration, hook: impl Future<Output = Outcome>) -> Outcome {
    match timeout(limit, AssertUnwindSafe(hook).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Failure::new(Class::Panic, "the reconcile panicked")),
        Err(_) => {
            let message = format!("the reconcile timed out after {limit:?}");
            Err(Failure::new(Class::Timeout, message))
        }
    }
}

/// Returns the ending of the run, which is `ending` unless that would lose the failure.
pub(super) async fn tell_hooks<K: Object>(
    hooks: &[FailureHook<K>],
    failure: &Failure,
    mut ending: Ending,
    cx: &Context<K>,
) -> Ending {
    if matches!(ending, Ending::Waiting(..) | Ending::Conflict(_)) {
        return ending;
    }
    let Some(object) = cx.handed_object() else {
        return ending;
    };
    for hook in hooks {
        let call = async {
            hook(object.clone(), failure, cx)
                .await
                .map(|()| Action::done())
        };
        let outcome = isolated(HOOK_TIMEOUT, call).await;
        let Err(error) = &outcome else {
            continue;
        };
        if !matches!(
            ending_of(&outcome),
            Ending::Waiting(..) | Ending::Conflict(_)
        ) {
            tracing::error!(
                error = format!("{error:#}"),
                "`on_failure` or `failure_condition` failed"
            );
        }
        if let Ending::Terminal(text) = ending {
            ending = Ending::Error(text, Duration::ZERO);
        }
    }
    ending
}

pub(crate) fn set_condition_hook<K: Kind + Serialize>(condition: &str) -> FailureHook<K> {
    let condition: Arc<str> = condition.into();
    Box::new(move |_, failure, cx| {
        let condition = condition.clone();
        let reason = if failure.is_timeout() {
            TIMED_OUT
        } else if failure.is_panic() {
            PANICKED
        } else {
            FAILED
        };
        let message = format!("{failure:#}");
        async move { Ok(cx.set_condition(&condition, false, reason, message).await?) }.boxed()
    })
}

/// Removes what [`set_condition_hook`] has left, if a reconcile succeeds and does not replace it.
pub(crate) fn clearing_condition<K: Kind + Serialize>(
    condition: &str,
    reconcile: Hook<K>,
) -> Hook<K> {
    let condition: Arc<str> = condition.into();
    Arc::new(move |object, cx| {
        let condition = condition.clone();
        let reconcile = reconcile.clone();
        let run = async move {
            let action = reconcile(object, cx).await?;
            cx.remove_condition(&condition, &[FAILED, TIMED_OUT, PANICKED])
                .await?;
            Ok(action)
        };
        run.boxed()
    })
}
