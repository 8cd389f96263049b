//! Trimtab managers in tests.

use std::hash::{DefaultHasher, Hash, Hasher};

use futures::FutureExt;
use tokio::{sync::oneshot, task::JoinHandle};
use tower::Service;
use trimtab::{Clock, Endpoints, Manager, prometheus::Registry};

use crate::{FakeCluster, Link};

impl FakeCluster {
    /// A manager on the link called `controller`. See [`Link::manager`].
    pub fn manager(&self) -> Manager {
        self.link("controller").manager()
    }
}

impl Link {
    /// A manager that talks through this link, and whose clock is the cluster's. If it is given
    /// webhooks, the cluster installs their objects and calls them in process.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, as every [`kube::Client`] does.
    pub fn manager(&self) -> Manager {
        self.manager_in("default")
    }

    /// `namespace` is its client's default one.
    pub(crate) fn manager_in(&self, namespace: &str) -> Manager {
        // Replicas, and one replica before and after a restart, need different random identities.
        let now = self.cluster.now();
        let mut seed = DefaultHasher::new();
        (self.index, now).hash(&mut seed);
        let link = self.clone();
        Manager::new(kube::Client::new(self.clone(), namespace))
            .clock(Clock::simulated(now, seed.finish()))
            .__host_webhooks(Box::new(move |objects, review, convert| {
                Ok(Box::new(link.host(objects, review, convert)?))
            }))
    }
}

/// A manager that runs in the background of a test. Dropping it is a crash.
///
/// ```
/// # use std::sync::Arc;
/// use trimtab::{k8s_openapi::api::core::v1::Namespace, prelude::*};
/// use trimtab_testing::{FakeCluster, TestManager};
///
/// #[derive(Reconciler)]
/// #[reconciler(kind = Namespace)]
/// struct Idle;
/// # impl Reconcile<Namespace> for Idle {
/// #     async fn reconcile(&self, _: Arc<Namespace>, _: &Context<Namespace>) -> Outcome {
/// #         Ok(Action::done())
/// #     }
/// # }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let cluster = FakeCluster::new();
/// let manager = TestManager::start(cluster.manager().controller(Idle));
/// cluster.settle().await?;
///
/// let successes = manager.metric("controller_runtime_reconcile_total", &[("result", "success")]);
/// assert_eq!(successes, 4.0);
/// manager.stop().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "dropping it stops the manager"]
pub struct TestManager {
    pub(crate) task: JoinHandle<Result<(), trimtab::Error>>,
    stop: Option<oneshot::Sender<()>>,
    registry: Registry,
    endpoints: Endpoints,
}

impl TestManager {
    /// Spawns the manager. Its own error is printed, and so are the errors of its failing keys if
    /// the test panics. For that, [`Manager::explain`] is turned on.
    pub fn start(manager: Manager) -> Self {
        Self::spawn(manager, |error| eprintln!("the manager stopped: {error}"))
    }

    pub(crate) fn spawn(manager: Manager, on_error: fn(&trimtab::Error)) -> Self {
        let manager = manager.explain();
        let endpoints = manager.endpoints();
        let registry = manager.registry().clone();
        let (stop, stopped) = oneshot::channel();
        let stopped = async move {
            // A dropped handle is a crash, and must not begin a graceful shutdown.
            if stopped.await.is_err() {
                std::future::pending().await
            }
        };
        let task =
            tokio::spawn(async move { manager.run_until(stopped).await.inspect_err(on_error) });
        Self {
            task,
            stop: Some(stop),
            registry,
            endpoints,
        }
    }

    /// Fails with the text of `/readyz`.
    pub(crate) fn check_ready(&self) -> Result<(), String> {
        let request = http::Request::get("/readyz").body(()).unwrap_or_default();
        match self.endpoints.clone().call(request).now_or_never() {
            Some(Ok(reply)) if !reply.status().is_success() => Err(reply.into_body()),
            _ => Ok(()),
        }
    }

    /// A line for each key whose last run failed, each after a line break.
    pub(crate) fn failing_keys(&self) -> String {
        let reply = explanation(&self.endpoints);
        let Some(failing) = reply["failing"].as_array() else {
            return String::new();
        };
        let lines = failing.iter().filter_map(|line| line.as_str());
        lines
            .map(|line| format!("\nstill failing: {line}"))
            .collect()
    }

    /// The sum of the series of a metric that have these labels. For a histogram it is the number
    /// of observations.
    ///
    /// # Panics
    ///
    /// If there is no such series, so that a misspelt name does not pass for zero.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        match self.find_metric(name, labels) {
            Some(sum) => sum,
            None => panic!("the manager has no metric {name} with the labels {labels:?}"),
        }
    }

    pub(crate) fn find_metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let families = self.registry.gather();
        let family = families.iter().find(|family| family.name() == name)?;
        let encoded = trimtab::prometheus::TextEncoder::new()
            .encode_to_string(std::slice::from_ref(family))
            .ok()?;
        encoded
            .lines()
            .filter(|line| is_sample_of(line, name))
            .filter(|line| {
                labels
                    .iter()
                    .all(|(label, value)| has_label(line, label, value))
            })
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .reduce(|sum, value| sum + value)
    }

    /// Shuts the manager down gracefully, and returns what it did. If it has failed already, that
    /// is its error.
    pub async fn stop(mut self) -> Result<(), trimtab::Error> {
        if let Some(stop) = self.stop.take() {
            // The manager may have ended already.
            let _ = stop.send(());
        }
        match (&mut self.task).await {
            Ok(result) => result,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }
}

impl Drop for TestManager {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.failing_keys());
        }
        self.task.abort();
    }
}

/// The answer of `/explain`, or null.
pub(crate) fn explanation(endpoints: &Endpoints) -> serde_json::Value {
    let request = http::Request::get("/explain").body(()).unwrap_or_default();
    match endpoints.clone().call(request).now_or_never() {
        Some(Ok(reply)) => serde_json::from_str(reply.body()).unwrap_or_default(),
        _ => serde_json::Value::Null,
    }
}

/// Whether a line of Prometheus' text format has a value of `metric`, or a histogram's count.
fn is_sample_of(line: &str, metric: &str) -> bool {
    line.strip_prefix(metric)
        .is_some_and(|rest| rest.starts_with([' ', '{']) || rest.starts_with("_count"))
}

fn has_label(line: &str, label: &str, value: &str) -> bool {
    let pair = format!("{label}={value:?}");
    // What comes before it tells the label from a longer one that ends the same.
    line.contains(&format!("{{{pair}")) || line.contains(&format!(",{pair}"))
}
