//! Converts between objects and the values of one store.

use std::{any::Any, sync::Arc};

use super::{
    Compressor,
    value::{Encoded, Value},
    working_set::WorkingSet,
};
use crate::object::Object;

/// How the bytes of an encoded object are read.
pub(crate) trait Format<K>: Send + Sync {
    /// `None` if they do not decode.
    fn decode(&self, bytes: &[u8]) -> Option<K>;

    /// The part of an object that indexes and listeners most often need, if it is cheaper alone.
    fn head(&self, _bytes: &[u8]) -> Option<Box<dyn Any>> {
        None
    }

    /// Bytes that decode to `object`, if the format makes its own.
    fn encode(&self, _object: &K) -> Option<Vec<u8>> {
        None
    }
}

/// One state of an object as its source hands it over.
pub(crate) enum Content<K> {
    Object(Box<K>),
    /// Only for a store with a [`Format`], in which the bytes must be known to decode.
    Bytes {
        bytes: Vec<u8>,
        is_terminating: bool,
        /// Set if the source had to decode them to know that.
        object: Option<Box<K>>,
    },
}

/// Without a format, every object stays decoded.
pub(crate) struct Codec<K> {
    format: Option<Box<dyn Format<K>>>,
    compressor: Compressor,
    /// `None` if every read decodes.
    working_set: Option<WorkingSet<K>>,
    /// Applied to each object that stays decoded.
    pub(crate) compact: fn(K) -> K,
}

impl<K> Codec<K> {
    pub(crate) fn decoded() -> Self {
        Self {
            format: None,
            compressor: Compressor::sparing(),
            working_set: None,
            compact: |object| object,
        }
    }

    /// Keeps the bytes that a source gives, and decodes them when they are read.
    pub(crate) fn lazy(format: impl Format<K> + 'static, is_always_large: bool) -> Self {
        Self {
            format: Some(Box::new(format)),
            working_set: Some(WorkingSet::new(is_always_large)),
            ..Self::decoded()
        }
    }

    /// Keeps the bytes that `format` makes of each object, and decodes them on every read.
    #[cfg(feature = "packed")]
    pub(super) fn always_encoded(format: impl Format<K> + 'static) -> Self {
        Self {
            format: Some(Box::new(format)),
            compressor: Compressor::default(),
            ..Self::decoded()
        }
    }

    pub(crate) fn working_set(&self) -> Option<&WorkingSet<K>> {
        self.working_set.as_ref()
    }

    pub(crate) fn read(&self, value: Value<K>) -> Arc<K> {
        let encoded = match value {
            Value::Decoded(object) => return object,
            Value::Encoded(encoded) => encoded,
        };
        if let Some(object) = encoded.read_if_decoded() {
            return object;
        }
        let keeper = self.working_set().filter(|set| set.count_read(&encoded));
        self.decode(&encoded, keeper)
    }

    /// Like [`read`](Self::read), but does not count towards keeping the object decoded.
    pub(super) fn peek(&self, value: &Value<K>) -> Arc<K> {
        match value {
            Value::Decoded(object) => object.clone(),
            Value::Encoded(encoded) => {
                self.decode(encoded, self.working_set().filter(|set| set.is_small()))
            }
        }
    }

    fn decode(&self, encoded: &Arc<Encoded<K>>, keeper: Option<&WorkingSet<K>>) -> Arc<K> {
        let bytes = self.compressor.decompress(&encoded.bytes);
        let object = bytes
            .and_then(|bytes| self.format.as_ref()?.decode(&bytes))
            .expect("an object decoded once and not again; give its cache the option `decoded`");
        match keeper {
            Some(set) => set.keep(encoded, Arc::new((self.compact)(object))),
            None => Arc::new(object),
        }
    }

    pub(super) fn head(&self, encoded: &Encoded<K>) -> Option<Box<dyn Any>> {
        let bytes = self.compressor.decompress(&encoded.bytes)?;
        self.format.as_ref()?.head(&bytes)
    }

    fn compress(&self, bytes: &[u8], is_terminating: bool) -> Arc<Encoded<K>> {
        let compressed = self.compressor.compress(bytes);
        Arc::new(Encoded::new(compressed, bytes.len(), is_terminating))
    }
}

impl<K: Object> Codec<K> {
    pub(crate) fn encode(&self, content: Content<K>) -> Value<K> {
        match content {
            Content::Object(object) => {
                let format = self.format.as_ref();
                match format.and_then(|format| format.encode(&object)) {
                    Some(bytes) => Value::Encoded(self.compress(&bytes, object.is_terminating())),
                    None => Value::Decoded(Arc::new((self.compact)(*object))),
                }
            }
            Content::Bytes {
                bytes,
                is_terminating,
                object,
            } => {
                let encoded = self.compress(&bytes, is_terminating);
                if let Some(object) = object
                    && let Some(set) = self.working_set().filter(|set| set.is_small())
                {
                    set.keep(&encoded, Arc::new((self.compact)(*object)));
                }
                Value::Encoded(encoded)
            }
        }
    }
}

impl<K> Content<K> {
    /// The object, if it has been decoded.
    pub(crate) fn object(&self) -> Option<&K> {
        match self {
            Self::Object(object) => Some(object),
            Self::Bytes { object, .. } => object.as_deref(),
        }
    }
}

impl<K> From<K> for Content<K> {
    fn from(object: K) -> Self {
        Self::Object(Box::new(object))
    }
}
