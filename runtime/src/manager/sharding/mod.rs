//! Spreads the keys of controllers over replicas, with Leases.
//!
//! Each module imports only from those above it.

mod options;

// What a replica's Lease says.
mod record;

// Who should hold which bucket.
mod plan;

// When a replica may use a bucket, and which request it sends next. It sends nothing.
mod member;

mod outbox;

// The requests about the replicas' Leases.
mod roster;

// Keeps out replicas that elect a leader.
mod guard;

// Opens and closes the buckets of this process.
mod handover;

// The loop that joins these, and moves the fence.
mod sharder;

pub use self::options::Sharding;
pub(super) use self::sharder::Sharder;
