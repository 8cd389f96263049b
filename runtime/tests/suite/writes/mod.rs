//! The write helpers. Every test that injects no fault runs on both servers.

mod apply;
mod by_hand;
mod children;
mod deletion_policies;
mod events;
mod finalizers;
mod kinds;
mod operator;
mod round_trip;
mod status;

pub(crate) use self::children::AnyKind;
