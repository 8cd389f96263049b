//! Controllers: what wakes a key, who works on it, and what a reconcile can do.
//!
//! - No reconcile runs before every declared cache has synced, and a key is with one worker at a
//!   time.
//! - A read reflects every write that this process finished before it, and subscribes the key to
//!   what it read.
//! - A panic or a timeout fails one key.
//!
//! Each module imports only from those above it.

mod names;

// Which keys are this replica's.
mod share;

// Writes Kubernetes Events in the background.
mod events;

// The state of each key, and the one way into the work queue.
mod keys;

// Turns the changes of caches into keys.
mod trigger;

// The requests of the write helpers, and their bodies.
mod write;

// What a reconcile can read and write.
mod context;

mod hooks;

// The workers.
mod run;

// From what a user declares to something that runs.
mod build;

#[cfg(feature = "webhooks")]
pub(crate) use self::write::{for_each_metadata, to_json};
pub(crate) use self::{
    build::{AnyControllerSpec, Environment},
    names::stable_bits,
    run::AnyController,
    share::{BUCKETS, Bucket, Buckets, DeletionId, Share},
};
pub use self::{
    build::{CacheSource, Controller, IntoController, Reconciler},
    context::{Apply, Context},
    hooks::{Action, Cleanup, OnDeleted, OnFailure, Outcome, Reconcile},
    names::{child_name, child_name_within},
    trigger::Predicate,
};
