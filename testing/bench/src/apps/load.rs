//! What the harness does to the apps, which are all in the default namespace.

use std::collections::BTreeSet;
use std::pin::pin;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kube_runtime::{WatchStreamExt, watcher};

use super::children::NAME_LABEL;
use super::types::{App, AppSpec, TOUCHED};

/// Enough to keep the server busy while etcd commits.
const IN_FLIGHT: usize = 16;

pub(crate) async fn create_all(client: Client, count: u64) -> Result<()> {
    apply_all(client, (0..count).map(generate)).await
}

/// Adds an annotation to each app, and changes nothing else.
pub(crate) async fn touch_all(client: Client, count: u64) -> Result<()> {
    let touched = |number| {
        let mut app = generate(number);
        app.annotations_mut().insert(TOUCHED.into(), "true".into());
        app
    };
    apply_all(client, (0..count).map(touched)).await
}

/// Deletes the apps, and their children too, because no garbage collector runs.
pub(crate) async fn delete_all(client: Client) -> Result<()> {
    let params = DeleteParams::default();
    Api::<App>::default_namespaced(client.clone())
        .delete_collection(&params, &ListParams::default())
        .await?;
    let children = ListParams::default().labels(NAME_LABEL);
    for kind in [
        ApiResource::erase::<ServiceAccount>(&()),
        ApiResource::erase::<ConfigMap>(&()),
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<Service>(&()),
        ApiResource::erase::<PodDisruptionBudget>(&()),
    ] {
        Api::<DynamicObject>::default_namespaced_with(client.clone(), &kind)
            .delete_collection(&params, &children)
            .await?;
    }
    Ok(())
}

/// Waits until `count` apps are ready. It watches, because polling would load the server.
pub(crate) async fn await_ready(client: Client, count: u64) -> Result<()> {
    let api = Api::<App>::default_namespaced(client);
    let mut apps = pin!(watcher(api, watcher::Config::default()).applied_objects());
    let mut ready = BTreeSet::new();
    while (ready.len() as u64) < count {
        let app = apps.try_next().await?.context("the watch ended")?;
        if app.is_ready() {
            ready.insert(app.name_any());
        }
    }
    Ok(())
}

fn generate(number: u64) -> App {
    let spec = AppSpec {
        image: format!("registry.example.com/shop/web:1.{}.0", number % 20),
        replicas: 2 + (number % 3) as i32,
        log_level: "info".into(),
    };
    App::new(&format!("app-{number:04}"), spec)
}

async fn apply_all(client: Client, apps: impl Iterator<Item = App>) -> Result<()> {
    let api = Api::<App>::default_namespaced(client);
    let params = PatchParams::apply("trimtab-bench");
    let apply = async |app: App| {
        api.patch(&app.name_any(), &params, &Patch::Apply(&app))
            .await?;
        Ok(())
    };
    stream::iter(apps)
        .map(apply)
        .buffer_unordered(IN_FLIGHT)
        .try_collect()
        .await
}
