//! The operator on the fake API server, in a fault simulation, and on a real control plane. In each
//! it has only the RBAC of its manifests.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use serde_json::json;
use tokio::time::sleep;
use trimtab::Failure;
use trimtab_testing::{ControlPlane, FakeCluster, Simulation};

use crate::{NAME, operator, website::Website};

const SHOP: &str = include_str!("../website.yaml");

/// The reason of its Ready condition, if that is about its latest spec.
fn reason(site: &Website) -> Option<String> {
    let conditions = &site.status.as_ref()?.conditions;
    let ready = conditions.iter().find(|found| found.type_ == "Ready")?;
    (ready.observed_generation == site.metadata.generation).then(|| ready.reason.clone())
}

fn has_reason(cluster: &FakeCluster, wanted: &str) -> bool {
    let site = cluster.get::<Website>("default", "shop");
    site.and_then(|site| reason(&site)).as_deref() == Some(wanted)
}

#[tokio::test(start_paused = true)]
async fn it_is_ready_only_when_the_new_pods_are() -> Result<(), Failure> {
    let cluster = FakeCluster::new();
    let nodes = cluster.run_workloads();
    let _operator = cluster.deploy(NAME, operator)?;
    cluster.load_yaml(SHOP)?;
    cluster.settle().await?;
    assert!(has_reason(&cluster, "Available"));

    nodes.hold(|_pod| true);
    cluster.patch::<Website>("default", "shop", json!({"spec": {"image": "nginx:2"}}))?;
    cluster.settle().await?;
    assert!(has_reason(&cluster, "Progressing"));

    nodes.release();
    cluster.settle().await?;
    assert!(has_reason(&cluster, "Available"));
    Ok(())
}

#[test]
fn it_converges_through_faults_and_crashes() {
    Simulation::new(|scenario| {
        scenario.keep(scenario.cluster().run_workloads());
        scenario.manager(operator);
        scenario.script(async |cluster| {
            cluster.load_yaml(SHOP)?;
            sleep(Duration::from_secs(5)).await;
            cluster.patch::<Website>("default", "shop", json!({"spec": {"replicas": 3}}))?;
            Ok(())
        });
        scenario.invariant("there is one Deployment", |cluster| {
            match cluster.list::<Deployment>().len() {
                0 | 1 => Ok(()),
                count => Err(format!("there are {count}").into()),
            }
        });
        scenario.eventually("it is ready", |cluster| has_reason(cluster, "Available"));
        Ok(())
    })
    .rbac()
    .seeds(30)
    .run();
}

#[tokio::test]
#[ignore = "needs etcd and kube-apiserver, in KUBEBUILDER_ASSETS or on PATH"]
async fn a_real_server_accepts_its_children() -> Result<(), Failure> {
    let plane = ControlPlane::start().await?;
    let _operator = plane.deploy(NAME, operator).await?;
    let sites = Api::<Website>::default_namespaced(plane.client());
    let site = json!({"metadata": {"name": "shop"}, "spec": {"image": "nginx", "replicas": 2}});
    sites
        .create(&Default::default(), &serde_json::from_value(site)?)
        .await?;

    // No pod starts here, because there is no kubelet.
    for _ in 0..300 {
        if reason(&sites.get("shop").await?).as_deref() == Some("Progressing") {
            return Ok(());
        }
        sleep(Duration::from_millis(100)).await;
    }
    Err("the Website was not reconciled".into())
}
