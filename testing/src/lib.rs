//! Test kit for Kubernetes controllers.
//!
//! [`FakeCluster`] is an in-memory API server behind a real [`kube::Client`]. It needs no socket, runs on tokio's
//! paused clock, and injects faults through a [`Link`]. [`ControlPlane`] runs a real etcd and kube-apiserver.

mod control_plane;
mod error;
mod fake;

pub use control_plane::{ControlPlane, ControlPlaneBuilder, ProxiedWrite, Proxy};
pub use error::{Error, Result};
pub use fake::{
    FakeCluster, FakeClusterBuilder, Fault, Link, Nodes, ReplyBody, Request, Served, Snapshot, StreamingLists,
};

#[cfg(doctest)]
#[doc = include_str!("../../docs/fake-api-server.md")]
struct FakeApiServerManual;
