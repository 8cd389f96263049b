//! Leader election over a Lease.

// What a contender may write, given what it has read. It sends nothing.
mod lease;

mod requests;

mod options;

// The attempts, and the fence that they open.
mod elector;

pub use self::options::LeaderElection;
pub(super) use self::{
    elector::{Elector, RELEASE_DEADLINE, leading_gauge},
    lease::{Contender, SHARDED, released},
    requests::{Leases, is_refusal, within},
};
