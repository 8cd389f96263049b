//! Lists and watches.
//!
//! A format has a folder, with framers that cut a body into objects and a decoder for one of them.
//! `formats` says which to ask for, and `codecs` chooses the framer and the decoder for a reply.

mod body;
mod codecs;
mod collection;
mod error;
mod formats;
mod frame;
mod json;
mod list_watch;
mod open_watch;
mod pages;
mod policy;
mod protobuf;
mod stored;
mod strategy;

pub(crate) use self::formats::is_generated;
pub(super) use self::{
    codecs::object_head,
    collection::Collection,
    error::{ReadError, is_lasting},
    formats::Formats,
    list_watch::ListWatch,
    pages::{Listed, PAGE_SIZE, Pages, current_resource_version},
    policy::Policy,
    stored::WireBytes,
    strategy::ListStrategy,
};
