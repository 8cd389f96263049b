//! The write helpers. Every test that injects no fault runs on both servers.

mod apply;
mod apply_options;
mod by_hand;
mod by_label;
mod children;
mod conditions;
mod create_and_prune;
mod deletion_policies;
mod events;
mod finalizers;
mod kinds;
mod leaving;
mod operator;
mod optional;
mod others_objects;
mod round_trip;
mod skip_property;
mod skipping;
mod status;

pub(crate) use self::children::AnyKind;
