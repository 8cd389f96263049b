//! The two forms in which a store keeps an object.

use std::sync::Arc;

/// A cheap handle to one state of one object.
pub(crate) enum Value<K> {
    Decoded(Arc<K>),
    Packed(Arc<[u8]>),
}

impl<K> Clone for Value<K> {
    fn clone(&self) -> Self {
        match self {
            Self::Decoded(object) => Self::Decoded(object.clone()),
            Self::Packed(bytes) => Self::Packed(bytes.clone()),
        }
    }
}

pub(crate) trait Packer<K>: Send + Sync {
    /// `None` if the object would not come back from its bytes.
    fn pack(&self, object: &K) -> Option<Arc<[u8]>>;

    fn unpack(&self, bytes: &[u8]) -> K;
}

/// Converts between objects and one store's values.
pub(crate) struct Codec<K>(pub(crate) Option<Box<dyn Packer<K>>>);

impl<K> Codec<K> {
    #[cfg(feature = "packed")]
    pub(crate) fn packed() -> Self
    where
        K: serde::Serialize + serde::de::DeserializeOwned,
    {
        Self(Some(Box::new(super::pack::Zstd::default())))
    }

    pub(crate) fn encode(&self, object: K, compact: fn(K) -> K) -> Value<K> {
        match self.0.as_ref().and_then(|packer| packer.pack(&object)) {
            Some(bytes) => Value::Packed(bytes),
            None => Value::Decoded(Arc::new(compact(object))),
        }
    }

    pub(crate) fn decode(&self, value: &Value<K>) -> Arc<K> {
        match (value, &self.0) {
            (Value::Decoded(object), _) => object.clone(),
            (Value::Packed(bytes), Some(packer)) => Arc::new(packer.unpack(bytes)),
            (Value::Packed(_), None) => unreachable!("only a packer makes packed values"),
        }
    }
}
