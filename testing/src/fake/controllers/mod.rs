//! What a cluster's other components do. They act on the server directly, and make no requests.
//!
//! Those that finish deletions run to completion at the end of every transaction, from `deletions`.
//! The scheduler and the kubelet take one step of `pod_steps` at a time, and only while a `Nodes`
//! drives them.

mod cleanup;
mod deletions;
mod garbage_collector;
pub(crate) mod kubelet;
mod pod_steps;
mod scheduler;
mod stored;

pub(crate) use self::{deletions::finish_deletions, pod_steps::PodStep, scheduler::Usage};
