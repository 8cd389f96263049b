//! The OpenAPI schema of a custom resource, and what it does to an object.

mod compile;
mod list_items;
mod pattern;
mod prune;
mod rule_set;
pub(crate) mod rules;
mod types;
mod validation;

pub(crate) use self::{
    compile::{ListType, Schema},
    pattern::Pattern,
    prune::Nulls,
};
