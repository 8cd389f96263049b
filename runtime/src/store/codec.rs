//! Converts between objects and the values of one store.

use std::{any::Any, sync::Arc};

use super::{
    Compressor,
    value::{Encoded, Value},
    working_set::WorkingSet,
};
use crate::object::Object;

/// How the bytes of an encoded object are read.
pub(crate) trait Encoding<K>: Send + Sync {
    /// `None` if they do not decode.
    fn decode(&self, bytes: &[u8]) -> Option<K>;

    /// The part of an object that indexes and listeners most often need, if it is cheaper alone.
    fn head(&self, _bytes: &[u8]) -> Option<Box<dyn Any>> {
        None
    }

    /// Bytes that decode to `object`, if the encoding makes its own.
    fn encode(&self, _object: &K) -> Option<Vec<u8>> {
        None
    }
}

/// One state of an object as its source hands it over.
pub(crate) enum Content<K> {
    Object(Box<K>),
    /// Only for a store with a [`Encoding`], in which the bytes must be known to decode.
    Bytes {
        bytes: Vec<u8>,
        is_terminating: bool,
        /// Set if the source had to decode them to know that.
        object: Option<Box<K>>,
    },
}

/// Without an encoding, every object stays decoded.
pub(crate) struct Codec<K> {
    encoding: Option<Box<dyn Encoding<K>>>,
    compressor: Compressor,
    /// `None` if every read decodes.
    working_set: Option<WorkingSet<K>>,
    /// Applied to each object that stays decoded.
    pub(crate) compact: fn(K) -> K,
}

impl<K> Codec<K> {
    pub(crate) fn decoded() -> Self {
        Self {
            encoding: None,
            compressor: Compressor::sparing(),
            working_set: None,
            compact: |object| object,
        }
    }

    /// Keeps the bytes that a source gives, and decodes them when they are read.
    pub(crate) fn lazy(encoding: impl Encoding<K> + 'static, is_always_large: bool) -> Self {
        Self {
            encoding: Some(Box::new(encoding)),
            working_set: Some(WorkingSet::new(is_always_large)),
            ..Self::decoded()
        }
    }

    /// Keeps the bytes that `encoding` makes of each object, and decodes them on every read.
    #[cfg(feature = "packed")]
    pub(super) fn always_encoded(encoding: impl Encoding<K> + 'static) -> Self {
        Self {
            encoding: Some(Box::new(encoding)),
            compressor: Compressor::default(),
            ..Self::decoded()
        }
    }

    pub(crate) fn working_set(&self) -> Option<&WorkingSet<K>> {
        self.working_set.as_ref()
    }

    pub(crate) fn read(&self, value: Value<K>) -> Arc<K> {
        match self.count_read(value) {
            Value::Decoded(object) => object,
            encoded => self.peek(&encoded),
        }
    }

    /// The first half of a read. The object comes back decoded if it is to stay so.
    pub(super) fn count_read(&self, value: Value<K>) -> Value<K> {
        let Value::Encoded(encoded) = &value else {
            return value;
        };
        if let Some(object) = encoded.read_if_decoded() {
            return Value::Decoded(object);
        }
        match self.working_set().filter(|set| set.count_read(encoded)) {
            None => value,
            keeper => Value::Decoded(self.decode(encoded, keeper)),
        }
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
            .and_then(|bytes| self.encoding.as_ref()?.decode(&bytes))
            .expect("an object decoded once and not again; give its cache the option `decoded`");
        match keeper {
            Some(set) => set.keep(encoded, Arc::new((self.compact)(object))),
            None => Arc::new(object),
        }
    }

    pub(super) fn head(&self, encoded: &Encoded<K>) -> Option<Box<dyn Any>> {
        let bytes = self.compressor.decompress(&encoded.bytes)?;
        self.encoding.as_ref()?.head(&bytes)
    }

    fn compress(&self, bytes: &[u8], is_terminating: bool) -> Arc<Encoded<K>> {
        let is_tiny = self.working_set().is_some_and(WorkingSet::is_tiny);
        let compressed = if is_tiny {
            self.compressor.leave_uncompressed(bytes)
        } else {
            self.compressor.compress(bytes)
        };
        Arc::new(Encoded::new(compressed, bytes.len(), is_terminating))
    }
}

impl<K: Object> Codec<K> {
    pub(crate) fn encode(&self, content: Content<K>) -> Value<K> {
        match content {
            Content::Object(object) => {
                let encoding = self.encoding.as_ref();
                match encoding.and_then(|encoding| encoding.encode(&object)) {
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
