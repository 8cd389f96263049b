//! One cache: an informer, and all that the runtime knows of it.

use std::{
    any::Any,
    convert::Infallible,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use futures::{FutureExt, future::BoxFuture};
use prometheus::{Histogram, Registry};
use tokio::task::yield_now;

use super::catch_up::catch_up;
use crate::{
    clock::Clock,
    cluster::{
        api::{CacheOptions, Key, Kind, Scope, Storage},
        client::{Transport, WriteResult},
        consistency::{KeyCast, PendingWrites, ReadTarget},
        wire::{Collection, Formats, ListStrategy, ListWatch, Policy, WireBytes},
    },
    error::{Error, ErrorKind, Result},
    informer::{Informer, InformerBuilder},
    notifier::Notifier,
    object::{Object, Revision},
    store::{BATCH, Codec, Query, State, Value},
};

/// Whether a cache can be read. It only moves down this list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CacheState {
    /// It has no complete list yet.
    Syncing,
    Ready,
    /// It was removed from the registry, and follows nothing.
    Absent,
}

/// An informer as controllers read it: with its scope, its pending writes and its state.
///
/// A read of a Kubernetes cache shows every write that this process finished before it. No read
/// answers from a store that is not [ready](CacheState::Ready). It has no lock of its own.
pub(crate) struct Cache<T: Object> {
    informer: Informer<T>,
    /// `None` for an informer over another backend, which knows nothing of our writes.
    kubernetes: Option<Kubernetes<T>>,
    /// Saves a read from looking at every partition.
    has_synced: AtomicBool,
    is_removed: AtomicBool,
    on_removal: Notifier,
}

struct Kubernetes<T: Object> {
    scope: Arc<Scope>,
    options: CacheOptions<T>,
    pending_writes: PendingWrites<T>,
    collection: Collection,
    strategy: Arc<ListStrategy>,
}

/// The scope of an informer that a user hands back, if a factory made it.
pub(crate) fn scope_of<T: Object>(informer: &Informer<T>) -> Option<&Scope> {
    informer.origin()?.downcast_ref()
}

impl<T: Kind> Cache<T> {
    pub(super) fn of_kind(
        name: &str,
        scope: Scope,
        options: CacheOptions<T>,
        transport: &Transport,
    ) -> Self {
        let scope = Arc::new(scope);
        let policy = Policy::new(&scope.resource, &options);
        let collection = Collection {
            transport: transport.clone(),
            scope: scope.clone(),
            namespace: None,
            name: None,
            metadata_only: T::metadata_api(),
            size_limit: options.size_limit,
            formats: Arc::new(Formats::new::<T>(&scope.resource, options.json_only)),
        };
        let strategy = Arc::new(ListStrategy::default());
        let mut builder = InformerBuilder::new(name);
        for namespace in scope.partitions() {
            let partition = collection.narrowed_to(&Key::collection(namespace));
            builder.sources.push(Box::new(ListWatch::new(
                partition,
                policy,
                strategy.clone(),
            )));
        }
        builder.transform = options.transform();
        builder.origin = Some(scope.clone());
        builder.codec = match options.storage {
            Storage::Packed(codec) => codec(),
            _ if policy.keeps_bytes() => {
                Codec::lazy(WireBytes::new(&collection), options.is_always_large)
            }
            _ => Codec::decoded(),
        };
        // Decoding leaves each `Vec` with room for four elements, which for a Pod is a third of
        // its size.
        builder.codec.compact = |object| object.clone();
        let informer = builder.build();
        let pending_writes =
            PendingWrites::new(informer.clone(), KeyCast::new(), collection.clone());
        Self {
            kubernetes: Some(Kubernetes {
                scope,
                options,
                pending_writes,
                collection,
                strategy,
            }),
            ..Self::of_informer(informer)
        }
    }
}

impl<T: Object> Cache<T> {
    pub(super) fn of_informer(informer: Informer<T>) -> Self {
        Self {
            informer,
            kubernetes: None,
            has_synced: AtomicBool::new(false),
            is_removed: AtomicBool::new(false),
            on_removal: Notifier::default(),
        }
    }

