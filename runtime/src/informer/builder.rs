//! The options of an informer.

use std::{
    fmt,
    sync::{Arc, atomic::AtomicU64},
};

use parking_lot::Mutex;

use super::{
    Informer,
    fifo::DeltaFifo,
    metrics::Metrics,
    partition::Partition,
    shared::{Origin, Shared, Transform},
};
use crate::{
    notifier::Notifier,
    object::Object,
    source::{Backend, Feed, ListerWatcher},
    store::{Codec, Store},
};

impl<K: Object> Informer<K> {
    /// Starts to set up an informer over `source`. `name` appears in its logs, errors and metrics.
    pub fn builder(name: &str, source: impl ListerWatcher<K>) -> InformerBuilder<K> {
        let mut builder = InformerBuilder::new(name);
        builder.sources.push(Box::new(Backend(source)));
        builder
    }
}

/// Sets up an [`Informer`].
#[must_use]
pub struct InformerBuilder<K: Object> {
    name: String,
    pub(crate) sources: Vec<Box<dyn Feed<K>>>,
    pub(crate) transform: Option<Transform<K>>,
    pub(crate) codec: Codec<K>,
    pub(crate) origin: Option<Origin>,
}

impl<K: Object> InformerBuilder<K> {
    /// The sources that are added must have no key in common.
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            sources: Vec::new(),
            transform: None,
            codec: Codec::decoded(),
            origin: None,
        }
    }

    /// Changes each object before it is cached, usually to drop what nobody reads. It must leave
    /// the key alone. If it panics, that object is skipped like one that does not decode.
    pub fn transform(self, transform: impl Fn(&mut K) + Send + Sync + 'static) -> Self {
        Self {
            transform: Some(Arc::new(transform)),
            ..self
        }
    }

    /// Keeps each object compressed, and decodes it on every read. What the type does not serialize
    /// is lost.
    #[cfg(feature = "packed")]
    pub fn packed(self) -> Self
    where
        K: serde::Serialize + serde::de::DeserializeOwned,
    {
        Self {
            codec: Codec::packed(),
            ..self
        }
    }

    /// Makes the informer. It does nothing until it is [run](Informer::run).
    pub fn build(self) -> Informer<K> {
        Informer(Arc::new(Shared {
            store: Store::new(self.sources.len(), self.codec),
            partitions: self.sources.into_iter().map(Partition::new).collect(),
            transform: self.transform,
            origin: self.origin,
            fifo: Mutex::new(DeltaFifo::new()),
            listeners: Mutex::default(),
            drains_begun: AtomicU64::new(0),
            drains_ended: AtomicU64::new(0),
            pushed: Notifier::default(),
            applied: Notifier::default(),
            requests: Notifier::default(),
            running: tokio::sync::Mutex::new(None),
            metrics: Metrics::new(&self.name),
            name: self.name,
        }))
    }
}

impl<K: Object> fmt::Debug for InformerBuilder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("InformerBuilder").field(&self.name).finish()
    }
}
