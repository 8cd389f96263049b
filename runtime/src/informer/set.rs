//! Informers of different types that run together. One can join at any time.

use std::{any::Any, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::task::JoinSet;

use super::Informer;
use crate::{
    clock::Clock,
    error::{Error, ErrorKind, Result},
    object::Object,
    signal::Signal,
};

/// What can be done with an informer without knowing its type.
pub(crate) trait AnyInformer: Any + Send + Sync {
    fn name(&self) -> &str;
    fn health(&self) -> Result<()>;
    fn synced(&self) -> BoxFuture<'_, ()>;
    /// Ends when a list that began after this call has been applied.
    fn refresh(&self) -> BoxFuture<'_, ()>;
    fn run(&self, clock: Clock) -> BoxFuture<'static, ()>;
}

impl<K: Object> AnyInformer for Informer<K> {
    fn name(&self) -> &str {
        self.name()
    }

    fn health(&self) -> Result<()> {
        self.health()
    }

    fn synced(&self) -> BoxFuture<'_, ()> {
        self.synced().boxed()
    }

    fn refresh(&self) -> BoxFuture<'_, ()> {
        let wanted = self.request_list();
        let done = move || {
            self.store()
                .read()
                .progress
                .iter()
                .zip(&wanted)
                .all(|(have, want)| have.list >= *want)
        };
        self.0.applied.wait_until(done).boxed()
    }

    fn run(&self, clock: Clock) -> BoxFuture<'static, ()> {
        self.clone().run_with(clock).boxed()
    }
}

#[derive(Default)]
pub(crate) struct InformerSet {
    members: Mutex<Vec<Arc<dyn AnyInformer>>>,
    joined: Signal,
}

impl InformerSet {
    /// Adds the informer and exports its metrics, unless it is a member already.
    pub(crate) fn add<K: Object>(&self, informer: &Informer<K>, registry: &Registry) -> Result<()> {
        let mut members = self.members.lock();
        if !holds(&members, informer) {
            informer.register_metrics(registry)?;
            members.push(Arc::new(informer.clone()));
            self.joined.raise();
        }
        Ok(())
    }

    pub(crate) fn contains<K: Object>(&self, informer: &Informer<K>) -> bool {
        holds(&self.members.lock(), informer)
    }

    pub(crate) fn members(&self) -> Vec<Arc<dyn AnyInformer>> {
        self.members.lock().clone()
    }

    /// Runs each member on a task of its own, until one dies or this future is dropped.
    pub(crate) async fn run(&self, clock: Clock) -> Error {
        let (mut tasks, mut started) = (JoinSet::new(), 0);
        loop {
            tokio::select! {
                biased;
                Some(ended) = tasks.join_next() => {
                    let name = ended.unwrap_or_default();
                    return Error::new(ErrorKind::Stopped, format!("the informer {name:?} died"));
                }
                member = self.joined.wait_for(|| self.members.lock().get(started).cloned()) => {
                    started += 1;
                    let run = std::panic::AssertUnwindSafe(member.run(clock.clone())).catch_unwind();
                    tasks.spawn(run.map(move |_| member.name().to_owned()));
                }
            }
        }
    }
}

fn holds<K: Object>(members: &[Arc<dyn AnyInformer>], informer: &Informer<K>) -> bool {
    let mut of_this_type = members
        .iter()
        .filter_map(|member| (&**member as &dyn Any).downcast_ref::<Informer<K>>());
    of_this_type.any(|known| Arc::ptr_eq(&known.0, &informer.0))
}
