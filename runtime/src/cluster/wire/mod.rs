//! Lists and watches.
//!
//! A format has a folder, with a framer that cuts a body into objects and a decoder for one of
//! them. `collection` asks for the format; `pages` and `list_watch` choose its framer and decoder.

mod body;
mod collection;
mod error;
mod json;
mod list_watch;
mod pages;

pub(super) use self::{
    collection::Collection,
    error::{ReadError, is_lasting},
    json::object_head,
    list_watch::ListWatch,
    pages::{Listed, Pages},
};