    pub(crate) fn informer(&self) -> &Informer<T> {
        &self.informer
    }

    pub(super) fn options(&self) -> Option<&CacheOptions<T>> {
        Some(&self.kubernetes.as_ref()?.options)
    }

    /// `key` as this cache spells it, if this is a Kubernetes cache.
    pub(crate) fn store_key<'a>(&self, key: &'a Key) -> Option<&'a T::Key> {
        Some((self.kubernetes.as_ref()?.pending_writes.keys.to_store)(
            key,
        ))
    }

    pub(crate) fn state(&self) -> CacheState {
        if self.is_removed.load(SeqCst) {
            return CacheState::Absent;
        }
        if !self.has_synced.load(SeqCst) {
            if !self.informer.has_synced() {
                return CacheState::Syncing;
            }
            self.has_synced.store(true, SeqCst);
        }
        CacheState::Ready
    }

    fn check_ready(&self) -> Result<()> {
        let problem = match self.state() {
            CacheState::Ready => return Ok(()),
            CacheState::Syncing => "has not synced yet",
            CacheState::Absent => "has been removed",
        };
        Err(Error::new(
            ErrorKind::NotSynced,
            format!("the cache of {} {problem}", self.name()),
        ))
    }

    /// `waited` is told how long the read waited for this process's writes, if it had to.
    pub(crate) async fn get(&self, key: &T::Key, waited: &Histogram) -> Result<Option<Arc<T>>> {
        let value = self.find(key, waited).await?;
        Ok(value.map(|value| self.informer.store().codec().read(value)))
    }

    /// Like [`get`](Self::get), but decodes nothing.
    pub(crate) async fn find(&self, key: &T::Key, waited: &Histogram) -> Result<Option<Value<T>>> {
        self.check_ready()?;
        let find = |state: &State<T>| match state.undecodable.get(key) {
            Some(undecodable) => Err(undecodable.reason.clone()),
            None => Ok(state.entries.get(key).map(|entry| entry.value.for_read())),
        };
        let found = match &self.kubernetes {
            Some(Kubernetes {
                scope,
                pending_writes,
                ..
            }) => {
                let key = (pending_writes.keys.to_kubernetes)(key);
                scope.check_namespace(key.namespace())?;
                pending_writes
                    .read(ReadTarget::Object(key), waited, find)
                    .await?
            }
            None => find(&self.informer.store().read()),
        };
        match found {
            Ok(value) => Ok(value),
            Err(reason) => {
                let message = format!(
                    "{} {key} cannot be decoded and is skipped: {reason}; \
                     fix the object or its Rust type",
                    self.name()
                );
                Err(Error::new(ErrorKind::Undecodable, message))
            }
        }
    }

    /// Decoding a large store takes seconds, and the lease must be renewed meanwhile, so
    /// this yields between batches.
    pub(crate) async fn list(&self, query: &Query<T>, waited: &Histogram) -> Result<Vec<Arc<T>>> {
        self.check_ready()?;
        let store = self.informer.store();
        let candidates = loop {
            while !store.can_serve(query) {
                store.extend_indexes(query, BATCH);
                yield_now().await;
            }
            // While the read waits, an object can arrive that the index has yet to cover.
            if let Some(candidates) = self.candidates(query, waited).await? {
                break candidates;
            }
        };
        let mut found = Vec::with_capacity(candidates.len());
        let mut decoded = 0;
        for value in candidates {
            if matches!(value, Value::Encoded(_)) {
                decoded += 1;
                if decoded % BATCH == 0 {
                    yield_now().await;
                }
            }
            found.extend(store.select(value, query));
        }
        Ok(found)
    }

    async fn candidates(
        &self,
        query: &Query<T>,
        waited: &Histogram,
    ) -> Result<Option<Vec<Value<T>>>> {
        let find = |state: &State<T>| state.candidates(query);
        let Some(kubernetes) = &self.kubernetes else {
            return Ok(find(&self.informer.store().read()));
        };
        let mut target = ReadTarget::Everything;
        if let Some(namespace) = &query.region {
            kubernetes.scope.check_namespace(Some(namespace))?;
            target = ReadTarget::Namespace(namespace);
        }
        kubernetes.pending_writes.read(target, waited, find).await
    }

    async fn keep_checking(&self) -> Infallible {
        match &self.kubernetes {
            Some(kubernetes) => kubernetes.pending_writes.keep_checking().await,
            None => pending().await,
        }
    }
}

