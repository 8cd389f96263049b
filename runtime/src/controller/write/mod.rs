//! The requests of the write helpers, and their bodies. Nothing here knows of keys, hooks or caches.

mod address;
mod aliases;
mod emptied;
mod manifest;
mod sparse;
mod status_patch;
mod writer;

pub(super) use self::{
    address::Address,
    manifest::{manifest, to_json},
    status_patch::{StatusPatch, is_equivalent},
    writer::{AfterConflict, Writer},
};
