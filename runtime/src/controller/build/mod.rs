//! From what a user declares to something that runs: the `builder` fills a `spec`, which holds a
//! `declaration` for each type. The spec gives the controller's `grants`, and builds its runner.

mod builder;
mod declaration;
mod grants;
mod source;
mod spec;

pub(crate) use self::spec::{AnyControllerSpec, Environment};
pub use self::{
    builder::{Controller, IntoController, Reconciler},
    source::CacheSource,
};
