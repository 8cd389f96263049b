//! The Rust subjects as whole operators of [apps](crate::apps).
//!
//! Each applies the five children one after the other, and then writes the status.

pub(super) mod kube_runtime;
mod tally;
pub(super) mod trimtab;

pub(crate) use self::tally::Tally;
