//! Replaces the pods of an old revision, one at a time and the first instance last.
//!
//! A deletion that has timed out can still be carried out, when another pod may have been taken
//! down. So a pod that is up is named in the status before it is deleted, and stays the choice until
//! it has gone. One that is down is deleted only if it has not changed since.

use std::sync::Arc;

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
use kube::{
    ResourceExt,
    api::{DeleteParams, Preconditions},
};
use trimtab::prelude::*;

use crate::resources::Database;

/// Deletes at most one pod. The next read shows that deletion, however far the watch lags.
///
/// Returns what the status must keep in `replacing`.
pub(crate) async fn step(
    database: &Database,
    set: &StatefulSet,
    cx: &Context<Database>,
) -> Result<Option<String>, Failure> {
    let mut status = database.status.clone().unwrap_or_default();
    let seen = set
        .status
        .as_ref()
        .filter(|seen| seen.observed_generation == set.metadata.generation);
    let Some(revision) = seen.and_then(|seen| seen.update_revision.as_ref()) else {
        return Ok(status.replacing);
    };
    let is_outdated =
        |pod: &&Arc<Pod>| pod.labels().get("controller-revision-hash") != Some(revision);
    let mut pods = Vec::new();
    for instance in 0..set.spec.replicas.unwrap_or_default() {
        let key = cx.key().sibling(&format!("{}-{instance}", set.name_any()));
        match cx.get::<Pod>(key).await? {
            Some(pod) if !pod.is_terminating() && (is_ready(&pod) || is_outdated(&&pod)) => {
                pods.push(pod)
            }
            _ => return Ok(status.replacing),
        }
    }
    // One that is down already goes first, which is also the way back from a bad image.
    if let Some(pod) = pods.iter().find(|pod| !is_ready(pod)) {
        replace(pod, cx).await?;
        return Ok(status.replacing);
    }
    let chosen = pods.iter().find(|pod| pod.uid() == status.replacing);
    let Some(pod) = chosen.or(pods.iter().rfind(is_outdated)) else {
        return Ok(None);
    };
    status.replacing = pod.uid();
    cx.set_status(status).await?;
    replace(pod, cx).await?;
    Ok(pod.uid())
}

async fn replace(pod: &Pod, cx: &Context<Database>) -> Result<(), Failure> {
    let unchanged = DeleteParams::default().preconditions(Preconditions {
        uid: pod.uid(),
        resource_version: pod.resource_version(),
    });
    match cx.api::<Pod>().delete(&pod.name_any(), &unchanged).await {
        Ok(_) => {
            cx.event("Updating", format!("replacing {}", pod.name_any()))
                .await
        }
        // The change wakes this Database again.
        Err(kube::Error::Api(refusal)) if matches!(refusal.code, 404 | 409) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
