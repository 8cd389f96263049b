//! The controller of Websites.

use std::sync::Arc;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use serde_json::{from_value, json};
use trimtab::prelude::*;

use crate::website::{Website, WebsiteStatus};

// The caches, the watches and the RBAC follow from this.
#[derive(Reconciler)]
#[reconciler(kind = Website, failure_condition = "Ready")]
#[reconciler(owns(Deployment, Service))]
pub struct Websites;

impl Reconcile<Website> for Websites {
    async fn reconcile(&self, site: Arc<Website>, cx: &Context<Website>) -> Outcome {
        // Valid for a Service and as a label, whatever the Website is called.
        let name = child_name(cx.key().name(), "web");
        let labels = json!({"example.com/website": name});

        let service = json!({
            "metadata": {"name": name},
            "spec": {"selector": labels, "ports": [{"name": "http", "port": 80}]},
        });
        cx.apply_owned::<Service>(from_value(service)?).await?;

        let container = json!({"name": "web", "image": site.spec.image});
        let deployment = json!({
            "metadata": {"name": name},
            "spec": {
                "replicas": site.spec.replicas,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            },
        });
        let deployment: Deployment = cx.apply_owned(from_value(deployment)?).await?;

        let is_ready = is_rolled_out(&deployment);
        let reason = if is_ready { "Available" } else { "Progressing" };
        let observed = deployment.status.unwrap_or_default();
        let status = WebsiteStatus {
            ready_replicas: observed.ready_replicas.unwrap_or(0),
            conditions: vec![cx.condition("Ready", is_ready, reason, "")],
        };
        cx.set_status(status).await?;
        Ok(Action::done())
    }
}

fn is_rolled_out(deployment: &Deployment) -> bool {
    let Some(status) = &deployment.status else {
        return false;
    };
    let wanted = deployment.spec.replicas.unwrap_or(1);
    // Until the Deployment's controller has seen the change, its status is about the old pods.
    status.observed_generation == deployment.metadata.generation
        && status.replicas.unwrap_or(0) == wanted
        && status.updated_replicas.unwrap_or(0) == wanted
        && status.available_replicas.unwrap_or(0) == wanted
}
