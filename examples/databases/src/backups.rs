//! The controller of Backups, which runs one Job for each.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use trimtab::prelude::*;

use crate::{
    children::{Children, OURS},
    resources::{Backup, BackupStatus, Database, Phase},
};

#[derive(Reconciler)]
#[reconciler(kind = Backup, owns(Job, labels = OURS), reads(Database), sharded)]
pub(crate) struct Backups;

impl Reconcile<Backup> for Backups {
    async fn reconcile(&self, backup: Arc<Backup>, cx: &Context<Backup>) -> Outcome {
        if matches!(backup.phase(), Phase::Succeeded | Phase::Failed) {
            return Ok(Action::done());
        }
        let phase = match cx
            .get::<Database>(cx.key().sibling(&backup.spec.database))
            .await?
        {
            Some(database) => {
                let job = Children::of(&database).backup_job(cx.key().name())?;
                phase_of(&cx.create_owned(job).await?)
            }
            None => Phase::Pending,
        };
        cx.set_status(BackupStatus { phase }).await?;
        Ok(Action::done())
    }
}

fn phase_of(job: &Job) -> Phase {
    let conditions = job
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    for condition in conditions.filter(|condition| condition.status == "True") {
        match &*condition.type_ {
            "Complete" => return Phase::Succeeded,
            "Failed" => return Phase::Failed,
            _ => {}
        }
    }
    Phase::Running
}
