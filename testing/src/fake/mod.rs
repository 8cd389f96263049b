//! An in-memory Kubernetes API server.
//!
//! A request comes in through a `link`, which applies its faults. `wire` reads it and calls `server`, which stores
//! objects by the `rules` of their kind and patches them with `merge`. All of that happens under one lock and without
//! waiting, so the order of requests alone decides the outcome.

mod cluster;
mod exchange;
mod failure;
mod fault;
mod helpers;
mod json;
mod link;
mod merge;
mod nodes;
mod request;
mod rules;
mod serve;
mod server;
mod settle;
mod state;
mod wire;
mod yaml;

pub use self::{
    cluster::{FakeCluster, FakeClusterBuilder, Snapshot, StreamingLists},
    fault::Fault,
    link::Link,
    nodes::Nodes,
    request::Request,
    serve::Served,
    wire::ReplyBody,
};
