//! The integration tests of the test kit, in one binary because linking is slow.

mod conformance;
#[cfg(feature = "trimtab")]
mod deploy;
mod differential;
mod faults;
mod helpers;
mod kubectl;
mod limits;
mod nodes;
mod rest;
mod restarts;
mod served;
#[cfg(feature = "trimtab")]
mod simulation;
#[cfg(feature = "trimtab")]
mod simulation_options;
mod widget;
mod workloads;
mod yaml;
