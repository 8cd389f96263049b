//! Chooses the form in which a store keeps its objects.

use std::sync::Arc;

use super::value::{Packer, Value};

/// Converts between objects and one store's values. Without a packer, they stay decoded.
pub(crate) struct Codec<K>(pub(crate) Option<Box<dyn Packer<K>>>);

impl<K> Codec<K> {
    #[cfg(feature = "packed")]
    pub(crate) fn packed() -> Self
    where
        K: serde::Serialize + serde::de::DeserializeOwned,
    {
        Self(Some(Box::new(super::pack::Zstd::default())))
    }

    /// Packs `object` if it can, and otherwise keeps what `compact` makes of it.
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
