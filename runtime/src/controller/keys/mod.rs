//! What a controller knows of each key between its runs.

mod children;
mod loop_guard;
mod report;
mod states;
mod tracked_read;

pub(super) use self::{
    children::ChildHistory,
    report::{Ending, Report, Trigger},
    states::{Finished, KeyStates, KeyStatus},
    tracked_read::{ReadId, ReadTable, TrackedRead},
};
