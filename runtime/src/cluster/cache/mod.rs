//! The caches of one manager.

mod catch_up;
mod entry;
mod optional;
mod registry;

pub(crate) use self::{
    entry::{AnyCache, Cache, Cached, scope_of},
    optional::Need,
    registry::CacheRegistry,
};
