//! The traits that a user implements, and what they return.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;

use super::context::Context;
use crate::{error::Failure, object::Object};

/// What a hook returns. An error is retried with backoff, unless it is
/// [terminal](Failure::terminal).
pub type Outcome = Result<Action, Failure>;

/// What should happen after a hook has succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Action {
    pub(super) requeue_after: Option<Duration>,
}

impl Action {
    /// Nothing, until something changes.
    pub const fn done() -> Self {
        Self {
            requeue_after: None,
        }
    }

    /// Run again after `delay`, or sooner if something changes. From a cleanup this means "not
    /// yet".
    pub const fn requeue_after(delay: Duration) -> Self {
        Self {
            requeue_after: Some(delay),
        }
    }
}

/// A controller's logic. Write it as an `async fn`; see the [crate's example](crate).
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `reconcile` for `{K}`",
    note = "add `impl Reconcile<{K}> for {Self}` with `async fn reconcile(&self, object: Arc<{K}>, cx: &Context<{K}>) -> Outcome`"
)]
pub trait Reconcile<K: Object>: Send + Sync + 'static {
    /// Brings the world in line with `object`. It may run at any time, again and again, and be
    /// cancelled at any `await`.
    fn reconcile(&self, object: Arc<K>, cx: &Context<K>) -> impl Future<Output = Outcome> + Send;
}

/// What must happen before an object with this controller's finalizer may go.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has a finalizer but no `cleanup` for `{K}`",
    note = "add `impl Cleanup<{K}> for {Self}` with `async fn cleanup(&self, object: Arc<{K}>, cx: &Context<{K}>) -> Outcome`"
)]
pub trait Cleanup<K: Object> {
    /// Runs instead of `reconcile` once the object is being deleted. [`Action::done`] removes the
    /// finalizer.
    fn cleanup(&self, object: Arc<K>, cx: &Context<K>) -> impl Future<Output = Outcome> + Send;
}

/// Hears of a deletion after the fact. One that happens while no controller runs is missed; use
/// [`Cleanup`] for work that must not be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is declared with `on_deleted` but has no `on_deleted` for `{K}`",
    note = "add `impl OnDeleted<{K}> for {Self}` with `async fn on_deleted(&self, last: Arc<{K}>, cx: &Context<{K}>) -> Outcome`"
)]
pub trait OnDeleted<K: Object> {
    /// Gets the last known state of an object that is gone, or has left the cache's scope. It runs
    /// until it says [`Action::done`] or fails terminally, and before any reconcile of a new object
    /// with the same key.
    fn on_deleted(&self, last: Arc<K>, cx: &Context<K>) -> impl Future<Output = Outcome> + Send;
}

/// Hears that `reconcile` or `cleanup` has failed, timed out or panicked, usually to show that on
/// the object. [`Controller::failure_condition`](crate::Controller::failure_condition) is a
/// ready-made one.
///
/// ```
/// use std::sync::Arc;
/// use trimtab::{k8s_openapi::api::core::v1::Service, prelude::*};
///
/// #[derive(Reconciler)]
/// #[reconciler(kind = Service, on_failure)]
/// struct Records;
/// # impl Reconcile<Service> for Records {
/// #     async fn reconcile(&self, _: Arc<Service>, _: &Context<Service>) -> Outcome { Ok(Action::done()) }
/// # }
///
/// impl OnFailure<Service> for Records {
///     async fn on_failure(&self, _: Arc<Service>, failure: &Failure, cx: &Context<Service>) -> Result<(), Failure> {
///         let reason = if failure.is_timeout() { "DnsTimedOut" } else { "DnsFailed" };
///         cx.warning(reason, failure.to_string()).await;
///         Ok(())
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is declared with `on_failure` but has no `on_failure` for `{K}`",
    note = "add `impl OnFailure<{K}> for {Self}` with `async fn on_failure(&self, object: Arc<{K}>, failure: &Failure, cx: &Context<{K}>) -> Result<(), Failure>`"
)]
pub trait OnFailure<K: Object> {
    /// Gets the object that the failed hook got. It is not called for a conflict or a quiet wait,
    /// and has 30 seconds. If it fails too, the key is retried even after a terminal failure.
    fn on_failure(
        &self,
        object: Arc<K>,
        failure: &Failure,
        cx: &Context<K>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// An `on_failure`, without the type that has it.
pub(super) type FailureHook<K> = Box<
    dyn for<'a> Fn(Arc<K>, &'a Failure, &'a Context<K>) -> BoxFuture<'a, Result<(), Failure>>
        + Send
        + Sync,
>;

/// A reconcile, a cleanup or an `on_deleted`, without the type that has it.
pub(super) type Hook<K> =
    Arc<dyn for<'a> Fn(Arc<K>, &'a Context<K>) -> BoxFuture<'a, Outcome> + Send + Sync>;

type Method<R, K> = for<'a> fn(Arc<R>, Arc<K>, &'a Context<K>) -> BoxFuture<'a, Outcome>;

/// Erases the reconciler's type, so that the runner is compiled once for each kind.
pub(super) fn hook<R: Send + Sync + 'static, K: Object>(
    reconciler: &Arc<R>,
    call: Method<R, K>,
) -> Hook<K> {
    let reconciler = reconciler.clone();
    Arc::new(move |object, cx| call(reconciler.clone(), object, cx))
}
