//! The kinds that the server serves, and all that differs from one to another.
//!
//! A [`Kind`] says what a kind is called and where it is stored. Its `Strategy` says how it
//! behaves. To add a built-in kind, add a row to the table in `builtin`, and give it a strategy
//! unless `Plain` will do.

// What all kinds share.
mod builtin;
mod go_json;
mod kind;
mod metadata;
mod prune;
mod rules;
mod strategy;

// The strategies, and the parts that several of them have.
mod apps;
mod batch;
mod config;
mod crd;
mod custom;
mod event;
mod lease;
mod namespace;
mod node;
pub(crate) mod pod;
mod pod_spec;
mod policy;
mod rbac;
mod service;
mod service_account;
mod volume;

pub(crate) use self::{
    builtin::{CRDS, NAMESPACES, NODES, PODS, builtin_kinds},
    custom::defined_by,
    kind::{Column, Form, Kind},
    pod_spec::is_extended,
    strategy::{Propagation, Subresource},
};
