//! kube-runtime, as it comes and as its documentation advises for large caches.
//!
//! It has no metrics of its own and is given none, which favours it in `dispatch`.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, TryStreamExt};
use kube::{Api, Config};
use kube_runtime::controller::{self, Action, Controller};
use kube_runtime::reflector::{self, ObjectRef, Store};
use kube_runtime::{WatchStreamExt, watcher};

use super::cache::{Cache, Cached, Reader, WORKERS};
use crate::probe::Probe;

/// The default watcher, which lists in pages of 500 and keeps whole objects.
pub(super) async fn plain<K: Cached>(
    config: Config,
    probe: Option<Arc<Probe>>,
) -> Result<Box<dyn Cache>> {
    start(
        watcher(
            Api::<K>::all(config.try_into()?),
            watcher::Config::default(),
        ),
        probe,
    )
    .await
}

/// Drops `managedFields`, and streams the list where the server can, which peaks lower than pages
/// do.
pub(super) async fn tuned<K: Cached>(
    config: Config,
    probe: Option<Arc<Probe>>,
) -> Result<Box<dyn Cache>> {
    let api = Api::<K>::all(config.try_into()?);
    let slim = |config| {
        watcher(api.clone(), config)
            .map_ok(|event| event.modify(|object| object.meta_mut().managed_fields = None))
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
async fn start<K: Cached>(
    events: impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send + 'static,
    probe: Option<Arc<Probe>>,
) -> Result<Box<dyn Cache>> {
    let (store, writer) = reflector::store();
    // An error before the first sync is reported, where the watcher would retry it for ever.
    let (failure, mut failed) = tokio::sync::mpsc::unbounded_channel();
    let objects = reflector::reflector(writer, events)
        .applied_objects()
        .inspect_err(move |error| {
            let _ = failure.send(error.to_string());
        });
    let task = match probe {
        None => tokio::spawn(objects.default_backoff().for_each(|_| ready(()))),
        Some(probe) => {
            let controller = Controller::for_stream(objects, store.clone())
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
            anyhow::bail!("cannot list: {error}");
        }
    }
    Ok(Box::new(store))
}

async fn reconcile<K: Cached>(object: Arc<K>, probe: Arc<Probe>) -> Result<Action, Infallible> {
    probe.reconcile(&*object).await;
    Ok(Action::await_change())
}

impl<K: Cached> Cache for Store<K> {
    fn len(&self) -> usize {
        Store::len(self)
    }

    fn reader(&self, namespace: &str, name: &str) -> Reader<'_> {
        let key = ObjectRef::new(name).within(namespace);
        Box::new(move || black_box(self.get(&key)).is_some())
    }

    fn list_all(&self) -> usize {
        black_box(self.state()).len()
    }
}
