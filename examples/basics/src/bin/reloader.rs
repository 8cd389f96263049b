//! Rolls a Deployment when a ConfigMap that it mounts changes. It has no mapper: reading a
//! ConfigMap subscribes to it.
//!
//! This runs on a fake cluster. For a real one, start from `Manager::infer().await?`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Volume},
};
use kube::{ResourceExt, api::Patch};
use serde_json::json;
use trimtab::prelude::*;
use trimtab_testing::{FakeCluster, TestManager};

const CONTENT: &str = "reloader.example.com/content";

#[derive(Reconciler)]
#[reconciler(kind = Deployment, predicate = Predicate::generation(), reads(ConfigMap), writes(Deployment, verbs("patch")))]
struct Reloader;

impl Reconcile<Deployment> for Reloader {
    async fn reconcile(&self, deployment: Arc<Deployment>, cx: &Context<Deployment>) -> Outcome {
        let pod = &deployment.spec.template.spec;
        let mut contents = Vec::new();
        for name in pod
            .iter()
            .flat_map(|pod| pod.volumes.iter().flatten())
            .flat_map(config_maps)
        {
            let map = cx.get::<ConfigMap>(cx.key().sibling(name)).await?;
            contents.push(map.map(|map| json!([map.data, map.binary_data])));
        }
        let (hash, known) = (
            fnv(&json!(contents).to_string()),
            deployment.annotations().get(CONTENT),
        );
        if contents.is_empty() || known == Some(&hash) {
            return Ok(Action::done());
        }
        let noted = json!({"metadata": {"annotations": {CONTENT: hash}}});
        let mut patch = noted.clone();
        // The first sight of a Deployment only notes its content. Changing the template is what
        // rolls it.
        if known.is_some() {
            patch["spec"] = json!({"template": noted});
        }
        cx.api::<Deployment>()
            .patch(cx.key().name(), &Default::default(), &Patch::Merge(patch))
            .await?;
        Ok(Action::done())
    }
}

/// The standard library's hash may change with the compiler, and that would roll every Deployment.
fn fnv(text: &str) -> String {
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("{hash:016x}")
}

fn config_maps(volume: &Volume) -> Vec<&str> {
    let sources = volume
        .projected
        .iter()
        .flat_map(|projected| projected.sources.iter().flatten());
    let projected = sources.filter_map(|source| Some(&*source.config_map.as_ref()?.name));
    projected
        .chain(volume.config_map.as_ref().map(|map| &*map.name))
        .collect()
}

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: nginx}]
      volumes: [{name: settings, configMap: {name: settings}}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: red}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: other}, data: {colour: red}}
";

async fn story() -> Result<()> {
    let cluster = FakeCluster::new();
    cluster.load_yaml(WEB)?;
    let manager = TestManager::start(cluster.manager().controller(Reloader));
    let template = async || {
        cluster.settle().await?;
        anyhow::Ok(
            cluster
                .get::<Deployment>("default", "web")
                .map(|web| web.spec.template.clone()),
        )
    };
    let first = template().await?;
    ensure!(
        !json!(first).to_string().contains(CONTENT),
        "starting the controller rolls nothing"
    );

    for (name, patch, rolls) in [
        ("other", json!({"data": {"colour": "blue"}}), false),
        (
            "settings",
            json!({"metadata": {"labels": {"team": "web"}}}),
            false,
        ),
        ("settings", json!({"data": {"colour": "blue"}}), true),
    ] {
        cluster.patch::<ConfigMap>("default", name, patch.clone())?;
        let rolled = template().await? != first;
        println!("patching {name} with {patch}: rolled = {rolled}");
        ensure!(
            rolled == rolls,
            "only a change of mounted content rolls the Deployment"
        );
    }
    Ok(manager.stop().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    story().await
}

#[tokio::test(start_paused = true)]
async fn only_a_change_of_mounted_content_rolls_the_deployment() -> Result<()> {
    story().await
}
