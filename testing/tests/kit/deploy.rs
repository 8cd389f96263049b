//! `deploy`, on the fake and on a real control plane.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, api::DeleteParams};
use tokio::time::sleep;
use trimtab::prelude::*;
use trimtab_testing::{ControlPlane, FakeCluster};

use crate::widget::{Widget, widget};

/// A Widget of size 2 owns one of size 1. One of size 3 reads a kind that is not declared.
#[derive(Reconciler)]
#[reconciler(kind = Widget, owns(Widget), reads(ConfigMap, namespaces("elsewhere")))]
struct Widgets;

impl Reconcile<Widget> for Widgets {
    async fn reconcile(&self, it: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        if it.spec.size == 2 {
            cx.apply_owned(widget("child", 1)).await?;
        }
        if it.spec.size == 3 {
            cx.api::<Secret>().get_opt("a").await?;
        }
        Ok(Action::done())
    }
}

fn operator(manager: Manager) -> Manager {
    assert_eq!(manager.client().default_namespace(), "widgets");
    manager.crd::<Widget>().controller(Widgets)
}

#[tokio::test(start_paused = true)]
async fn the_operator_has_its_rbac_and_no_more() {
    let cluster = FakeCluster::new();
    drop(cluster.deploy("widgets", operator).unwrap());
    let _restarted = cluster.deploy("widgets", operator).unwrap();
    cluster.create(&widget("parent", 2)).unwrap();
    cluster.create(&widget("nosy", 3)).unwrap();
    sleep(Duration::from_secs(1)).await;

    assert!(cluster.get::<Widget>("default", "child").is_some());
    let mut refused = cluster.requests();
    refused.retain(|request| request.code == Some(403));
    assert!(!refused.is_empty() && refused.iter().all(|it| it.resource == "secrets"));
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn a_real_collector_knows_the_crds_at_once() {
    let builder = ControlPlane::builder().garbage_collector(true);
    let plane = builder.start().await.unwrap();
    let mistaken = |manager: Manager| manager.controller(Widgets).controller(Widgets);
    let error = plane.deploy("widgets", mistaken).await.unwrap_err();
    assert!(error.to_string().contains("widgets"), "{error}");

    let _operator = plane.deploy("widgets", operator).await.unwrap();
    let widgets = Api::<Widget>::default_namespaced(plane.client());
    let until = async |name, exists| {
        for _ in 0..1200 {
            if widgets.get_opt(name).await.unwrap().is_some() == exists {
                return;
            }
            sleep(Duration::from_millis(50)).await;
        }
        panic!("gave up waiting for {name}");
    };
    let parent = widget("parent", 2);
    widgets.create(&Default::default(), &parent).await.unwrap();
    until("child", true).await;
    let orphan = DeleteParams::orphan();
    widgets.delete("parent", &orphan).await.unwrap();
    until("parent", false).await;
    let child = widgets.get("child").await.unwrap();
    assert_eq!(child.metadata.owner_references, None);
}
