//! Lists and watches.
//!
//! A format has a folder, with a framer that cuts a body into objects and a decoder for one of
//! them. `collection` asks for the format; `pages` and `list_watch` choose its framer and decoder.

mod body;
mod collection;
mod error;
mod json;
mod list_watch;
mod open_watch;
mod pages;
mod strategy;

pub(super) use self::{
    collection::Collection,
    error::{ReadError, is_lasting},
    json::object_head,
    list_watch::ListWatch,
    pages::{Listed, PAGE_SIZE, Pages, current_resource_version},
    strategy::ListStrategy,
};
