//! What a controller knows of each key between its runs.

mod children;
mod loop_guard;
mod record;
mod report;
mod states;
mod tracked_read;

pub(super) use self::{
    children::ChildHistory,
    loop_guard::DEFAULT_LOOP_LIMIT,
    record::Cause,
    report::{Ending, Report, Trigger},
    states::{Finished, KeyStates, KeyStatus, Loop},
    tracked_read::{ReadId, ReadTable, TrackedRead},
};
