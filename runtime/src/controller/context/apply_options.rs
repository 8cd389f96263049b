//! An apply that has not begun, and its options.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use kube::api::PropagationPolicy;

use crate::error::Error;

#[derive(Default)]
pub(super) struct Options {
    pub(super) is_partial: bool,
    pub(super) is_shared: bool,
    pub(super) given_up: Vec<String>,
    pub(super) removed: Vec<String>,
    pub(super) recreate: Option<PropagationPolicy>,
}

type Running<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// What [`apply`](crate::Context::apply) and [`apply_owned`](crate::Context::apply_owned) return: a
/// future that takes options before it is awaited.
///
/// ```
/// use trimtab::{k8s_openapi::api::{apps::v1::Deployment, core::v1::Service}, prelude::*};
///
/// async fn deploy(cx: &Context<Service>, deployment: Deployment) -> Outcome {
///     // An autoscaler decides the count from now on.
///     cx.apply_owned(deployment).give_up("/spec/replicas").await?;
///     Ok(Action::done())
/// }
/// ```
#[must_use = "nothing is applied until this is awaited"]
pub struct Apply<'a, T> {
    options: Options,
    start: Option<Box<dyn FnOnce(Options) -> Running<'a, T> + Send + 'a>>,
    running: Option<Running<'a, T>>,
}

impl<'a, T> Apply<'a, T> {
    pub(super) fn new(start: impl FnOnce(Options) -> Running<'a, T> + Send + 'a) -> Self {
        Self {
            options: Options::default(),
            start: Some(Box::new(start)),
            running: None,
        }
    }

    /// For a part of somebody else's object. Leaves out each field that is no `Option` and is zero,
    /// false or empty, such as the `selector` of a `DeploymentSpec::default()`.
    pub fn partial(mut self) -> Self {
        self.options.is_partial = true;
        self
    }

    /// For an object that several reconciled objects write to. Each has a field manager of its own,
    /// so none removes another's fields.
    ///
    /// With `apply_owned` each is an owner and none is the controller, so the object goes with the
    /// last of them. To take a key's fields out again, apply the object with only its name, or
    /// [`prune`](crate::Context::prune).
    pub fn shared(mut self) -> Self {
        self.options.is_shared = true;
        self
    }

    /// Sets this field only when the object is created. From then on it keeps its value, and is left
    /// to others. `field` is a JSON pointer that goes through no list.
    pub fn give_up(mut self, field: &str) -> Self {
        self.options.given_up.push(field.to_owned());
        self
    }

    /// Removes this field in the same change, although it is a default or another manager's, as
    /// `/spec/strategy/rollingUpdate` must go when the strategy becomes `Recreate`. `field` is a JSON
    /// pointer that goes through no list.
    pub fn remove(mut self, field: &str) -> Self {
        self.options.removed.push(field.to_owned());
        self
    }

    /// If the server refuses the change as invalid and would accept the object as a new one, deletes
    /// it and creates it again. With `Orphan`, the pods of a StatefulSet keep running.
    ///
    /// While the old object is being deleted, this fails with an
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict), which `?` turns into a quiet wait.
    pub fn recreate(mut self, propagation: PropagationPolicy) -> Self {
        self.options.recreate = Some(propagation);
        self
    }
}

impl<T> Future for Apply<'_, T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(start) = self.start.take() {
            self.running = Some(start(std::mem::take(&mut self.options)));
        }
        match &mut self.running {
            Some(running) => running.as_mut().poll(cx),
            None => Poll::Pending,
        }
    }
}

impl<T> fmt::Debug for Apply<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Apply").finish_non_exhaustive()
    }
}
