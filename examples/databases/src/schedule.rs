//! Makes a Backup in each period, and deletes the old ones.

use std::time::Duration;

use kube::ResourceExt;
use trimtab::prelude::*;

use crate::resources::{Backup, BackupSpec, Database, Phase};

/// The action wakes the Database when the next period begins.
pub(crate) async fn step(database: &Database, is_ready: bool, cx: &Context<Database>) -> Outcome {
    let Some(schedule) = &database.spec.backups else {
        return Ok(Action::done());
    };
    let period = i64::from(schedule.every_minutes.max(1)) * 60;
    let now = cx.now().as_second();
    let elapsed = now % period;
    // The name is that of the period, so a repeated reconcile makes no second one.
    let name = child_name(cx.key().name(), &(now - elapsed).to_string());
    if is_ready {
        let database = database.name_any();
        cx.create_owned(Backup::new(&name, BackupSpec { database }))
            .await?;
    }

    let namespace = cx.key().namespace().unwrap_or_default();
    let backups = cx
        .list(Query::<Backup>::namespace(namespace).owned_by(database))
        .await?;
    let mut succeeded = 0;
    // Their names sort by time. After a change to a longer period, the current one is not the last.
    for backup in backups.iter().rev() {
        if succeeded >= schedule.keep && backup.name_any() != name {
            cx.delete(&**backup).await?;
        } else if backup.phase() == Phase::Succeeded {
            succeeded += 1;
        }
    }
    Ok(Action::requeue_after(Duration::from_secs(
        (period - elapsed).unsigned_abs(),
    )))
}
