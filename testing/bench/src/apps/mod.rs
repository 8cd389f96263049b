//! The owners of the `operator` workload, and the five children that each of them gets.

mod children;
mod load;
mod types;
mod verify;

pub(crate) use self::children::{
    CHILDREN, config_map, deployment, disruption_budget, service, service_account,
};
pub(crate) use self::load::{await_ready, create_all, delete_all, touch_all};
pub(crate) use self::types::{App, AppStatus, READY, READY_MESSAGE, READY_REASON};
pub(crate) use self::verify::verify_children;
