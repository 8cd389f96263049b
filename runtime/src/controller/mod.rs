//! Controllers: what wakes a key, who works on it, and what a reconcile can do.
//!
//! - No reconcile runs before every declared cache has synced, and a key is with one worker at a time.
//! - A read reflects every write that this process finished before it, and subscribes the key to what it read.
//! - A panic or a timeout fails one key.

mod brake;
mod builder;
mod children;
mod context;
mod declaration;
mod dispatcher;
mod engine;
mod events;
mod explain;
mod finalizer;
mod hooks;
mod metrics;
mod names;
mod plan;
mod predicate;
mod source;
mod status;
mod tracker;
mod wiring;
mod writes;

pub(crate) use self::plan::{Blueprint, Environment, Grant, Running};
pub use self::{
    builder::{Controller, IntoController},
    context::Context,
    hooks::{Action, Cleanup, OnDeleted, Outcome, Reconcile, Reconciler},
    names::child_name,
    predicate::Predicate,
    source::CacheSource,
};
