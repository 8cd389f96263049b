//! Kubernetes controllers that stay correct under lag, faults and restarts.
//!
//! Derive [`Reconciler`](macro@Reconciler), write one `async fn`, and give it to a [`Manager`].
//! Everything that a reconcile can do is on its [`Context`].
//!
//! ```no_run
//! use std::sync::Arc;
//! use trimtab::{k8s_openapi::api::core::v1::{ConfigMap, Service}, prelude::*};
//!
//! /// Gives each marked Service a ConfigMap that holds its address.
//! #[derive(Reconciler)]
//! #[reconciler(kind = Service, labels = "example.com/publish", owns(ConfigMap))]
//! struct Addresses;
//!
//! impl Reconcile<Service> for Addresses {
//!     async fn reconcile(&self, service: Arc<Service>, cx: &Context<Service>) -> Outcome {
//!         let address = service.spec.as_ref().and_then(|spec| spec.cluster_ip.clone()).unwrap_or_default();
//!         let mut map = ConfigMap { data: Some([("address".to_owned(), address)].into()), ..Default::default() };
//!         map.metadata.name = Some(child_name(cx.key().name(), "address"));
//!         cx.apply_owned(map).await?;
//!         Ok(Action::done())
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), trimtab::Error> {
//!     Manager::infer().await?.controller(Addresses).run().await
//! }
//! ```
//!
//! The parts underneath work on their own: see [`informer`], [`source`] and [`queue`].
//!
//! | feature | default | gives |
//! | --- | --- | --- |
//! | `packed` | yes | zstd, which compresses large caches, and `Watch::packed` |
//! | `cli` | no | The module `cli`: a whole program, with `run`, `crds` and `manifests`. It turns on `anyhow` |
//! | `webhooks` | no | The module `webhook`: admission and conversion webhooks, with their server and certificates |
//! | `anyhow` | no | `?` turns a [`Failure`] into an `anyhow::Error` |
//! | `backoff` | no | Policies of the `backoff` crate as retry schedules |
//!
//! A program must also depend on `k8s-openapi` and pick one of its version features, such as
//! `latest`.

// Each module imports only from those above it. A test checks this, and reads the order from here.
mod error;

mod clock;

mod notifier;

mod pacer;

mod object;

mod metrics;

mod recent;

pub mod queue;

mod store;

pub mod source;

pub mod informer;

mod cluster;

mod controller;

#[cfg(feature = "webhooks")]
pub mod webhook;

mod manager;

#[cfg(feature = "cli")]
pub mod cli;

pub use k8s_openapi;
pub use kube;
pub use prometheus;
pub use trimtab_macros::Reconciler;

pub use crate::{
    clock::Clock,
    cluster::{InformerFactory, Key, Kind, Watch},
    controller::{
        Action, Apply, CacheSource, Cleanup, Context, Controller, IntoController, OnDeleted,
        OnFailure, Outcome, Predicate, Reconcile, Reconciler, child_name, child_name_within,
    },
    error::{Error, ErrorKind, Failure},
    manager::{Endpoints, LeaderElection, Manager, Sharding, Shutdown},
    object::Object,
    store::{Index, Query, Store},
};

/// What most controllers use.
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::{
        Action, Cleanup, Context, Controller, Failure, Index, Key, Manager, Object, OnDeleted,
        OnFailure, Outcome, Predicate, Query, Reconcile, Reconciler, child_name,
    };
}
