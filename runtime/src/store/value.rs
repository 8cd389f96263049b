//! The two forms in which a store keeps an object.

use std::sync::Arc;

/// A cheap handle to one state of one object.
pub(crate) enum Value<K> {
    Decoded(Arc<K>),
    Packed(Arc<[u8]>),
}

impl<K> Value<K> {
    /// Whether both are handles to the same state.
    pub(super) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Decoded(left), Self::Decoded(right)) => Arc::ptr_eq(left, right),
            (Self::Packed(left), Self::Packed(right)) => Arc::ptr_eq(left, right),
            _ => false,
        }
    }
}

impl<K> Clone for Value<K> {
    fn clone(&self) -> Self {
        match self {
            Self::Decoded(object) => Self::Decoded(object.clone()),
            Self::Packed(bytes) => Self::Packed(bytes.clone()),
        }
    }
}

/// Turns objects into the bytes of a [`Value::Packed`], and back.
pub(crate) trait Packer<K>: Send + Sync {
    /// `None` if the object would not come back from its bytes.
    fn pack(&self, object: &K) -> Option<Arc<[u8]>>;

    /// `bytes` must come from this packer's `pack`.
    fn unpack(&self, bytes: &[u8]) -> K;
}
