//! Trimtab, with the default store and with the packed one. A manager always keeps its metrics.

use std::{future::pending, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::Pod;
use kube::Config;
use trimtab::{
    Action, Context, Controller, Key, Manager, Outcome, Reconcile, Reconciler, Store, Watch,
};

use super::cache::{Cache, Reader, WORKERS};
use crate::probe::Probe;

#[derive(Reconciler)]
#[reconciler(kind = Pod)]
struct Probed(Arc<Probe>);

impl Reconcile<Pod> for Probed {
    async fn reconcile(&self, pod: Arc<Pod>, _: &Context<Pod>) -> Outcome {
        self.0.reconcile(&pod).await;
        Ok(Action::done())
    }
}

pub(super) async fn start(
    config: Config,
    probe: Option<Arc<Probe>>,
    packed: bool,
) -> Result<Box<dyn Cache>> {
    let watch = if packed {
        Watch::<Pod>::new().packed()
    } else {
        Watch::new()
    };
    // A million pods take longer than the default.
    let mut manager = Manager::from_config(config)?.sync_timeout(Duration::from_secs(1800));
    let pods = manager.informers().informer(watch)?;
    if let Some(probe) = probe {
        manager = manager.controller(
            Controller::new(Probed(probe))
                .source(pods.clone())
                .workers(WORKERS.into()),
        );
    }
    // As for the peers, an error before the first sync is reported and not retried.
    let failing = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Some(error) = pods
                .health()
                .err()
                .filter(|error| error.to_string().contains("cannot"))
            {
                return error;
            }
        }
    };
    tokio::select! {
        biased;
        ended = tokio::spawn(manager.run_until(pending())) => Err(anyhow!("the manager stopped: {ended:?}")),
        () = pods.synced() => Ok(Box::new(pods.store().clone()) as _),
        error = failing => Err(error.into()),
    }
}

impl Cache for Store<Pod> {
    fn len(&self) -> usize {
        Store::len(self)
    }

    fn reader(&self, namespace: &str, name: &str) -> Reader<'_> {
        let key = Key::new(namespace, name);
        Box::new(move || self.get(&key))
    }
}
