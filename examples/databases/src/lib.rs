//! An operator that runs database instances, updates them one at a time, and backs them up.

mod admission;
mod backups;
mod children;
mod databases;
mod resources;
mod rollout;
mod schedule;
pub mod v1alpha1;

use trimtab::{Manager, webhook::Webhooks};

pub use crate::resources::*;

/// The name of the program, and of the namespace in its plain manifests.
pub const NAME: &str = "databases";

/// All that the program, its manifests and its tests are made from.
pub fn operator(manager: Manager) -> Manager {
    let webhooks = Webhooks::new(NAME)
        .mutate(admission::Defaults)
        .validate(admission::Rules)
        .convert::<Database, v1alpha1::Database>();
    let namespace = manager.client().default_namespace().to_owned();
    manager
        .webhooks(webhooks)
        .migrate_storage::<Database>()
        .crd::<Backup>()
        .controller(databases::Databases { namespace })
        .controller(backups::Backups)
}
