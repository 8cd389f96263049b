//! Admission and conversion webhooks. You write the decision; the manager serves it over TLS, keeps
//! the certificates, and generates the manifests.
//!
//! ```
//! use trimtab::{Manager, k8s_openapi::api::core::v1::ConfigMap, webhook::{Admission, Denial, Validate, Webhooks}};
//!
//! struct Frozen;
//!
//! impl Validate<ConfigMap> for Frozen {
//!     async fn validate(&self, new: &ConfigMap, old: Option<&ConfigMap>, _: &Admission) -> Result<(), Denial> {
//!         match old {
//!             Some(old) if old.data != new.data => Err(Denial::field("data", "cannot change")),
//!             _ => Ok(()),
//!         }
//!     }
//! }
//!
//! let webhooks = Webhooks::new("frozen").validate(Frozen).labels("example.com/frozen");
//! let manager = Manager::without_cluster().webhooks(webhooks);
//! ```

// Each module imports only from those above it.
mod denial;

// What a handler can ask of its request.
mod admission;

mod hooks;

// What a mutation has changed, as a JSON patch.
mod patch;

// One AdmissionReview.
mod review;

mod conversion;

// From a path to its handler.
mod router;

mod certificates;

mod server;

// What a user has declared.
mod spec;

// The configurations, the Service and the RBAC.
mod objects;

mod builder;

mod migration;

mod running;

#[cfg(feature = "cli")]
pub(crate) use self::objects::{DEFAULT_PORT, crds, tls_secret};
pub use self::{
    admission::Admission,
    builder::Webhooks,
    conversion::check_round_trip,
    denial::Denial,
    hooks::{Mutate, Validate, ValidateDelete},
};
pub(crate) use self::{
    migration::Migration,
    objects::{grants, objects},
    running::{Prepared, Running},
    spec::Spec,
};
