//! The algorithms behind patches: server-side apply with field ownership, strategic merge and JSON patch.

mod fields;
pub(crate) mod json_patch;
mod list_keys;
mod managers;
mod shape;
pub(crate) mod strategic;

pub(crate) use self::{
    managers::{Editor, Manager, take_managers},
    shape::{ListType, Shape},
};
