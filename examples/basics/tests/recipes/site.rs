//! One Website, in a namespace where one recipe's controller works.

use std::{fmt::Debug, time::Duration};

use kube::{
    Api, Client, CustomResourceExt, Resource,
    api::{Patch, PatchParams},
    core::NamespaceResourceScope,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};
use trimtab::{Controller, Manager, Reconciler};
use trimtab_testing::{ControlPlane, FakeCluster, TestManager};

use super::website::Website;

pub(super) enum Server {
    Fake(FakeCluster),
    Real(Box<ControlPlane>),
}

impl Server {
    pub(super) async fn install<K: CustomResourceExt>(&self) {
        match self {
            Self::Fake(cluster) => cluster.install::<K>().unwrap(),
            Self::Real(plane) => plane.install::<K>().await.unwrap(),
        }
    }

    /// Runs `recipe` in `namespace`, which has no Website yet.
    pub(super) async fn deploy(&self, namespace: &str, recipe: impl Reconciler) -> Site {
        let controller = Controller::new(recipe).namespaces([namespace]);
        let build = |manager: Manager| manager.crd::<Website>().controller(controller);
        let (client, manager) = match self {
            Self::Fake(cluster) => {
                let manager = cluster.deploy(namespace, build);
                cluster.settle().await.unwrap();
                (cluster.client(), manager)
            }
            Self::Real(plane) => (plane.client(), plane.deploy(namespace, build).await),
        };
        Site {
            client,
            namespace: namespace.to_owned(),
            manager: manager.unwrap(),
        }
    }
}

pub(super) struct Site {
    pub(super) client: Client,
    namespace: String,
    manager: TestManager,
}

impl Site {
    pub(super) fn api<K>(&self) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Creates or changes the Website `shop`, and waits until a reconcile has ended.
    pub(super) async fn put(&self, image: &str, replicas: i32) {
        let runs = || {
            self.manager
                .metric("controller_runtime_reconcile_total", &[])
        };
        let before = runs();
        let site = Website::new(
            "shop",
            from_value(json!({"image": image, "replicas": replicas})).unwrap(),
        );
        self.api::<Website>()
            .patch("shop", &PatchParams::apply("user"), &Patch::Apply(site))
            .await
            .unwrap();
        until(async || runs() > before).await;
    }

    pub(super) async fn delete(&self) {
        let sites = self.api::<Website>();
        sites.delete("shop", &Default::default()).await.unwrap();
        until(async || sites.get_opt("shop").await.unwrap().is_none()).await;
    }

    /// Waits until the namespace's objects of this kind are as `holds` wants them.
    pub(super) async fn when<K>(&self, holds: impl Fn(&[Value]) -> bool) -> Vec<Value>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned + serde::Serialize,
    {
        let all = async || {
            let list = self.api::<K>().list(&Default::default()).await.unwrap();
            list.iter().map(|object| json!(object)).collect::<Vec<_>>()
        };
        until(async || holds(&all().await)).await;
        all().await
    }

    pub(super) fn assert_no_errors(&self) {
        let errors = "controller_runtime_reconcile_errors_total";
        assert_eq!(self.manager.metric(errors, &[]), 0.0);
    }
}

pub(super) async fn until(holds: impl AsyncFn() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("gave up waiting");
}
