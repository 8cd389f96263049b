//! [`Context`]: what a hook is handed. Each file adds the methods for one job.

mod apply;
mod apply_options;
mod children;
mod conditions;
mod controller_handles;
mod copies;
mod create;
mod declared;
mod delete;
mod events;
mod own_object;
mod owner;
mod patch;
mod prune;
mod reads;
mod recreate;
mod request;
mod send;
mod skip;
mod state;
mod status;
mod strays;

pub use self::{apply_options::Apply, state::Context};
pub(super) use self::{
    controller_handles::{ControllerHandles, WriteMemory},
    state::Phase,
};
