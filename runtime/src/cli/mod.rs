//! A whole program from a function that builds a manager.
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use trimtab::{k8s_openapi::api::core::v1::ConfigMap, prelude::*};
//! # #[derive(Reconciler)] #[reconciler(kind = ConfigMap)] struct Settings;
//! # impl Reconcile<ConfigMap> for Settings {
//! #     async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context<ConfigMap>) -> Outcome { Ok(Action::done()) }
//! # }
//! fn main() -> std::process::ExitCode {
//!     trimtab::cli::main("settings", |manager| manager.controller(Settings))
//! }
//! ```
//!
//! | command | does |
//! | --- | --- |
//! | `run` | Runs the manager against the cluster of `KUBECONFIG`, or the one that it runs in |
//! | `crds` | Prints the CRDs that [`Manager::crd`](crate::Manager::crd) has declared |
//! | `manifests --image IMAGE` | Prints all that deploys the program |
//! | `manifests --helm DIR` | Writes the same as a Helm chart |
//!
//! A program with commands of its own can use the parts, [`Run`] and [`manifests()`].

mod helm;
mod manifests;
mod program;
mod run;
#[cfg(feature = "webhooks")]
mod webhooks;

pub use clap;

pub use self::{
    manifests::manifests,
    program::{main, main_with_flags},
    run::Run,
};
