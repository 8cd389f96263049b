//! The caches of one manager.

mod catch_up;
mod entry;
mod registry;

pub(crate) use self::{
    entry::{AnyCache, Cache, scope_of},
    registry::CacheRegistry,
};
