//! The operator as the controller guide of kube.rs advises, within kube-runtime's stable API.
//!
//! Children are written by server-side apply. The status is deterministic and is sent only if it
//! differs, and repeated triggers are debounced. The guide's predicates, and caches of the children
//! that share the controller's watches, need the unstable streams interface.

use std::fmt::Debug;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Config, Resource, ResourceExt};
use kube_runtime::controller::{self, Action, Controller};
use kube_runtime::watcher;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::tally::Tally;
use crate::apps::{self, App, AppStatus, READY, READY_MESSAGE, READY_REASON};
use crate::pods::wall_clock_nanos;
use crate::subjects::cache::WORKERS;

const FIELD_MANAGER: &str = "apps";

/// It delays the first reconcile too, so the guide's 5 s would count against the time to converge.
const DEBOUNCE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_millis(100);

struct Context {
    client: Client,
    tally: Arc<Tally>,
}

pub(crate) async fn run(config: Config, tally: Arc<Tally>) -> Result<()> {
    let client = Client::try_from(config)?;
    let all = watcher::Config::default;
    let options = controller::Config::default()
        .concurrency(WORKERS)
        .debounce(DEBOUNCE);
    Controller::new(Api::<App>::all(client.clone()), all())
        .owns(Api::<ServiceAccount>::all(client.clone()), all())
        .owns(Api::<ConfigMap>::all(client.clone()), all())
        .owns(Api::<Deployment>::all(client.clone()), all())
        .owns(Api::<Service>::all(client.clone()), all())
        .owns(Api::<PodDisruptionBudget>::all(client.clone()), all())
        .with_config(options)
        .run(reconcile, retry, Arc::new(Context { client, tally }))
        .for_each(|_| ready(()))
        .await;
    Ok(())
}

async fn reconcile(app: Arc<App>, cx: Arc<Context>) -> kube::Result<Action> {
    cx.tally.count(&app, converge(&app, &cx.client)).await
}

fn retry(app: Arc<App>, error: &kube::Error, _: Arc<Context>) -> Action {
    eprintln!("kube-runtime cannot reconcile {}: {error}", app.name_any());
    Action::requeue(RETRY)
}

async fn converge(app: &App, client: &Client) -> kube::Result<Action> {
    apply_owned(client, app, apps::service_account(app)).await?;
    apply_owned(client, app, apps::config_map(app)).await?;
    apply_owned(client, app, apps::deployment(app)).await?;
    apply_owned(client, app, apps::service(app)).await?;
    apply_owned(client, app, apps::disruption_budget(app)).await?;

    let status = ready_status(app);
    if app.status.as_ref() != Some(&status) {
        let patch = Patch::Merge(json!({ "status": status }));
        beside::<App>(client, app)
            .patch_status(&app.name_any(), &PatchParams::default(), &patch)
            .await?;
    }
    Ok(Action::await_change())
}

async fn apply_owned<K>(client: &Client, app: &App, mut child: K) -> kube::Result<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    K: Clone + Debug + DeserializeOwned + Serialize,
{
    let owner = app.controller_owner_ref(&());
    child.owner_references_mut().extend(owner);
    let params = PatchParams::apply(FIELD_MANAGER).force();
    beside(client, app)
        .patch(&child.name_any(), &params, &Patch::Apply(&child))
        .await
}

/// The objects of a kind in the app's namespace.
fn beside<K>(client: &Client, app: &App) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    Api::namespaced(client.clone(), &app.namespace().unwrap_or_default())
}

fn ready_status(app: &App) -> AppStatus {
    let last_transition_time = match app.ready_condition() {
        Some(stored) => stored.last_transition_time.clone(),
        None => Time(Timestamp::UNIX_EPOCH + Duration::from_nanos_u128(wall_clock_nanos())),
    };
    AppStatus {
        observed_generation: app.metadata.generation,
        conditions: vec![Condition {
            type_: READY.into(),
            status: "True".into(),
            reason: READY_REASON.into(),
            message: READY_MESSAGE.into(),
            observed_generation: app.metadata.generation,
            last_transition_time,
        }],
    }
}
