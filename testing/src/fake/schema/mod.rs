//! The OpenAPI schema of a custom resource, and what it does to an object.

mod compile;
mod list_items;
mod prune;
mod types;
mod validation;

pub(crate) use self::{
    compile::{ListType, Schema},
    prune::Nulls,
    types::make_whole,
};
