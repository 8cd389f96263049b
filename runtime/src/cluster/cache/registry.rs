//! The one list of a manager's caches, and the task that runs them.

use std::{any::Any, collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use parking_lot::RwLock;
use prometheus::Registry;
use tokio::task::JoinSet;

use super::entry::{AnyCache, Cache, scope_of};
use crate::{
    clock::Clock,
    cluster::{
        api::{Kind, Scope, Watch},
        client::Transport,
        discovery::Discovery,
    },
    error::{Error, ErrorKind, Result},
    informer::Informer,
    notifier::Notifier,
    object::Object,
};

/// Every cache of one manager. Being here is what makes a cache run, hear of writes, count for
/// readiness and export metrics.
///
/// There is one cache for each Rust type and scope, and no two have the same name. Only the metrics
/// registry is locked while `entries` is.
pub(crate) struct CacheRegistry {
    entries: RwLock<Entries>,
    on_addition: Notifier,
    metrics: Registry,
}

#[derive(Default)]
struct Entries {
    /// In the order of their addition.
    by_id: BTreeMap<u64, Arc<dyn AnyCache>>,
    next_id: u64,
}

impl Entries {
    fn of_type<T: Object>(&self) -> impl Iterator<Item = Arc<Cache<T>>> {
        self.by_id.values().filter_map(|cache| {
            let cache: Arc<dyn Any + Send + Sync> = cache.clone();
            cache.downcast().ok()
        })
    }

    /// A selector can hold an object's name, so a further scope of one kind is told apart by a
    /// number.
    fn free_name(&self, scope: &Scope) -> String {
        let mut name = scope.name();
        let mut number = 1;
        while self.by_id.values().any(|cache| cache.name() == name) {
            number += 1;
            name = format!("{}#{number}", scope.name());
        }
        name
    }
}

impl CacheRegistry {
    pub(crate) fn new(metrics: Registry) -> Self {
        Self {
            entries: RwLock::default(),
            on_addition: Notifier::default(),
            metrics,
        }
    }

    /// Finds the cache of this type and scope, or makes it.
    pub(crate) fn for_watch<T: Kind>(
        &self,
        watch: &Watch<T>,
        transport: &Transport,
        discovery: &Arc<Discovery>,
    ) -> Result<Arc<Cache<T>>> {
        let scope = watch.scope()?;
        let kind = scope.name();
        if !transport.is_connected() {
            return Err(Error::config(format!(
                "cannot watch {kind}: this manager was built without a cluster"
            )));
        }
        let mut entries = self.entries.write();
        let known = entries
            .of_type::<T>()
            .find(|cache| cache.scope() == Some(scope));
        let Some(known) = known else {
            let name = entries.free_name(scope);
            let cache = Cache::of_kind(
                &name,
                scope.clone(),
                watch.options.clone(),
                transport,
                discovery,
            );
            return self.add(&mut entries, cache);
        };
        match known
            .options()
            .and_then(|options| options.difference(&watch.options))
        {
            None => Ok(known),
            Some(option) => Err(Error::config(format!(
                "{kind} are already cached, and the option `{option}` differs; \
                 all who share a cache must give it the same options"
            ))),
        }
    }

    /// Finds the cache of an informer that a user gives, or makes one if it is of another backend.
    pub(crate) fn for_informer<T: Object>(&self, informer: &Informer<T>) -> Result<Arc<Cache<T>>> {
        let mut entries = self.entries.write();
        if let Some(known) = entries
            .of_type::<T>()
            .find(|cache| cache.informer().is(informer))
        {
            return Ok(known);
        }
        if scope_of(informer).is_some() {
            return Err(Error::config(format!(
                "the informer of {} is from another factory, and would not show this manager's \
                 writes; give a `Watch`, or an informer from `Manager::informers`",
                informer.name()
            )));
        }
        self.add(&mut entries, Cache::of_informer(informer.clone()))
    }

    fn add<T: Object>(&self, entries: &mut Entries, cache: Cache<T>) -> Result<Arc<Cache<T>>> {
        cache.informer().register_metrics(&self.metrics)?;
        let cache = Arc::new(cache);
        entries.by_id.insert(entries.next_id, cache.clone());
        entries.next_id += 1;
        self.on_addition.notify();
        Ok(cache)
    }

    pub(crate) fn all(&self) -> Vec<Arc<dyn AnyCache>> {
        self.entries.read().by_id.values().cloned().collect()
    }

    #[cfg(feature = "webhooks")]
    pub(crate) fn of_type<T: Object>(&self) -> Vec<Arc<Cache<T>>> {
        self.entries.read().of_type().collect()
    }

    /// The caches of one resource, whatever their API version, Rust type and scope.
    pub(crate) fn of_resource(&self, group: &str, plural: &str) -> Vec<Arc<dyn AnyCache>> {
        let is_wanted =
            |scope: &Scope| scope.resource.group == group && scope.resource.plural == plural;
        let entries = self.entries.read();
        let caches = entries
            .by_id
            .values()
            .filter(|cache| cache.scope().is_some_and(is_wanted));
        caches.cloned().collect()
    }

    /// Runs each cache on a task of its own, later ones too, until one dies or this is dropped.
    pub(crate) async fn run(&self, clock: Clock) -> Error {
        let mut tasks = JoinSet::new();
        let mut first_unstarted = 0;
        loop {
            tokio::select! {
                biased;
                Some(ended) = tasks.join_next() => match ended {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => return error,
                    Err(_) => return Error::new(ErrorKind::Stopped, "an informer was cancelled"),
                },
                (id, cache) = self.first_from(first_unstarted) => {
                    first_unstarted = id + 1;
                    tasks.spawn(run_one(cache, clock.clone()));
                }
            }
        }
    }

    /// Waits for a cache with this id or a later one.
    async fn first_from(&self, id: u64) -> (u64, Arc<dyn AnyCache>) {
        let find = || {
            let entries = self.entries.read();
            let (id, cache) = entries.by_id.range(id..).next()?;
            Some((*id, cache.clone()))
        };
        self.on_addition.wait_for(find).await
    }
}

async fn run_one(cache: Arc<dyn AnyCache>, clock: Clock) -> Result<()> {
    let ended = AssertUnwindSafe(cache.run(clock)).catch_unwind().await;
    ended.map_err(|_| {
        Error::new(
            ErrorKind::Stopped,
            format!("the informer {:?} died", cache.name()),
        )
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Namespace;
    use trimtab_testing::FakeCluster;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn a_cache_that_is_added_while_others_run_hears_of_writes_before_it_lists() {
        let cluster = FakeCluster::new();
        let link = cluster.link("controller");
        let transport = Transport::new(Some(link.client()), "fake", &Registry::new());
        let caches = Arc::new(CacheRegistry::new(Registry::new()));
        let discovery = Arc::new(Discovery::new(transport.clone()));
        let (report, mut registered_at_list) = tokio::sync::mpsc::unbounded_channel();
        let observed = caches.clone();
        link.intercept(move |_| {
            let count = observed.of_resource("", "namespaces").len();
            report.send(count).unwrap();
            None
        });
        let running = caches.clone();
        tokio::spawn(async move { running.run(Clock::system()).await });
        for number in 1..=100 {
            let watch = Watch::<Namespace>::new().labels(&format!("!x{number}"));
            caches.for_watch(&watch, &transport, &discovery).unwrap();
            assert_eq!(registered_at_list.recv().await, Some(number));
        }
    }
}
