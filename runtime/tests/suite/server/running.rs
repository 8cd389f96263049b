//! Managers as programs run them. `TestManager` would turn `explain` on.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::{sync::oneshot, task::JoinHandle};
use tower::ServiceExt;
use trimtab::{Endpoints, IntoController, Kind, prelude::*, prometheus::Registry};

use super::{Server, is_namespaced};
use crate::{
    probe::{Hook, IDLE, Probe, Runs, probe},
    world::{Mode, Widget, in_mode, metric},
};

pub(crate) async fn is_ready(endpoints: &Endpoints) -> bool {
    let request = http::Request::get("/readyz").body(()).unwrap();
    endpoints
        .clone()
        .oneshot(request)
        .await
        .unwrap()
        .status()
        .is_success()
}

/// Dropping it is a crash.
#[must_use]
pub(crate) struct Running {
    task: JoinHandle<Result<(), trimtab::Error>>,
    stop: Option<oneshot::Sender<()>>,
    registry: Registry,
}

impl Running {
    pub(crate) fn start(manager: Manager) -> Self {
        let (stop, stopped) = oneshot::channel();
        let registry = manager.registry().clone();
        let run = manager.run_until(stopped.map(|_| ()));
        Self {
            task: tokio::spawn(run.inspect(|result| println!("the manager ended: {result:?}"))),
            stop: Some(stop),
            registry,
        }
    }

    /// The sum of the series whose line holds `label`.
    pub(crate) fn metric(&self, name: &str, label: &str) -> f64 {
        metric(&self.registry, name, label)
    }

    pub(crate) fn errors(&self) -> f64 {
        self.metric("controller_runtime_reconcile_errors_total", "")
    }

    pub(crate) fn conflicts(&self) -> f64 {
        self.metric("trimtab_controller_conflicts_total", "")
    }

    pub(crate) async fn stop(mut self) {
        self.stop.take();
        (&mut self.task).await.unwrap().unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
        if std::thread::panicking() {
            eprintln!("{}", crate::world::logs());
        }
    }
}

type Body<K> = Box<dyn for<'a> FnOnce(Server, &'a Context<K>) -> BoxFuture<'a, ()> + Send>;

/// Runs a test's body as its first reconcile.
pub(crate) struct Script<K: Object> {
    pending: Mutex<Option<Pending<K>>>,
}

struct Pending<K: Object> {
    server: Server,
    body: Body<K>,
    ended: oneshot::Sender<std::thread::Result<()>>,
}

impl<K: Kind<DynamicType = ()>> Reconciler for Script<K> {
    type Kind = K;
    const NAME: &str = "script";

    fn wire(&self, controller: Controller<Self>) -> Controller<Self> {
        controller
    }
}

impl<K: Kind<DynamicType = ()>> Reconcile<K> for Script<K> {
    async fn reconcile(&self, _: Arc<K>, cx: &Context<K>) -> Outcome {
        let pending = self.pending.lock().take();
        if let Some(Pending {
            server,
            body,
            ended,
        }) = pending
        {
            let ending = AssertUnwindSafe(body(server, cx)).catch_unwind().await;
            ended.send(ending).unwrap();
        }
        Ok(Action::done())
    }
}

impl Server {
    pub(crate) fn run(&self, controller: impl IntoController) -> Running {
        let controller = controller.into_controller().namespaces([&self.namespace]);
        Running::start(Manager::new(self.link.client()).controller(controller))
    }

    /// Like [`start_with_ending`](Self::start_with_ending), with only the rights that `adjust`
    /// declares. The link stays so.
    pub(crate) async fn start_under_rbac(
        &mut self,
        reconcile: Hook,
        ending: Hook,
        adjust: impl Fn(Controller<Probe>) -> Controller<Probe>,
    ) -> (Running, Runs) {
        let runs = Runs::default();
        let mode = self.mode;
        let controller = || {
            let probe = Probe {
                reconcile,
                ending,
                runs: runs.clone(),
            };
            adjust(Controller::new(probe).cache::<Widget>(|watch| in_mode(mode, watch)))
        };
        *self = self.clone().under_rbac(controller()).await;
        (self.run(controller()), runs)
    }

