//! kube-runtime, as it comes and as its documentation advises for large caches.
//!
//! It has no metrics of its own and is given none, which favours it in `dispatch`.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Config};
use kube_runtime::controller::{self, Action, Controller};
use kube_runtime::reflector::{self, ObjectRef, Store};
use kube_runtime::{WatchStreamExt, watcher};

use super::cache::{Cache, Reader, WORKERS};
use crate::probe::Probe;

/// The default watcher, which lists in pages of 500 and keeps whole objects.
pub(super) async fn plain(config: Config, probe: Option<Arc<Probe>>) -> Result<Box<dyn Cache>> {
    start(
        watcher(Api::all(config.try_into()?), watcher::Config::default()),
        probe,
    )
    .await
}

/// Drops `managedFields`, and streams the list where the server can, which peaks lower than pages
/// do.
pub(super) async fn tuned(config: Config, probe: Option<Arc<Probe>>) -> Result<Box<dyn Cache>> {
    let pods = Api::<Pod>::all(config.try_into()?);
    let slim = |config| {
        watcher(pods.clone(), config)
            .map_ok(|event| event.modify(|pod| pod.metadata.managed_fields = None))
    };
    // kube-runtime has no fallback of its own; its user has to know what the server supports.
    match start(
        slim(watcher::Config::default().streaming_lists()),
        probe.clone(),
    )
    .await
    {
        Ok(cache) => Ok(cache),
        Err(_) => start(slim(watcher::Config::default()), probe).await,
    }
}

/// The same wiring as `Controller::new`, which cannot take a modified stream.
async fn start(
    events: impl Stream<Item = watcher::Result<watcher::Event<Pod>>> + Send + 'static,
    probe: Option<Arc<Probe>>,
) -> Result<Box<dyn Cache>> {
    let (store, writer) = reflector::store();
    // An error before the first sync is reported, where the watcher would retry it for ever.
    let (failure, mut failed) = tokio::sync::mpsc::unbounded_channel();
    let pods = reflector::reflector(writer, events)
        .applied_objects()
        .inspect_err(move |error| {
            let _ = failure.send(error.to_string());
        });
    let task = match probe {
        None => tokio::spawn(pods.default_backoff().for_each(|_| ready(()))),
        Some(probe) => {
            let controller = Controller::for_stream(pods, store.clone())
                .with_config(controller::Config::default().concurrency(WORKERS))
                .run(reconcile, |_, never, _| match *never {}, probe);
            tokio::spawn(controller.for_each(|_| ready(())))
        }
    };
    tokio::select! {
        biased;
        synced = store.wait_until_ready() => synced.context("the watcher stopped")?,
        Some(error) = failed.recv() => {
            task.abort();
            anyhow::bail!("cannot list pods: {error}");
        }
    }
    Ok(Box::new(store))
}

async fn reconcile(pod: Arc<Pod>, probe: Arc<Probe>) -> Result<Action, Infallible> {
    probe.reconcile(&pod).await;
    Ok(Action::await_change())
}

impl Cache for Store<Pod> {
    fn len(&self) -> usize {
        Store::len(self)
    }

    fn reader(&self, namespace: &str, name: &str) -> Reader<'_> {
        let key = ObjectRef::new(name).within(namespace);
        Box::new(move || self.get(&key))
    }
}
