//! The state of one run.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, OnceLock},
};

use jiff::Timestamp;
use kube::{
    Api, Client, Resource,
    core::{ApiResource, NamespaceResourceScope},
};
use parking_lot::Mutex;
use serde_json::Value;

use super::controller_handles::ControllerHandles;
use crate::{
    cluster::{Grant, Kind, Lineage, same_resource},
    controller::{
        keys::TrackedRead,
        write::{Address, Writer},
    },
    object::{Object, digest},
};

/// The reads and writes of one reconcile.
///
/// A read comes from the cache, and reflects every write that this process finished before it: it
/// waits for the cache if it must, and fails after 30 seconds rather than give stale data. A read
/// also subscribes, so the key is reconciled again when the answer changes, even if the answer was
/// "there is none".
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
    pub(super) controller: Arc<ControllerHandles<K>>,
    key: K::Key,
    lineage: Lineage,
    reads: Mutex<Vec<TrackedRead>>,
    /// Digests of the objects that this run has set about applying or creating.
    wanted: Mutex<BTreeSet<u64>>,
    /// `None` until the first hook is called.
    pub(super) seen: Mutex<Option<Seen<K>>>,
    /// Made on first use, so that a run that writes nothing allocates nothing.
    writer: OnceLock<Box<Writer>>,
}

/// The reconciled object as this run last saw it.
pub(super) struct Seen<K> {
    pub(super) object: Arc<K>,
    pub(super) phase: Phase,
    /// The reply to this run's latest write to it.
    pub(super) last_reply: Option<Arc<Value>>,
    /// Its status as JSON, once that has been asked for since the latest write.
    pub(super) status: Option<Arc<Value>>,
}

/// Which hook is running.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Reconcile,
    Cleanup,
    OnDeleted,
}

impl<K: Object> Context<K> {
    pub(crate) fn new(
        controller: Arc<ControllerHandles<K>>,
        key: K::Key,
        lineage: Lineage,
    ) -> Self {
        Self {
            controller,
            key,
            lineage,
            reads: Mutex::default(),
            wanted: Mutex::default(),
            seen: Mutex::default(),
            writer: OnceLock::new(),
        }
    }

    /// The key of the object that is being reconciled.
    pub fn key(&self) -> &K::Key {
        &self.key
    }

    /// The time of day. Use this and not the system's, so that tests can run on virtual time.
    pub fn now(&self) -> Timestamp {
        self.controller.clock.now()
    }

    /// A client whose writes later reads reflect. Its own reads go to the server, and subscribe to
    /// nothing.
    ///
    /// `kube` itself logs a reply that does not decode, content and all. The helpers on this type
    /// do not.
    pub fn client(&self) -> Client {
        self.writer().client()
    }

    pub(super) fn writer(&self) -> &Writer {
        let ControllerHandles { cluster, name, .. } = &*self.controller;
        self.writer
            .get_or_init(|| Box::new(Writer::new(cluster.clone(), name.clone(), self.lineage)))
    }

    /// The rules of the controller's generated RBAC that allow this somewhere.
    pub(super) fn grants_of(
        &self,
        resource: &ApiResource,
        verb: &str,
    ) -> impl Iterator<Item = &Grant> {
        self.controller.grants.iter().filter(move |grant| {
            same_resource(&grant.resource, resource)
                && grant.verbs.iter().any(|granted| granted == verb)
        })
    }

    /// Keeps the key subscribed to what it read, until a later run replaces its reads.
    pub(super) fn keep(&self, read: TrackedRead) {
        self.reads.lock().push(read);
    }

    /// Keeps an object from being pruned in this run, even if its write fails.
    pub(super) fn want(&self, object: &Address) {
        self.wanted.lock().insert(identity(object));
    }

    /// For an object whose kind could not be looked up.
    pub(super) fn want_any_named(&self, name: Option<&str>) {
        self.wanted.lock().extend(name.map(digest));
    }

    pub(super) fn is_wanted(&self, object: &Address) -> bool {
        let wanted = self.wanted.lock();
        wanted.contains(&identity(object)) || wanted.contains(&digest(object.key.name()))
    }

    /// What the running hook was handed, unless that is deleted.
    pub(crate) fn handed_object(&self) -> Option<Arc<K>> {
        let seen = self.seen.lock();
        let seen = seen
            .as_ref()
            .filter(|seen| seen.phase != Phase::OnDeleted)?;
        Some(seen.object.clone())
    }

    /// Makes `object` the one that the helpers are about.
    pub(crate) fn see(&self, object: Arc<K>, phase: Phase) {
        *self.seen.lock() = Some(Seen {
            object,
            phase,
            last_reply: None,
            status: None,
        });
    }

    pub(super) fn phase(&self) -> Option<Phase> {
        Some(self.seen.lock().as_ref()?.phase)
    }

    /// Whether the run has written through this, or may still do so from another task.
    pub(crate) fn may_write(&self) -> bool {
        self.writer.get().is_some()
    }

    /// Ends the run.
    pub(crate) fn into_reads(self) -> Vec<TrackedRead> {
        if let Some(writer) = self.writer.get() {
            writer.end_run();
        }
        self.reads.into_inner()
    }
}

/// The same in every API version.
fn identity(Address { resource, key }: &Address) -> u64 {
    digest((&resource.group, &resource.plural, key))
}

impl<K: Kind> Context<K> {
    /// A plain `kube::Api` over [`client`](Self::client), in the reconciled object's namespace. If
    /// that has none, it is in the client's default namespace.
    pub fn api<T: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<T> {
        match self.key.namespace() {
            Some(namespace) => Api::namespaced(self.client(), namespace),
            None => Api::default_namespaced(self.client()),
        }
    }
}

impl<K: Object> fmt::Debug for Context<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({} {})", self.controller.name, self.key)
    }
}
