//! [`Context`]: what a hook is handed. Each file adds the methods for one job.

mod apply;
mod children;
mod controller_handles;
mod event_counts;
mod events;
mod manifest;
mod names;
mod own_object;
mod reads;
mod state;
mod status;
mod writer;

pub(super) use self::controller_handles::ControllerHandles;
pub use self::{names::child_name, state::Context};
