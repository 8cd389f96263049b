//! The traits that a user implements.

use super::{admission::Admission, denial::Denial};

/// Decides whether an object may be created or updated. The object has passed its schema. The
/// [module](super) has an example.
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
///
/// ```
/// use trimtab::{k8s_openapi::api::core::v1::Secret, webhook::{Admission, Denial, ValidateDelete, Webhooks}};
///
/// struct OnlyAdmins;
///
/// impl ValidateDelete<Secret> for OnlyAdmins {
///     async fn validate_delete(&self, _: &Secret, cx: &Admission) -> Result<(), Denial> {
///         if cx.user().groups.iter().flatten().any(|group| group == "admins") {
///             return Ok(());
///         }
///         Err(Denial::new("only admins may delete a root key"))
///     }
/// }
///
/// let webhooks = Webhooks::new("keys").validate_delete(OnlyAdmins).labels("example.com/root-key");
/// ```
pub trait ValidateDelete<K>: Send + Sync + 'static {
    /// It is also called for each object of a collection or a namespace that is deleted.
    fn validate_delete(
        &self,
        old: &K,
        cx: &Admission,
    ) -> impl Future<Output = Result<(), Denial>> + Send;
}

/// Changes an object before it is validated and stored. What `K` does not know stays as it is.
///
/// ```
/// use trimtab::{k8s_openapi::api::apps::v1::Deployment, webhook::{Admission, Denial, Mutate, Webhooks}};
///
/// struct ShortHistory;
///
/// impl Mutate<Deployment> for ShortHistory {
///     async fn mutate(&self, new: &mut Deployment, _: Option<&Deployment>, _: &Admission) -> Result<(), Denial> {
///         new.spec.revision_history_limit = Some(3);
///         Ok(())
///     }
/// }
///
/// let webhooks = Webhooks::new("history").mutate(ShortHistory).ignore_failure();
/// ```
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
