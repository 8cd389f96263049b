//! The controller of Databases.

use std::sync::Arc;

use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service, ServiceAccount},
    policy::v1::PodDisruptionBudget,
    rbac::v1::{ClusterRole, ClusterRoleBinding},
};
use kube::api::PropagationPolicy;
use serde_json::json;
use trimtab::prelude::*;

use crate::{
    children::{AUTH_DELEGATOR, Children, OURS},
    resources::{Backup, Database, DatabaseStatus, PullSecret, ServiceMonitor, bytes},
    rollout, schedule,
};

#[derive(Reconciler)]
#[reconciler(kind = Database, failure_condition = "Ready", sharded)]
#[reconciler(owns(StatefulSet, Service, PodDisruptionBudget, ServiceAccount, Secret, ConfigMap, labels = OURS))]
#[reconciler(owns(Backup), owns(ServiceMonitor, labels = OURS, optional))]
#[reconciler(owns(ClusterRoleBinding, labels = OURS, by_label))]
#[reconciler(reads(Pod, PersistentVolumeClaim, labels = OURS))]
#[reconciler(reads(PullSecret, namespaces(&self.namespace), fields = "metadata.name=registry"))]
#[reconciler(
    writes(Pod, verbs("delete")),
    writes(PersistentVolumeClaim, verbs("patch"))
)]
#[reconciler(writes(ClusterRole, verbs("bind"), names(AUTH_DELEGATOR)))]
pub(crate) struct Databases {
    /// The operator's own, which has the pull secret.
    pub(crate) namespace: String,
}

impl Reconcile<Database> for Databases {
    async fn reconcile(&self, database: Arc<Database>, cx: &Context<Database>) -> Outcome {
        let children = Children::of(&database);

        cx.create_owned(children.new_password()?).await?;
        let registry = cx
            .get::<PullSecret>(Key::new(&self.namespace, "registry"))
            .await?;
        if let Some(registry) = &registry {
            cx.apply_owned(children.pull_secret(registry)?).await?;
        }
        cx.prune::<Secret>().await?;
        cx.apply_owned(children.service_account(registry.is_some())?)
            .await?;
        cx.apply_owned(children.auth_binding()?).await?;

        for instance in 0..database.spec.instances {
            cx.apply_owned(children.settings(instance)?).await?;
        }
        cx.prune::<ConfigMap>().await?;

        cx.apply_owned(children.peers_service()?).await?;
        cx.apply_owned(children.client_service()?).await?;
        cx.apply_owned(children.disruption_budget()?).await?;
        if cx.installed::<ServiceMonitor>().await? {
            cx.apply_owned(children.service_monitor()?).await?;
        }

        // A claim template cannot change, so a new size needs a new StatefulSet. The pods stay.
        let set = cx
            .apply_owned(children.stateful_set()?)
            .recreate(PropagationPolicy::Orphan)
            .await?;
        let replacing = rollout::step(&database, &set, cx).await?;

        let (status, is_ready) = status(&set, replacing, &children, cx);
        let action = schedule::step(&database, is_ready, cx).await?;
        // Not every storage class allows this, which must hold up no rollout and no backup.
        grow_volumes(&set, cx).await?;
        // Last, so that Ready is never true while something above fails.
        cx.set_status(status).await?;
        Ok(action)
    }
}

/// The claims that exist do not follow their template, and only a bound one can be resized.
async fn grow_volumes(set: &StatefulSet, cx: &Context<Database>) -> Result<(), Failure> {
    let size = |claim: &PersistentVolumeClaim| {
        let requests = claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?;
        requests.get("storage").cloned()
    };
    let wanted = set
        .spec
        .volume_claim_templates
        .iter()
        .flatten()
        .find_map(size);
    for instance in 0..set.spec.replicas.unwrap_or_default() {
        let name = format!("data-{}-{instance}", cx.key().name());
        if let Some(claim) = cx
            .get::<PersistentVolumeClaim>(cx.key().sibling(&name))
            .await?
            && claim
                .status
                .as_ref()
                .and_then(|status| status.phase.as_deref())
                == Some("Bound")
            && size(&claim).as_ref().and_then(bytes) < wanted.as_ref().and_then(bytes)
        {
            cx.patch(
                &*claim,
                json!({"spec": {"resources": {"requests": {"storage": wanted}}}}),
            )
            .await?;
        }
    }
    Ok(())
}

/// Also returns whether the Database is ready.
fn status(
    set: &StatefulSet,
    replacing: Option<String>,
    children: &Children<'_>,
    cx: &Context<Database>,
) -> (DatabaseStatus, bool) {
    let wanted = set.spec.replicas.unwrap_or_default();
    let seen = set.status.clone().unwrap_or_default();
    let ready = seen.ready_replicas.unwrap_or_default();
    let is_current = seen.observed_generation == set.metadata.generation;
    let reason = if !is_current || seen.updated_replicas.unwrap_or_default() < seen.replicas {
        "Updating"
    } else if seen.replicas != wanted {
        "Scaling"
    } else if ready < wanted {
        "InstancesDown"
    } else {
        "Running"
    };
    let is_ready = reason == "Running";
    let message = format!("{ready} of {wanted} instances are ready");
    let status = DatabaseStatus {
        instances: seen.replicas,
        ready_instances: ready,
        selector: children.pod_selector(),
        replacing,
        conditions: vec![cx.condition("Ready", is_ready, reason, message)],
    };
    (status, is_ready)
}
