//! The operator as Trimtab's tutorial writes one.

use std::future::pending;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Config;
use trimtab::{Action, Context, Controller, Manager, Outcome, Reconcile, Reconciler};

use super::tally::Tally;
use crate::apps::{self, App, AppStatus, READY, READY_MESSAGE, READY_REASON};
use crate::subjects::cache::WORKERS;

#[derive(Reconciler)]
#[reconciler(kind = App)]
#[reconciler(owns(ServiceAccount, ConfigMap, Deployment, Service, PodDisruptionBudget))]
struct Apps(Arc<Tally>);

impl Reconcile<App> for Apps {
    async fn reconcile(&self, app: Arc<App>, cx: &Context<App>) -> Outcome {
        self.0.count(&app, converge(&app, cx)).await
    }
}

async fn converge(app: &App, cx: &Context<App>) -> Outcome {
    cx.apply_owned(apps::service_account(app)).await?;
    cx.apply_owned(apps::config_map(app)).await?;
    cx.apply_owned(apps::deployment(app)).await?;
    cx.apply_owned(apps::service(app)).await?;
    cx.apply_owned(apps::disruption_budget(app)).await?;
    let status = AppStatus {
        observed_generation: app.metadata.generation,
        conditions: vec![cx.condition(READY, true, READY_REASON, READY_MESSAGE)],
    };
    cx.set_status(status).await?;
    Ok(Action::done())
}

pub(crate) async fn run(config: Config, tally: Arc<Tally>) -> Result<()> {
    let controller = Controller::new(Apps(tally)).workers(WORKERS.into());
    let manager = Manager::from_config(config)?.controller(controller);
    Ok(manager.run_until(pending()).await?)
}
