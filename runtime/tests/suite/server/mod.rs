//! One test body against the fake and against a real control plane with its garbage collector.

mod kinds;
mod link;
mod rbac;
mod running;

use std::{
    marker::PhantomData,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    core::{ApiResource, ClusterResourceScope, DynamicObject},
};
use serde_json::{Value, from_value, json};
use tokio::{runtime::Runtime, time::sleep};
use trimtab::Kind;
use trimtab_testing::{ControlPlane, FakeCluster};

pub(crate) use self::{kinds::*, link::*, running::*};
use crate::world::{Mode, Widget, capture_logs, until};

/// It has its own runtime, because each test's ends with that test.
static REAL: LazyLock<(Runtime, ControlPlane)> = LazyLock::new(|| {
    let start = || {
        let runtime = Runtime::new().unwrap();
        let plane = runtime.block_on(start_control_plane());
        (runtime, plane)
    };
    std::thread::spawn(start).join().unwrap()
});

async fn start_control_plane() -> ControlPlane {
    let builder = ControlPlane::builder().garbage_collector(true);
    let plane = builder.start().await.unwrap();
    plane.install::<Widget>().await.unwrap();
    plane.install::<Gadget>().await.unwrap();
    plane.install::<Fleet>().await.unwrap();
    plane.install::<Region>().await.unwrap();

    // The collector finds new kinds every 30 seconds. Region came last.
    let server = Server::new(plane.client(), Mode::Default).await;
    let owner = server
        .of::<Region>()
        .create("canary", json!({"spec": {}}))
        .await;
    let child = json!({"metadata": {"ownerReferences": [reference_to(&owner)]}});
    server.of::<ConfigMap>().create("canary", child).await;
    server.of::<Region>().delete("canary").await;
    server.of::<ConfigMap>().gone("canary").await;
    plane
}

pub(crate) fn control_plane() -> &'static ControlPlane {
    &REAL.1
}

pub(crate) async fn in_time(test: impl Future<Output = ()>) {
    let result = tokio::time::timeout(Duration::from_secs(600), Box::pin(test)).await;
    result.expect("the test waits for something that never happens");
}

/// A new namespace on either server.
#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) admin: Client,
    /// What the controllers under test talk through.
    pub(crate) link: Link,
    /// Also a name that no cluster-scoped object of another test has.
    pub(crate) namespace: String,
    pub(crate) mode: Mode,
    /// `None` on the real control plane.
    pub(crate) fake: Option<FakeCluster>,
}

impl Server {
    pub(crate) async fn fake(mode: Mode) -> Self {
        let cluster = FakeCluster::new();
        cluster.install::<Widget>().unwrap();
        cluster.install::<Gadget>().unwrap();
        cluster.install::<Fleet>().unwrap();
        cluster.install::<Region>().unwrap();
        let server = Self::new(cluster.client(), mode).await;
        Self {
            fake: Some(cluster),
            ..server
        }
    }

    pub(crate) async fn real() -> Self {
        let mut config = control_plane().config();
        config.default_retry = false;
        Self::new(Client::try_from(config).unwrap(), Mode::Large).await
    }

    async fn new(admin: Client, mode: Mode) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        capture_logs();
        let server = Self {
            link: Link::new(admin.clone()),
            admin,
            namespace: format!("case-{}", COUNT.fetch_add(1, SeqCst)),
            mode,
            fake: None,
        };
        server
            .of::<Namespace>()
            .create(&server.namespace, json!({}))
            .await;
        server
    }

    /// Another namespace on the same server, with a link of its own.
    pub(crate) async fn sibling(&self) -> Self {
        let server = Self::new(self.admin.clone(), self.mode).await;
        Self {
            fake: self.fake.clone(),
            ..server
        }
    }

    /// The objects of one kind, as somebody other than the controller sees them.
    pub(crate) fn of<K: Kind<DynamicType = ()>>(&self) -> Objects {
        self.objects(ApiResource::erase::<K>(&()), is_namespaced::<K>())
    }

    pub(crate) fn objects(&self, resource: ApiResource, is_namespaced: bool) -> Objects {
        let client = self.admin.clone();
        let api = if is_namespaced {
            Api::namespaced_with(client, &self.namespace, &resource)
        } else {
            Api::all_with(client, &resource)
        };
        Objects { api, resource }
    }

    /// Creates or changes a Widget.
    pub(crate) async fn put(&self, name: &str, size: i64) -> Value {
        let widgets = self.of::<Widget>();
        let content = json!({"spec": {"size": size}});
        match widgets.find(name).await {
            Some(_) => widgets.patch(name, content).await,
            None => widgets.create(name, content).await,
        }
    }

    /// Waits until the controllers have sent nothing for a moment. A busy machine can end this
    /// early, so use it only before asserting that something has not happened.
    pub(crate) async fn settle(&self) {
        for _ in 0..100 {
            let before = self.link.requests().len();
            sleep(Duration::from_millis(600)).await;
            if self.link.requests().len() == before {
                return;
            }
        }
        panic!("it never became quiet: {:?}", self.link.requests().last());
    }
}

