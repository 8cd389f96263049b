//! The algorithms behind patches: server-side apply with field ownership, strategic merge and JSON
//! patch.

mod apply;
mod diff;
mod editor;
mod fields;
pub(crate) mod json_patch;
mod list_keys;
mod managers;
mod shape;
pub(crate) mod strategic;

pub(crate) use self::{
    editor::{Applied, Conflicts, Editor},
    list_keys::refuse_untyped,
    managers::{Manager, take_managers},
    shape::Shape,
};
