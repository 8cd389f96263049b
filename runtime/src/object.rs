//! What the runtime needs to know of a cached value.

use std::{
    fmt::Display,
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZeroU64,
};

/// A value that can be cached and reconciled. Every Kubernetes type is one; implement it for
/// anything else.
///
/// ```
/// struct Disk {
///     id: u64,
///     gigabytes: u32,
/// }
///
/// impl trimtab::Object for Disk {
///     type Key = u64;
///
///     fn key(&self) -> u64 {
///         self.id
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached or reconciled",
    note = "for a custom resource, name the type that its derive generates; for anything else, implement `trimtab::Object`"
)]
pub trait Object: Send + Sync + 'static {
    /// What tells objects apart. It appears in logs, and is cloned often.
    type Key: Clone + Ord + Hash + Display + Send + Sync + 'static;

    /// This object's key.
    fn key(&self) -> Self::Key;

    /// What tells this object from an earlier one with the same key, as a uid does in Kubernetes. A
    /// new value is a deletion and then an addition.
    fn incarnation(&self) -> Option<&str> {
        None
    }

    /// Whether the object has been asked to go. No predicate hides the moment when this becomes
    /// true.
    fn is_terminating(&self) -> bool {
        false
    }
}

/// One state of one object: digests of its uid and its `resourceVersion`. They are enough to tell
/// whether it is the same as before, and cost each cached object 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Revision {
    pub(crate) uid: u64,
    /// `None` if the source gave none.
    version: Option<NonZeroU64>,
}

impl Revision {
    pub(crate) fn new(uid: Option<&str>, version: &str) -> Self {
        let version = match version {
            "" => None,
            known => NonZeroU64::new(digest(known)),
        };
        Self {
            uid: digest(uid),
            version,
        }
    }

    /// The same object in another state.
    pub(crate) fn at(self, version: &str) -> Self {
        Self {
            uid: self.uid,
            ..Self::new(None, version)
        }
    }

    /// Stands for the deletion of this object, whose `resourceVersion` is not always known.
    pub(crate) fn of_deletion(self) -> Self {
        Self {
            version: None,
            ..self
        }
    }

    /// Whether both are known to be the same state of the same object.
    pub(crate) fn is_same_state(self, other: Self) -> bool {
        self == other && self.version.is_some()
    }
}

/// What one writer has of one state of an object, as digests. In Kubernetes it stands for an entry
/// of `managedFields`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Claim {
    pub(crate) writer: u64,
    /// Of its fields and their values, if they are known.
    pub(crate) content: Option<NonZeroU64>,
    /// Whether it has given the object an owner.
    pub(crate) has_set_owner: bool,
}

/// Those of the writers that this process has asked about. Usually there is none.
pub(crate) type Claims = Box<[Claim]>;

/// A hash that is the same in every run of one program. It is not stable enough to be stored.
pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
