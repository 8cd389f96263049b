//! [`Context`]: what a hook is handed. Each file adds the methods for one job.

mod apply;
mod children;
mod controller_handles;
mod copies;
mod events;
mod own_object;
mod owner;
mod reads;
mod state;
mod status;

pub use self::state::Context;
pub(super) use self::{
    controller_handles::{ControllerHandles, WriteMemory},
    state::Phase,
};