pub(crate) fn is_namespaced<K: Kind>() -> bool {
    let scope: &dyn std::any::Any = &PhantomData::<K::Scope>;
    !scope.is::<PhantomData<ClusterResourceScope>>()
}

/// An object with this name and content.
pub(crate) fn named<T: serde::de::DeserializeOwned>(name: &str, mut content: Value) -> T {
    content["metadata"]["name"] = json!(name);
    from_value(content).unwrap()
}

/// The least that a Deployment or a StatefulSet needs, as its `spec`.
pub(crate) fn workload(app: &str) -> Value {
    let labels = json!({"app": app});
    let pod = json!({"containers": [{"name": "main", "image": "app:1"}]});
    json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}})
}

pub(crate) fn reference_to(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    })
}

/// Objects as JSON, so that no Rust type hides what the server has stored.
pub(crate) struct Objects {
    pub(crate) api: Api<DynamicObject>,
    resource: ApiResource,
}

impl Objects {
    pub(crate) async fn create(&self, name: &str, mut content: Value) -> Value {
        content["apiVersion"] = json!(self.resource.api_version);
        content["kind"] = json!(self.resource.kind);
        content["metadata"]["name"] = json!(name);
        let object = from_value(content).unwrap();
        json!(self.api.create(&Default::default(), &object).await.unwrap())
    }

    pub(crate) async fn find(&self, name: &str) -> Option<Value> {
        let found = self.api.get_opt(name).await.unwrap();
        found.map(|object| json!(object))
    }

    pub(crate) async fn get(&self, name: &str) -> Value {
        json!(self.api.get(name).await.unwrap())
    }

    pub(crate) async fn list(&self) -> Vec<Value> {
        let list = self.api.list(&Default::default()).await.unwrap();
        list.iter().map(|object| json!(object)).collect()
    }

    pub(crate) async fn patch(&self, name: &str, patch: Value) -> Value {
        let patch = Patch::Merge(patch);
        json!(
            self.api
                .patch(name, &Default::default(), &patch)
                .await
                .unwrap()
        )
    }

    pub(crate) async fn apply_as(&self, manager: &str, name: &str, mut content: Value) -> Value {
        content["apiVersion"] = json!(self.resource.api_version);
        content["kind"] = json!(self.resource.kind);
        content["metadata"]["name"] = json!(name);
        let options = PatchParams::apply(manager).force();
        json!(
            self.api
                .patch(name, &options, &Patch::Apply(content))
                .await
                .unwrap()
        )
    }

    pub(crate) async fn names(&self) -> Vec<String> {
        let list = self.api.list(&Default::default()).await.unwrap();
        list.iter().map(ResourceExt::name_any).collect()
    }

    pub(crate) async fn patch_status(&self, name: &str, status: Value) -> Value {
        let patch = Patch::Merge(json!({"status": status}));
        json!(
            self.api
                .patch_status(name, &Default::default(), &patch)
                .await
                .unwrap()
        )
    }

    pub(crate) async fn set_finalizers(&self, name: &str, finalizers: &[&str]) {
        self.patch(name, json!({"metadata": {"finalizers": finalizers}}))
            .await;
    }

    pub(crate) async fn delete(&self, name: &str) {
        self.delete_with(name, &DeleteParams::background()).await;
    }

    pub(crate) async fn delete_with(&self, name: &str, options: &DeleteParams) {
        self.api.delete(name, options).await.unwrap();
    }

    /// Waits until the object exists and `holds` is true of it.
    pub(crate) async fn when(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        let what = format!("the {} {name} is as expected", self.resource.kind);
        until(&what, async || {
            found = self.find(name).await.filter(&holds);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub(crate) async fn exists(&self, name: &str) -> Value {
        self.when(name, |_| true).await
    }

    pub(crate) async fn gone(&self, name: &str) {
        let what = format!("the {} {name} is gone", self.resource.kind);
        until(&what, async || self.find(name).await.is_none()).await;
    }
}
