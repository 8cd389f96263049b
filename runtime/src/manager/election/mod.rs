//! Leader election over a Lease.

// What a contender may write, given what it has read. It sends nothing.
mod lease;

mod options;

// The requests, and the fence that they open.
mod elector;

pub(super) use self::elector::Elector;
pub use self::options::LeaderElection;
