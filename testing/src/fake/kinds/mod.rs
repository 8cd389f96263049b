//! The kinds that the server serves, and all that differs from one to another.
//!
//! A [`Kind`] says what a kind is called, where it is stored and which verbs it has. Its `Strategy`
//! says how it behaves. A built-in kind is a row of the table in `builtin`. Its defaults are in
//! `defaults`, under the Go types that have them.

// What all kinds share.
mod builtin;
mod conversion;
mod converter;
mod defaults;
mod kind;
mod metadata;
mod prune;
mod row;
mod rules;
mod strategy;

// The strategies, and the parts that several of them have.
mod apps;
mod autoscaling;
mod batch;
mod config;
mod container;
mod crd;
mod crd_schema;
mod custom;
mod event;
mod lease;
mod namespace;
mod networking;
mod placement;
pub(crate) mod pod;
mod pod_spec;
mod pod_volumes;
mod policy;
pub(crate) mod rbac;
pub(crate) mod service;
mod volume;
mod volume_source;
mod webhooks;

#[cfg(feature = "trimtab")]
pub(crate) use self::converter::Convert;
pub(crate) use self::{
    builtin::{
        CLAIMS, CRDS, DAEMON_SETS, DEPLOYMENTS, JOBS, NAMESPACES, NODES, PODS, REPLICA_SETS,
        REVISIONS, SCALE, SERVICES, STATEFUL_SETS, VOLUMES, builtin_kinds,
    },
    container::is_extended,
    converter::Converter,
    custom::defined_by,
    kind::{Column, Conversion, Form, Kind, ScalePaths, Verbs},
    strategy::{Propagation, Subresource},
};
