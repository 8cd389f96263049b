//! A controller of Widgets whose hooks are closures, and which records its runs.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab::prelude::*;
use trimtab_testing::TestManager;

use crate::world::{Mode, Widget, World, in_mode, until};

/// A [`Hook`] with this body. Falling off its end is `Action::done()`.
macro_rules! hook {
    (|$widget:pat_param, $cx:pat_param, $runs:pat_param| $body:block) => {
        |$widget, $cx, $runs| {
            Box::pin(async move {
                $body;
                #[allow(unreachable_code, reason = "the body may always return")]
                Ok(trimtab::Action::done())
            })
        }
    };
}
pub(crate) use hook;

pub(crate) type Hook =
    for<'a> fn(Arc<Widget>, &'a Context<Widget>, &'a Runs) -> BoxFuture<'a, Outcome>;

pub(crate) const IDLE: Hook = |_, _, _| async { Ok(Action::done()) }.boxed();

/// A reconcile is recorded by its key's name, the other hooks as `cleanup NAME` and `deleted NAME`.
#[derive(Clone, Default)]
pub(crate) struct Runs(Arc<Mutex<Vec<(String, Instant)>>>);

impl Runs {
    pub(crate) fn note(&self, what: impl ToString) {
        self.0.lock().push((what.to_string(), Instant::now()));
    }

    pub(crate) fn times(&self, what: &str) -> Vec<Instant> {
        self.0
            .lock()
            .iter()
            .filter(|(name, _)| name == what)
            .map(|(_, at)| *at)
            .collect()
    }

    pub(crate) fn count(&self, what: &str) -> usize {
        self.times(what).len()
    }

    /// Waits until it has run so many times.
    pub(crate) async fn reach(&self, what: &str, times: usize) {
        let description = format!("{what:?} has run {times} times");
        until(&description, async || self.count(what) >= times).await;
    }

    /// The milliseconds between its runs.
    pub(crate) fn gaps(&self, what: &str) -> Vec<u128> {
        self.times(what)
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).as_millis())
            .collect()
    }

    pub(crate) fn take(&self) -> Vec<String> {
        self.0.lock().drain(..).map(|(name, _)| name).collect()
    }
}

#[derive(Reconciler)]
#[reconciler(kind = Widget)]
pub(crate) struct Probe {
    pub(crate) reconcile: Hook,
    /// For cleanups and deletions.
    pub(crate) ending: Hook,
    pub(crate) runs: Runs,
}

impl Reconcile<Widget> for Probe {
    async fn reconcile(&self, widget: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        self.runs.note(cx.key().name());
        (self.reconcile)(widget, cx, &self.runs).await
    }
}

impl Cleanup<Widget> for Probe {
    async fn cleanup(&self, widget: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        self.runs.note(format!("cleanup {}", cx.key().name()));
        (self.ending)(widget, cx, &self.runs).await
    }
}

impl OnDeleted<Widget> for Probe {
    async fn on_deleted(&self, last: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        self.runs.note(format!("deleted {}", cx.key().name()));
        (self.ending)(last, cx, &self.runs).await
    }
}

/// It can read Widgets and ConfigMaps.
pub(crate) fn probe(mode: Mode, reconcile: Hook, ending: Hook) -> (Controller<Probe>, Runs) {
    let runs = Runs::default();
    let controller = Controller::new(Probe {
        reconcile,
        ending,
        runs: runs.clone(),
    })
    .writes::<Widget>(&[], None)
    .writes::<ConfigMap>(&[], None);
    (
        controller
            .cache::<Widget>(|watch| in_mode(mode, watch))
            .cache::<ConfigMap>(|watch| in_mode(mode, watch)),
        runs,
    )
}

impl World {
    /// Starts a probe, and waits until it has nothing to do.
    pub(crate) async fn start(
        &self,
        reconcile: Hook,
        adjust: impl FnOnce(Controller<Probe>) -> Controller<Probe>,
    ) -> (TestManager, Runs) {
        self.start_with_ending(reconcile, IDLE, adjust).await
    }

    pub(crate) async fn start_with_ending(
        &self,
        reconcile: Hook,
        ending: Hook,
        adjust: impl FnOnce(Controller<Probe>) -> Controller<Probe>,
    ) -> (TestManager, Runs) {
        let (controller, runs) = probe(self.mode, reconcile, ending);
        let manager = TestManager::start(self.link.manager().controller(adjust(controller)));
        crate::world::wait(1).await;
        (manager, runs)
    }

    /// The runs that `change` causes.
    pub(crate) async fn caused_by<T>(
        &self,
        runs: &Runs,
        change: impl FnOnce() -> T,
    ) -> Vec<String> {
        runs.take();
        change();
        self.settle().await;
        runs.take()
    }
}

pub(crate) fn map(name: &str) -> ConfigMap {
    let mut map = ConfigMap::default();
    map.metadata.name = Some(name.to_owned());
    map
}

pub(crate) const NONE: [&str; 0] = [];

pub(crate) fn errors(manager: &TestManager) -> f64 {
    manager.metric("controller_runtime_reconcile_errors_total", &[])
}
