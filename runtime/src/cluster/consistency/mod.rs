//! Read your writes.
//!
//! A write leaves an `expectation` in the `pending_writes` of each cache of its resource. A
//! `waiting_read` waits until the cache meets those that concern it. Where the reply did not say
//! what a write did and the watch has not shown it, the cache's `checker` makes a `live_check`.

mod checker;
mod expectation;
mod live_check;
mod pending_writes;
mod table;
mod waiting_read;

pub(super) use self::{expectation::KeyCast, pending_writes::PendingWrites, table::ReadTarget};
