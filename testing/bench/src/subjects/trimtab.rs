//! Trimtab, with no option set, with `packed` and with `decoded`. A manager always keeps its
//! metrics.

use std::{future::pending, hint::black_box, marker::PhantomData, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use kube::Config;
use trimtab::{
    Action, Context, Controller, Key, Manager, Outcome, Query, Reconcile, Reconciler, Store, Watch,
};

use super::cache::{Cache, Cached, Reader, WORKERS};
use crate::probe::Probe;

/// The option that its cache is given.
#[derive(Clone, Copy)]
pub(crate) enum Storage {
    Default,
    Packed,
    Decoded,
}

#[derive(Reconciler)]
#[reconciler(kind = K)]
struct Probed<K: Cached>(Arc<Probe>, PhantomData<K>);

impl<K: Cached> Reconcile<K> for Probed<K> {
    async fn reconcile(&self, object: Arc<K>, _: &Context<K>) -> Outcome {
        self.0.reconcile(&*object).await;
        Ok(Action::done())
    }
}

pub(super) async fn start<K: Cached>(
    config: Config,
    probe: Option<Arc<Probe>>,
    storage: Storage,
) -> Result<Box<dyn Cache>> {
    let watch = match storage {
        Storage::Default => Watch::<K>::new(),
        Storage::Packed => Watch::new().packed(),
        Storage::Decoded => Watch::new().decoded(),
    };
    // A million pods take longer than the default.
    let mut manager = Manager::from_config(config)?.sync_timeout(Duration::from_secs(1800));
    let informer = manager.informers().informer(watch)?;
    if let Some(probe) = probe {
        manager = manager.controller(
            Controller::new(Probed::<K>(probe, PhantomData))
                .source(informer.clone())
                .workers(WORKERS.into()),
        );
    }
    // As for the peers, an error before the first sync is reported and not retried.
    let failing = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Some(error) = informer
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
        () = informer.synced() => Ok(Box::new(informer.store().clone()) as _),
        error = failing => Err(error.into()),
    }
}

impl<K: Cached> Cache for Store<K> {
    fn len(&self) -> usize {
        Store::len(self)
    }

    fn reader(&self, namespace: &str, name: &str) -> Reader<'_> {
        let key = Key::new(namespace, name);
        Box::new(move || black_box(self.get(&key)).is_some())
    }

    fn list_all(&self) -> usize {
        black_box(self.list(&Query::all())).len()
    }
}
