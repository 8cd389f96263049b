//! One cache: an informer, and all that the runtime knows of it.

use std::{
    any::Any,
    convert::Infallible,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use prometheus::Histogram;
use tokio::{task::yield_now, time::timeout};

use super::{
    catch_up::catch_up,
    optional::{Need, Needs, OptionalFeed, Probe},
};
use crate::{
    clock::Clock,
    cluster::{
        api::{CacheOptions, Key, Kind, Scope, Storage},
        claims::ClaimReader,
        client::{Transport, WriteResult},
        consistency::{KeyCast, PendingWrites, ReadTarget},
        discovery::Discovery,
        wire::{Collection, Formats, ListStrategy, ListWatch, Policy, WireBytes},
    },
    error::{Error, ErrorKind, Result},
    informer::{Informer, InformerBuilder},
    object::{Claims, Object, Revision},
    store::{BATCH, Codec, Query, State, Value},
};

/// How long a start waits for the first answer of an optional source that is not Kubernetes.
const PATIENCE_WITH_OPTIONAL: Duration = Duration::from_secs(5);

/// An informer as controllers read it: with its scope, its pending writes and its state.
///
/// A read of a Kubernetes cache shows every write that this process finished before it. No read
/// answers from a store that has no complete list. It has no lock of its own.
pub(crate) struct Cache<T: Object> {
    informer: Informer<T>,
    /// `None` for an informer over another backend, which knows nothing of our writes.
    kubernetes: Option<Kubernetes<T>>,
    /// Saves a read from looking at every partition.
    has_synced: AtomicBool,
    needs: Arc<Needs>,
}

/// One object as a cache has it, undecoded.
pub(crate) struct Cached<T> {
    pub(crate) value: Value<T>,
    pub(crate) revision: Revision,
    pub(crate) claims: Claims,
}

struct Kubernetes<T: Object> {
    scope: Arc<Scope>,
    options: CacheOptions<T>,
    pending_writes: PendingWrites<T>,
    collection: Collection,
    strategy: Arc<ListStrategy>,
    claims: Arc<ClaimReader>,
}

/// The scope of an informer that a user hands back, if a factory made it.
pub(crate) fn scope_of<T: Object>(informer: &Informer<T>) -> Option<&Scope> {
    informer.origin()?.downcast_ref()
}

impl<T: Kind> Cache<T> {
    /// Whether its objects are as a reply of the server would decode.
    pub(crate) fn is_untransformed(&self) -> bool {
        self.options()
            .is_some_and(|options| options.transform().is_none())
    }

    pub(super) fn of_kind(
        name: &str,
        scope: Scope,
        options: CacheOptions<T>,
        transport: &Transport,
        discovery: &Arc<Discovery>,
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
        let claims = Arc::new(ClaimReader::new(&scope.resource));
        let needs = Arc::new(Needs::default());
        let mut builder = InformerBuilder::new(name);
        for namespace in scope.partitions() {
            let partition = collection.narrowed_to(&Key::collection(namespace));
            builder.sources.push(Box::new(OptionalFeed {
                present: ListWatch::new(partition, policy, strategy.clone(), claims.clone()),
                needs: needs.clone(),
                probe: Probe {
                    discovery: discovery.clone(),
                    resource: scope.resource.clone(),
                },
            }));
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
                claims,
            }),
            needs,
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
            needs: Arc::default(),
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

    /// Says whether one of its users can do without it.
    pub(crate) fn add_need(&self, need: Need) {
        self.needs.add(need);
    }

    /// Whether its kind is installed, or its source has answered.
    pub(crate) fn is_present(&self) -> bool {
        self.informer.store().read().is_present()
    }

    /// Keeps what this field manager has of each object that arrives from now on.
    pub(crate) fn keep_claims_of(&self, manager: &str) {
        if let Some(kubernetes) = &self.kubernetes {
            kubernetes.claims.add(manager);
        }
    }

    /// Those of the object that it holds under `key`.
    pub(crate) fn cached_claims(&self, key: &Key) -> Option<Claims> {
        let state = self.informer.store().read();
        Some(state.entries.get(self.store_key(key)?)?.claims.clone())
    }

    /// The object, unless it does not decode or the cache may be behind a write of this process.
    /// It never waits.
    pub(crate) fn peek(&self, key: &Key) -> Option<Cached<T>> {
        let pending_writes = &self.kubernetes.as_ref()?.pending_writes;
        let store_key = (pending_writes.keys.to_store)(key);
        let find = |state: &State<T>| {
            let entry = state.entries.get(store_key)?;
            (!state.undecodable.contains_key(store_key)).then(|| Cached {
                value: entry.value.clone(),
                revision: entry.revision,
                claims: entry.claims.clone(),
            })
        };
        pending_writes.read_now(ReadTarget::Object(key), find)?
    }

    /// Whether the manager goes on while the source fails. Of a Kubernetes kind only the absence is
    /// excused, which its feed sees to.
    fn may_fail(&self) -> bool {
        self.kubernetes.is_none() && self.needs.is_optional()
    }

    /// Waits for `step`, or until it is clear that an optional source will not get there soon.
    async fn unless_excused(&self, step: impl Future<Output = ()>) {
        if !self.may_fail() {
            return step.await;
        }
        let applied = self.informer.applied();
        tokio::select! {
            biased;
            _ = timeout(PATIENCE_WITH_OPTIONAL, step) => {}
            () = applied.wait_until(|| self.informer.is_failing()) => {}
        }
    }

    fn check_ready(&self) -> Result<()> {
        if self.has_synced.load(SeqCst) {
            return Ok(());
        }
        if !self.informer.has_synced() {
            let message = format!("the cache of {} has not synced yet", self.name());
            return Err(Error::new(ErrorKind::NotSynced, message));
        }
        self.has_synced.store(true, SeqCst);
        Ok(())
    }

    /// `waited` is told how long the read waited for this process's writes, if it had to.
    pub(crate) async fn get(&self, key: &T::Key, waited: &Histogram) -> Result<Option<Arc<T>>> {
        let value = self.find(key, waited).await?;
        Ok(value.map(|value| self.informer.store().codec().read(value)))
    }

    /// Like [`get`](Self::get), but an absence is confirmed by the server.
    #[cfg(feature = "webhooks")]
    pub(crate) async fn get_confirmed(
        &self,
        key: &T::Key,
        waited: &Histogram,
    ) -> Result<Option<Arc<T>>> {
        let found = self.get(key, waited).await?;
        let (None, Some(Kubernetes { pending_writes, .. })) = (&found, &self.kubernetes) else {
            return Ok(found);
        };
        let missing = (pending_writes.keys.to_kubernetes)(key).clone();
        if !missing.could_exist() || !self.is_present() || !pending_writes.exists(&missing).await? {
            return Ok(None);
        }
        // As after a write whose reply was lost, the next read waits until the cache has it.
        pending_writes.record(&WriteResult::Unknown { key: missing }, None);
        self.get(key, waited).await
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

    /// Follows the source.
    fn run(&self, clock: Clock) -> BoxFuture<'_, ()>;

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
        if self.may_fail() {
            return Ok(());
        }
        self.informer.health()
    }

    fn synced(&self) -> BoxFuture<'_, ()> {
        self.unless_excused(self.informer.synced()).boxed()
    }

    fn has_begun(&self) -> bool {
        let mut partitions = 0..self.informer.lists_done().len();
        partitions.any(|partition| self.informer.lists_begun(partition) > 0)
    }

    fn catch_up(&self) -> BoxFuture<'_, ()> {
        match &self.kubernetes {
            Some(it) => catch_up(&self.informer, &it.collection, &it.strategy).boxed(),
            None => self.unless_excused(self.informer.relist()).boxed(),
        }
    }

    fn run(&self, clock: Clock) -> BoxFuture<'_, ()> {
        let run = async {
            tokio::select! {
                biased;
                () = self.informer.clone().run_with(clock) => {}
                never = self.keep_checking() => match never {},
            }
        };
        run.boxed()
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