/// A [`Cache`] whose type is erased, so that the registry can hold them all.
pub(crate) trait AnyCache: Any + Send + Sync {
    fn name(&self) -> &str;

    /// `None` unless it is a Kubernetes cache.
    fn scope(&self) -> Option<&Scope>;

    fn health(&self) -> Result<()>;

    fn synced(&self) -> BoxFuture<'_, ()>;

    /// Whether it has ever asked its source for a list.
    fn has_begun(&self) -> bool;

    /// Ends when it shows all that was written before this call, by anybody.
    fn catch_up(&self) -> BoxFuture<'_, ()>;

    /// Follows the source, and ends when the cache is shut down.
    fn run(&self, clock: Clock) -> BoxFuture<'_, ()>;

    /// Makes it absent, and takes its metrics out of `registry`.
    fn shut_down(&self, registry: &Registry);

    /// What it holds under `key`.
    fn cached_revision(&self, key: &Key) -> Option<Revision>;

    /// Where it holds the object with this digest of a uid. It looks at every object.
    fn key_of_uid(&self, uid: u64) -> Option<Key>;

    /// `before` is what `cached_revision` gave when the request began.
    fn record_write(&self, result: &WriteResult, before: Option<Revision>);
}

impl<T: Object> AnyCache for Cache<T> {
    fn name(&self) -> &str {
        self.informer.name()
    }

    fn scope(&self) -> Option<&Scope> {
        Some(&self.kubernetes.as_ref()?.scope)
    }

    fn health(&self) -> Result<()> {
        self.informer.health()
    }

    fn synced(&self) -> BoxFuture<'_, ()> {
        self.informer.synced().boxed()
    }

    fn has_begun(&self) -> bool {
        let mut partitions = 0..self.informer.lists_done().len();
        partitions.any(|partition| self.informer.lists_begun(partition) > 0)
    }

    fn catch_up(&self) -> BoxFuture<'_, ()> {
        match &self.kubernetes {
            Some(it) => catch_up(&self.informer, &it.collection, &it.strategy).boxed(),
            None => self.informer.relist().boxed(),
        }
    }

    fn run(&self, clock: Clock) -> BoxFuture<'_, ()> {
        let run = async {
            tokio::select! {
                biased;
                () = self.on_removal.wait_until(|| self.is_removed.load(SeqCst)) => {}
                () = self.informer.clone().run_with(clock) => {}
                never = self.keep_checking() => match never {},
            }
        };
        run.boxed()
    }

    fn shut_down(&self, registry: &Registry) {
        self.is_removed.store(true, SeqCst);
        self.on_removal.notify();
        self.informer.unregister_metrics(registry);
    }

    fn cached_revision(&self, key: &Key) -> Option<Revision> {
        self.kubernetes
            .as_ref()?
            .pending_writes
            .cached_revision(key)
    }

    fn key_of_uid(&self, uid: u64) -> Option<Key> {
        let to_kubernetes = self.kubernetes.as_ref()?.pending_writes.keys.to_kubernetes;
        let state = self.informer.store().read();
        let found = state.ordered(|_, entry| entry.revision.uid == uid);
        let (key, _) = found.first()?;
        Some(to_kubernetes(key).clone())
    }

    fn record_write(&self, result: &WriteResult, before: Option<Revision>) {
        if let Some(kubernetes) = &self.kubernetes {
            kubernetes.pending_writes.record(result, before);
        }
    }
}
