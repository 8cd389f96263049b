//! Kubernetes' protobuf format, to and from JSON. This is a part of `trimtab` and
//! `trimtab-testing`, which pin its exact version; it has no stable API of its own.
//!
//! A message is turned into the JSON that a server would have sent for it, and `serde_json` decodes
//! that. So a type gets the same value from both formats, and its `Deserialize` is compiled once.
//!
//! Reading never panics, takes time and memory in proportion to its input, and stops at 50 nested
//! messages. It expects what Go writes: fields in ascending order, and no packed lists.

mod canonical;
mod encode;
mod envelope;
mod error;
mod fields;
mod metadata;
pub mod quantity;
mod scalars;
mod table;
mod to_json;

pub use self::{
    envelope::{Body, Event, ListMeta, MAGIC, MEDIA_TYPE, TypeMeta, WATCH_MEDIA_TYPE},
    error::Error,
    fields::read_varint,
    metadata::Metadata,
    table::Kind,
    to_json::Findings,
};
