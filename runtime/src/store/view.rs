//! A look at one state of an object, which decodes no more of it than is asked for.

use std::{any::Any, cell::OnceCell, sync::Arc};

use super::{codec::Codec, value::Value};
use crate::object::Object;

/// Each part is decoded at most once. A look does not count as a read.
pub(crate) struct View<'a, K>(Of<'a, K>);

enum Of<'a, K> {
    Object(&'a K),
    Value {
        value: &'a Value<K>,
        codec: &'a Codec<K>,
        object: OnceCell<Arc<K>>,
        head: OnceCell<Option<Box<dyn Any>>>,
    },
}

impl<'a, K> View<'a, K> {
    pub(crate) fn of(object: &'a K) -> Self {
        Self(Of::Object(object))
    }

    pub(crate) fn new(value: &'a Value<K>, codec: &'a Codec<K>) -> Self {
        let object = match value {
            Value::Decoded(object) => return Self::of(object),
            Value::Encoded(encoded) => encoded.decoded.lock().clone(),
        };
        Self(Of::Value {
            value,
            codec,
            object: object.map_or_else(OnceCell::new, OnceCell::from),
            head: OnceCell::new(),
        })
    }

    pub(crate) fn object(&self) -> &K {
        match &self.0 {
            Of::Object(object) => object,
            Of::Value {
                value,
                codec,
                object,
                ..
            } => object.get_or_init(|| codec.peek(value)),
        }
    }

    /// The object, if this look has had to decode it.
    pub(super) fn into_decoded(self) -> Option<Arc<K>> {
        match self.0 {
            Of::Object(_) => None,
            Of::Value { object, .. } => object.into_inner(),
        }
    }

    /// The part that the store's encoding can decode alone, which for Kubernetes is the `ObjectMeta`.
    /// `None` if there is none, or if the whole object is at hand.
    pub(crate) fn head<H: Any>(&self) -> Option<&H> {
        match &self.0 {
            Of::Value {
                value: Value::Encoded(encoded),
                codec,
                object,
                head,
            } if object.get().is_none() => {
                let head = head.get_or_init(|| codec.head(encoded));
                head.as_ref()?.downcast_ref()
            }
            _ => None,
        }
    }
}

impl<K: Object> View<'_, K> {
    pub(crate) fn is_terminating(&self) -> bool {
        match &self.0 {
            Of::Value {
                value: Value::Encoded(encoded),
                ..
            } => encoded.is_terminating,
            _ => self.object().is_terminating(),
        }
    }
}
