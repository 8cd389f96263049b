//! The requests of the write helpers, and their bodies. Nothing here knows of keys, hooks or caches.

mod address;
mod aliases;
mod emptied;
mod listing;
mod managed_fields;
mod manifest;
mod partial;
mod pointer;
mod sparse;
mod status_patch;
mod writer;

pub(super) use self::{
    address::{Address, is_dynamic},
    managed_fields::ManagedFields,
    manifest::manifest,
    partial::remove_unset,
    pointer::Pointer,
    status_patch::{StatusPatch, is_equivalent},
    writer::{AfterConflict, Writer},
};
pub(crate) use self::{listing::for_each_metadata, manifest::to_json};