    pub(crate) fn start(
        &self,
        reconcile: Hook,
        adjust: impl FnOnce(Controller<Probe>) -> Controller<Probe>,
    ) -> (Running, Runs) {
        self.start_with_ending(reconcile, IDLE, adjust)
    }

    pub(crate) fn start_with_ending(
        &self,
        reconcile: Hook,
        ending: Hook,
        adjust: impl FnOnce(Controller<Probe>) -> Controller<Probe>,
    ) -> (Running, Runs) {
        let (controller, runs) = probe(self.mode, reconcile, ending);
        (self.run(adjust(controller)), runs)
    }

    /// Runs `body` in a reconcile of the one `K` in the namespace, or of the one named after it. The
    /// link's log begins with `body`.
    pub(crate) async fn reconciling<K: Kind<DynamicType = ()> + Serialize>(
        &self,
        adjust: impl FnOnce(Controller<Script<K>>) -> Controller<Script<K>>,
        body: impl for<'a> FnOnce(Server, &'a Context<K>) -> BoxFuture<'a, ()> + Send + 'static,
    ) {
        let (ended, ending) = oneshot::channel();
        let pending = Pending {
            server: self.clone(),
            body: Box::new(move |server, cx| {
                server.link.take();
                body(server, cx)
            }),
            ended,
        };
        let script = Script {
            pending: Mutex::new(Some(pending)),
        };
        let controller = Controller::new(script).cache::<K>(|mut watch| {
            if !is_namespaced::<K>() {
                watch = watch.fields(&format!("metadata.name={}", self.namespace));
            }
            in_mode(self.mode, watch)
        });
        let running = self.run(adjust(controller));
        if let Err(panic) = ending.await.expect("the manager runs") {
            std::panic::resume_unwind(panic);
        }
        running.stop().await;
    }

    /// Runs `body` in a reconcile of a new Widget `a`, which can own ConfigMaps.
    pub(crate) async fn inside(
        &self,
        adjust: impl FnOnce(Controller<Script<Widget>>) -> Controller<Script<Widget>>,
        body: impl for<'a> FnOnce(Server, &'a Context<Widget>) -> BoxFuture<'a, ()> + Send + 'static,
    ) {
        self.put("a", 1).await;
        let with_maps = |controller: Controller<Script<Widget>>| {
            let controller = controller.owns::<ConfigMap>(None);
            adjust(controller.cache::<ConfigMap>(|watch| in_mode(self.mode, watch)))
        };
        self.reconciling(with_maps, body).await;
    }
}

/// The `body` of [`Server::inside`] or [`Server::reconciling`].
macro_rules! script {
    (|$server:pat_param, $cx:pat_param| $body:block) => {
        move |$server, $cx| Box::pin(async move { $body })
    };
    // For a body that is named before it is passed.
    ($kind:ty, $($body:tt)*) => {
        $crate::server::typed::<$kind, _>(script!($($body)*))
    };
}
pub(crate) use script;

pub(crate) fn typed<K: Object, F>(body: F) -> F
where
    F: for<'a> FnOnce(Server, &'a Context<K>) -> BoxFuture<'a, ()>,
{
    body
}

pub(crate) fn owning<R: Reconciler<Kind: Kind>, T: Kind<DynamicType = ()> + Serialize>(
    mode: Mode,
    controller: Controller<R>,
) -> Controller<R> {
    controller
        .owns::<T>(None)
        .cache::<T>(|watch| in_mode(mode, watch))
}

/// Waits until the cache has `name` as the server has returned it, or lacks it if that is null.
pub(crate) async fn caught_up<T: Kind>(cx: &Context<Widget>, name: &str, stored: &Value) {
    loop {
        let cached = cx.get::<T>(cx.key().sibling(name)).await.unwrap();
        let version = cached.and_then(|cached| cached.meta().resource_version.clone());
        if version.as_deref() == stored["metadata"]["resourceVersion"].as_str() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
