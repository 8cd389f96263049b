//! The two forms in which a store keeps an object.

use std::sync::{
    Arc,
    atomic::{AtomicU8, AtomicU32},
};

use parking_lot::Mutex;

/// A cheap handle to one state of one object.
pub(crate) enum Value<K> {
    Decoded(Arc<K>),
    Encoded(Arc<Encoded<K>>),
}

/// An object as bytes, which only the codec that made them can read.
///
/// A large cache has one of these for each object, so every byte of it counts.
pub(crate) struct Encoded<K> {
    pub(super) bytes: Box<[u8]>,
    /// Set while the object is in the working set. Nothing is locked under this.
    pub(super) decoded: Mutex<Option<Arc<K>>>,
    /// In seconds on the working set's clock.
    pub(super) last_read: AtomicU32,
    /// How many reads in a row came soon after the one before.
    pub(super) streak: AtomicU8,
    /// Its size before compression, in KiB.
    pub(super) weight: u16,
    pub(super) is_terminating: bool,
}

impl<K> Value<K> {
    /// Whether both are handles to the same state.
    pub(super) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Decoded(left), Self::Decoded(right)) => Arc::ptr_eq(left, right),
            (Self::Encoded(left), Self::Encoded(right)) => Arc::ptr_eq(left, right),
            _ => false,
        }
    }

    /// A handle for a read that follows. If the object is in the working set, this counts as that
    /// read.
    pub(crate) fn for_read(&self) -> Self {
        match self {
            Self::Encoded(encoded) => match encoded.read_if_decoded() {
                Some(object) => Self::Decoded(object),
                None => self.clone(),
            },
            Self::Decoded(_) => self.clone(),
        }
    }

    /// What it adds to the size by which a cache is small or large.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Decoded(_) => 0,
            Self::Encoded(encoded) => encoded.weight.into(),
        }
    }
}

impl<K> Clone for Value<K> {
    fn clone(&self) -> Self {
        match self {
            Self::Decoded(object) => Self::Decoded(object.clone()),
            Self::Encoded(encoded) => Self::Encoded(encoded.clone()),
        }
    }
}
