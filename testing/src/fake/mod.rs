//! An in-memory Kubernetes API server.
//!
//! # The way of a request
//!
//! 1. `link` is the client's connection. It has `wire::call` read the HTTP request.
//! 2. `exchange` chooses the request's fault, takes the cluster's lock, and logs the outcome.
//! 3. `wire::route` authorizes the request and finds its handler. A read is answered from
//!    `storage`.
//! 4. A create, an update or a patch takes three steps in `server`. Each asks the kind's strategy
//!    in `kinds` for what differs from kind to kind.
//!    - `prepare` decodes or patches the object, with `schema` and `merge`.
//!    - `admit` runs the built-in admission, fills in what the server owns, and validates.
//!    - `commit` checks that the stored object is still the same, and replaces it.
//!
//!    A deletion takes one, `server::delete`.
//! 5. `wire::view` and `wire::reply` render the answer.
//! 6. `state` lets the `controllers` finish the deletions that follow, and gives all changes to the
//!    open watches.
//! 7. `cluster` releases the lock and calls the write hooks, and `exchange` sends the reply.
//!
//! From the routing to the watches, all happens under one lock and without waiting, so the order of
//! requests alone decides the outcome. A write that needs an admission webhook stores nothing, and
//! `exchange` handles it again when it has the answer.
//!
//! # Layers
//!
//! A folder imports only from those above it in this table. The files beside this one come last:
//! they hold the public handles, the lock and the faults.
//!
//! | folder | holds |
//! | --- | --- |
//! | `base` | JSON access, the clock, refusals, and the syntax of names and quantities |
//! | `types` | the Go types of the built-in kinds, generated, and decoding by them |
//! | `schema` | pruning, defaults and validation by the schema of a CRD |
//! | `merge` | the patch algorithms, and field ownership |
//! | `kinds` | the table of built-in kinds, and one strategy for each kind |
//! | `storage` | objects, their history, and selectors |
//! | `server` | the verbs that change what is stored |
//! | `controllers` | garbage collector, namespace and CRD cleanup, scheduler, kubelet and workloads |
//! | `wire` | the REST protocol, and the open watches |

mod base;
mod controllers;
mod kinds;
mod merge;
mod schema;
mod server;
mod storage;
mod types;
mod wire;

mod cluster;
mod exchange;
mod fault;
mod feed;
mod helpers;
#[cfg(feature = "trimtab")]
mod hosting;
mod link;
mod load_yaml;
mod nodes;
mod replicas;
mod request;
mod seats;
mod serve;
mod settle;
#[cfg(feature = "trimtab")]
mod simulated;
mod state;

pub use self::{
    cluster::{FakeCluster, FakeClusterBuilder, Snapshot},
    fault::Fault,
    link::Link,
    nodes::Nodes,
    request::Request,
    serve::Served,
    wire::{ReplyBody, StreamingLists},
};
