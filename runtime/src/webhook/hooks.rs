//! The traits that a user implements.

use super::{admission::Admission, denial::Denial};

/// Decides whether an object may be created or updated. The object has passed its schema.
pub trait Validate<K>: Send + Sync + 'static {
    /// `old` is `None` for a creation.
    fn validate(
        &self,
        new: &K,
        old: Option<&K>,
        cx: &Admission,
    ) -> impl Future<Output = Result<(), Denial>> + Send;
}

/// Decides whether an object may be deleted.
pub trait ValidateDelete<K>: Send + Sync + 'static {
    /// It is also called for each object of a collection or a namespace that is deleted.
    fn validate_delete(
        &self,
        old: &K,
        cx: &Admission,
    ) -> impl Future<Output = Result<(), Denial>> + Send;
}

/// Changes an object before it is validated and stored. What `K` does not know stays as it is.
pub trait Mutate<K>: Send + Sync + 'static {
    /// `old` is `None` for a creation, and then `object` has no uid, and no name if that is generated.
    /// It can be called again on its own result, and must then change nothing.
    fn mutate(
        &self,
        object: &mut K,
        old: Option<&K>,
        cx: &Admission,
    ) -> impl Future<Output = Result<(), Denial>> + Send;
}
