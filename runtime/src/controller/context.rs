//! What a hook is handed, and its reads.

use std::{any::Any, fmt, sync::Arc};

use jiff::Timestamp;
use kube::{Api, Client, Resource, core::NamespaceResourceScope};
use parking_lot::Mutex;

use super::{engine::Engine, tracker::Read, wiring::Wiring};
use crate::{
    cluster::Kind,
    error::{Error, Result, short_name},
    object::Object,
    store::Query,
};

/// The reads and writes of one reconcile.
///
/// A read comes from the cache, and reflects every write that this process finished before it: it waits for the
/// cache if it must, and fails after 30 seconds rather than give stale data. A read also subscribes, so the key is
/// reconciled again when the answer changes, even if the answer was "there is none".
///
/// ```
/// # use std::sync::Arc;
/// use trimtab::{k8s_openapi::api::core::v1::{Pod, Secret, Service}, prelude::*};
///
/// async fn inspect(cx: &Context<Service>) -> Outcome {
///     let certificate = cx.get::<Secret>(cx.key().sibling("tls")).await?;
///     let backends = cx.list(Query::<Pod>::namespace("shop").label("app", "web")).await?;
///     if certificate.is_none() || backends.is_empty() {
///         cx.warning("NotServing", "waiting for a certificate and a backend").await;
///     }
///     Ok(Action::done())
/// }
/// ```
pub struct Context<K: Object> {
    pub(super) engine: Arc<Engine<K>>,
    key: K::Key,
    reads: Mutex<Vec<Read>>,
    pub(super) seen: Mutex<Option<Seen<K>>>,
}

/// The reconciled object as this run last saw it.
pub(super) struct Seen<K> {
    pub(super) object: Arc<K>,
    pub(super) exists: bool,
    /// The reply to this run's latest write to it.
    pub(super) written: Option<serde_json::Value>,
    /// Its status as JSON, once that has been asked for since the latest write.
    pub(super) status: Option<Arc<serde_json::Value>>,
}

impl<K: Object> Context<K> {
    pub(super) fn new(engine: Arc<Engine<K>>, key: K::Key) -> Self {
        Self {
            engine,
            key,
            reads: Mutex::default(),
            seen: Mutex::default(),
        }
    }

    /// The key of the object that is being reconciled.
    pub fn key(&self) -> &K::Key {
        &self.key
    }

    /// The time of day. Use this and not the system's, so that tests can run on virtual time.
    pub fn now(&self) -> Timestamp {
        self.engine.clock.now()
    }

    /// The object with this key, if it exists.
    ///
    /// Fails if `T` is not declared, if the key is outside the cached namespaces, or if the object does not decode.
    pub async fn get<T: Object>(&self, key: T::Key) -> Result<Option<Arc<T>>, Error> {
        let wiring = self.wiring::<T>()?;
        // Subscribing comes first, so a change during the read is not lost.
        self.remember(wiring.tracker.track_key(self.key.clone(), key.clone()));
        wiring
            .informer
            .get_fresh(&key, &self.engine.metrics.write_wait)
            .await
    }

    /// The objects that `query` selects, in key order. An object that does not decode appears in the last state that
    /// did, if there was one, so that it stops nobody else.
    pub async fn list<T: Object>(&self, query: Query<T>) -> Result<Vec<Arc<T>>, Error> {
        self.remember(
            self.wiring::<T>()?
                .tracker
                .track_query(self.key.clone(), query.clone()),
        );
        self.scan(query).await
    }

    /// Like [`list`](Self::list), but without subscribing: for wide reads whose changes should not wake this key.
    pub async fn scan<T: Object>(&self, query: Query<T>) -> Result<Vec<Arc<T>>, Error> {
        self.wiring::<T>()?
            .informer
            .list_fresh(&query, &self.engine.metrics.write_wait)
            .await
    }

    /// A client whose writes later reads reflect. Its own reads go to the server, and subscribe to nothing.
    ///
    /// `kube` itself logs a reply that does not decode, content and all. The helpers on this type do not.
    pub fn client(&self) -> Client {
        self.engine.factory.client()
    }

    fn wiring<T: Object>(&self) -> Result<&Wiring<K, T>> {
        self.engine
            .wirings
            .iter()
            .find_map(|wiring| (&**wiring as &dyn Any).downcast_ref())
            .ok_or_else(|| {
                let (controller, kind) = (&self.engine.name, short_name::<T>());
                Error::config(format!(
                    "controller {controller:?} cannot read {kind}; add it to `reads(..)`"
                ))
            })
    }

    pub(super) fn remember(&self, read: Read) {
        self.reads.lock().push(read);
    }

    pub(super) fn see(&self, object: Arc<K>, exists: bool) {
        *self.seen.lock() = Some(Seen {
            object,
            exists,
            written: None,
            status: None,
        });
    }

    pub(super) fn into_reads(self) -> Vec<Read> {
        self.reads.into_inner()
    }
}

impl<K: Kind> Context<K> {
    /// A plain `kube::Api` over [`client`](Self::client), in the reconciled object's namespace. If that has none,
    /// it is in the client's default namespace.
    pub fn api<T: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<T> {
        match self.key.namespace() {
            Some(namespace) => Api::namespaced(self.client(), namespace),
            None => Api::default_namespaced(self.client()),
        }
    }
}

impl<K: Object> fmt::Debug for Context<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({} {})", self.engine.name, self.key)
    }
}
