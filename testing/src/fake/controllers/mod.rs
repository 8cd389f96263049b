//! What a cluster's other components do. They act on the server directly, and make no requests.
//!
//! Those that finish deletions run to completion at the end of every transaction, from `deletions`.
//! The scheduler, the kubelet and the controllers of `workloads` take one task of the `agenda` at a
//! time, and only while a `Nodes` drives them.

mod agenda;
mod cleanup;
mod deletions;
mod garbage_collector;
pub(crate) mod kubelet;
mod node_selection;
mod pod_steps;
mod protection;
mod scheduler;
mod stored;
mod workloads;

pub(crate) use self::{
    agenda::{Agenda, Task},
    deletions::Collector,
};
