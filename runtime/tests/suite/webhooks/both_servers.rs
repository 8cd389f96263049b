//! One suite, on the fake and on a real control plane.

use std::{pin::pin, sync::Arc};

use futures::TryStreamExt;
use k8s_openapi::{
    api::core::v1::{ConfigMap, Pod},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, CustomResourceExt, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, WatchEvent},
    core::Status,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab::Manager;
use trimtab_testing::{ControlPlane, FakeCluster, TestManager};

use super::notes::*;
use crate::{
    server::{in_time, named},
    world::{capture_logs, logs, until},
};

fn operator(manager: Manager) -> Manager {
    manager.webhooks(webhooks()).migrate_storage::<Note>()
}

#[tokio::test(start_paused = true)]
async fn on_the_fake() {
    let cluster = FakeCluster::new();
    cluster.install::<v1alpha1::Note>().unwrap();
    store_an_old_note(&cluster.client()).await;
    let manager = cluster.deploy("notes", operator).unwrap();
    in_time(suite(cluster.client(), manager)).await;
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn on_the_real_server() {
    let plane = ControlPlane::start().await.unwrap();
    plane.install::<v1alpha1::Note>().await.unwrap();
    store_an_old_note(&plane.client()).await;
    let manager = plane.deploy("notes", operator).await.unwrap();
    in_time(suite(plane.client(), manager)).await;
}

/// It breaks a rule that came later.
async fn store_an_old_note(client: &Client) {
    let old = json!({"metadata": {"finalizers": ["example.com/held"]}, "spec": {"size": -4}});
    let api = Api::<v1alpha1::Note>::default_namespaced(client.clone());
    api.create(&PostParams::default(), &named("old", old))
        .await
        .unwrap();
}

struct Lab {
    client: Client,
    notes: Api<Note>,
    warnings: Arc<Mutex<Vec<String>>>,
}

fn refusal<T>(result: kube::Result<T>) -> Status {
    match result {
        Err(kube::Error::Api(status)) => *status,
        Err(other) => panic!("{other}"),
        Ok(_) => panic!("it was admitted"),
    }
}

async fn suite(upstream: Client, manager: TestManager) {
    capture_logs();
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let seen = warnings.clone();
    let send = move |request| {
        let (upstream, seen) = (upstream.clone(), seen.clone());
        async move {
            let response = upstream.send(request).await?;
            let headers = response.headers().get_all("warning");
            *seen.lock() = headers
                .iter()
                .map(|value| value.to_str().unwrap().to_owned())
                .collect();
            Ok::<_, kube::Error>(response)
        }
    };
    let client = Client::new(tower::service_fn(send), "default");
    let lab = Lab {
        notes: Api::default_namespaced(client.clone()),
        client,
        warnings,
    };
    lab.an_old_object_is_migrated_and_can_still_be_deleted()
        .await;
    lab.a_denial_names_its_fields_and_a_dry_run_stores_nothing()
        .await;
    lab.a_handler_that_fails_admits_nothing().await;
    lab.a_deletion_is_validated().await;
    lab.every_version_is_got_listed_and_watched().await;
    lab.a_pod_keeps_what_the_type_lacks().await;
    let validator = [("webhook", "/validate-notes")];
    assert_eq!(
        manager.metric("controller_runtime_webhook_panics_total", &validator),
        1.0
    );
    assert_eq!(
        manager.metric("controller_runtime_webhook_requests_in_flight", &validator),
        0.0
    );
    lab.an_object_that_does_not_convert_fails_only_that_version()
        .await;
    assert!(!logs().contains("hunter2"));

    manager.stop().await.unwrap();
    lab.without_a_replica_only_what_may_be_ignored_passes()
        .await;
}

impl Lab {
    fn api<K: kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>>(
        &self,
    ) -> Api<K> {
        Api::default_namespaced(self.client.clone())
    }

    async fn create(&self, name: &str, pages: i64) -> kube::Result<Note> {
        self.notes
            .create(&PostParams::default(), &note(name, pages))
            .await
    }

    async fn patch(&self, name: &str, patch: Value) -> kube::Result<Note> {
        self.notes
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await
    }

    async fn an_old_object_is_migrated_and_can_still_be_deleted(&self) {
        let crds = Api::<CustomResourceDefinition>::all(self.client.clone());
        until("only v1 is stored", async || {
            json!(crds.get(Note::crd_name()).await.unwrap())["status"]["storedVersions"]
                == json!(["v1"])
        })
        .await;
        assert_eq!(self.notes.get("old").await.unwrap().spec.pages, -4);
        assert_eq!(
            refusal(self.patch("old", json!({"spec": {"pages": -3}})).await).code,
            422
        );
        self.notes
            .delete("old", &DeleteParams::default())
            .await
            .unwrap();
        self.patch("old", json!({"metadata": {"finalizers": null}}))
            .await
            .unwrap();
        assert!(self.notes.get_opt("old").await.unwrap().is_none());
    }

    async fn a_denial_names_its_fields_and_a_dry_run_stores_nothing(&self) {
        let status = refusal(self.create("a", -1).await);
        let message = "admission webhook \"validate-notes.notes.trimtab\" denied the request: \
                       spec.pages: must not be negative; spec.title: is not to blame";
        assert_eq!(
            (status.code, &*status.reason, &*status.message),
            (422, "Invalid", message)
        );
        let details = status.details.unwrap();
        let fields: Vec<_> = details.causes.iter().map(|cause| &*cause.field).collect();
        assert_eq!(
            (&*details.kind, &*details.name, &*fields),
            ("Note", "a", &["spec.pages", "spec.title"][..])
        );
        assert_eq!(
            *self.warnings.lock(),
            ["299 - \"a as admin in a dry run: false\""]
        );

        let dry_run = PostParams {
            dry_run: true,
            field_manager: None,
        };
        let tried = self.notes.create(&dry_run, &note("a", 2)).await.unwrap();
        assert_eq!(
            *self.warnings.lock(),
            ["299 - \"a as admin in a dry run: true\""]
        );
        assert_eq!(tried.spec.title.as_deref(), Some("untitled"));
        assert!(self.notes.get_opt("a").await.unwrap().is_none());

        let mut generated = note("", 2);
        generated.metadata.name = None;
        generated.metadata.generate_name = Some("any-".to_owned());
        let name = self
            .notes
            .create(&PostParams::default(), &generated)
            .await
            .unwrap()
            .name_any();
        assert!(self.warnings.lock()[0].contains(&name));

        let applier = PatchParams::apply("applier");
        let body = |pages| {
            Patch::Apply(
                json!({"apiVersion": "notes.example.com/v1", "kind": "Note", "metadata": {"name": "a"}, "spec": {"pages": pages}}),
            )
        };
        let applied = self.notes.patch("a", &applier, &body(5)).await.unwrap();
        assert_eq!(
            json!(applied.managed_fields()[0].fields_v1),
            json!({"f:spec": {"f:pages": {}}})
        );
        assert!(
            refusal(self.notes.patch("a", &applier, &body(4)).await)
                .message
                .contains("cannot shrink")
        );
    }

    async fn a_handler_that_fails_admits_nothing(&self) {
        for (pages, code, text) in [
            (666, 500, "the webhook panicked"),
            (777, 500, "the webhook timed out"),
            (888, 403, "not allowed"),
        ] {
            let status = refusal(self.create("failing", pages).await);
            assert!(
                status.code == code && status.message.ends_with(text),
                "{status:?}"
            );
        }
        self.api::<ConfigMap>()
            .create(&PostParams::default(), &named("long-notes", json!({})))
            .await
            .unwrap();
        self.create("long", 888).await.unwrap();

        // A mutator comes before the schema.
        let body = json!({"apiVersion": "notes.example.com/v1", "kind": "Note", "metadata": {"name": "x"}, "spec": {"pages": "hunter2"}});
        let request = http::Request::post(self.notes.resource_url())
            .header("content-type", "application/json");
        let status = refusal(
            self.client
                .request::<Value>(request.body(body.to_string().into_bytes()).unwrap())
                .await,
        );
        assert!(
            status.code == 400 && status.message.contains("spec.pages"),
            "{status:?}"
        );
    }

    async fn a_deletion_is_validated(&self) {
        self.patch("a", json!({"metadata": {"labels": {"kept": ""}}}))
            .await
            .unwrap();
        let status = refusal(self.notes.delete("a", &DeleteParams::default()).await);
        assert!(
            status.code == 403 && status.message.ends_with("a is kept"),
            "{status:?}"
        );
        let all = async || {
            self.notes
                .delete_collection(&DeleteParams::default(), &ListParams::default())
                .await
        };
        assert_eq!(refusal(all().await).code, 403);

        self.patch("a", json!({"metadata": {"labels": null}}))
            .await
            .unwrap();
        all().await.unwrap();
        assert!(
            self.notes
                .list(&ListParams::default())
                .await
                .unwrap()
                .items
                .is_empty()
        );
    }

    async fn every_version_is_got_listed_and_watched(&self) {
        let (alpha, beta) = (self.api::<v1alpha1::Note>(), self.api::<v1beta1::Note>());
        let start = alpha
            .list(&ListParams::default())
            .await
            .unwrap()
            .metadata
            .resource_version
            .unwrap();
        let mut of_alpha = pin!(alpha.watch(&Default::default(), &start).await.unwrap());
        let mut of_hub = pin!(self.notes.watch(&Default::default(), &start).await.unwrap());

        let content = json!({"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}, "spec": {"size": 3}});
        let created = alpha
            .create(&PostParams::default(), &named("from-alpha", content))
            .await
            .unwrap();
        assert_eq!(
            created.annotations()["title"],
            "untitled",
            "the mutator of v1 has seen it"
        );
        self.create("from-hub", 4).await.unwrap();
        let stored = self.notes.get("from-alpha").await.unwrap();
        assert_eq!(json!(stored.spec), json!({"pages": 3, "title": "untitled"}));
        assert_eq!(json!(stored.annotations()), json!({"c": "d"}));
        let as_beta = beta.get("from-alpha").await.unwrap();
        assert_eq!(
            (as_beta.spec.length, as_beta.labels(), as_beta.annotations()),
            (3, stored.labels(), stored.annotations())
        );
        let listed = alpha.list(&ListParams::default()).await.unwrap();
        assert_eq!(
            listed.iter().map(|note| note.spec.size).collect::<Vec<_>>(),
            [3, 4]
        );

        for count in [3, 4] {
            let event = of_alpha.try_next().await.unwrap();
            assert!(matches!(event, Some(WatchEvent::Added(note)) if note.spec.size == count));
            let event = of_hub.try_next().await.unwrap();
            assert!(matches!(event, Some(WatchEvent::Added(note)) if note.spec.pages == count));
        }
        let shrink = Patch::Merge(json!({"spec": {"size": 1}}));
        assert_eq!(
            refusal(
                alpha
                    .patch("from-hub", &PatchParams::default(), &shrink)
                    .await
            )
            .code,
            422
        );
    }

    async fn create_pod(&self, namespace: &str, labels: Value) -> Value {
        let container = json!({"name": "main", "image": "app:1", "args": ["-v"], "ports": [{"containerPort": 80}]});
        let pod = json!({"metadata": {"generateName": "web-", "labels": labels}, "spec": {"hostname": "h", "containers": [container]}});
        let api = Api::<Pod>::namespaced(self.client.clone(), namespace);
        json!(
            api.create(
                &PostParams::default(),
                &serde_json::from_value(pod).unwrap()
            )
            .await
            .unwrap()
        )
    }

    async fn a_pod_keeps_what_the_type_lacks(&self) {
        let mut plain = self.create_pod("default", json!({})).await;
        let mutated = self.create_pod("default", json!({"proxy": ""})).await;
        let containers = &mutated["spec"]["containers"];
        plain["spec"]["containers"][0]["image"] = json!("mirror/app:1");
        assert_eq!(containers[1], plain["spec"]["containers"][0]);
        assert_eq!(
            (&containers[0]["name"], &containers[0]["args"]),
            (&json!("proxy"), &Value::Null)
        );
        assert_eq!(mutated["spec"]["hostname"], "h");
        assert_eq!(
            mutated["metadata"]["annotations"],
            json!({"example.com/name-seen": ""})
        );

        let spared = self.create_pod("kube-system", json!({"proxy": ""})).await;
        assert_eq!(spared["spec"]["containers"][0]["name"], "main");
    }

    async fn an_object_that_does_not_convert_fails_only_that_version(&self) {
        self.create("unlucky", 13).await.unwrap();
        let status = refusal(self.api::<v1alpha1::Note>().get("unlucky").await);
        assert!(
            status.code == 500 && status.message.contains("the conversion panicked"),
            "{status:?}"
        );
        self.api::<v1beta1::Note>().get("unlucky").await.unwrap();
        self.notes
            .delete("unlucky", &DeleteParams::default())
            .await
            .unwrap();
    }

    async fn without_a_replica_only_what_may_be_ignored_passes(&self) {
        let status = refusal(self.create("late", 1).await);
        assert!(
            status.code == 500 && status.message.contains("failed calling webhook"),
            "{status:?}"
        );
        assert_eq!(
            refusal(self.api::<v1alpha1::Note>().get("from-hub").await).code,
            500
        );
        self.notes.get("from-hub").await.unwrap();
        let pod = self.create_pod("default", json!({"proxy": ""})).await;
        assert_eq!(pod["spec"]["containers"][0]["name"], "main");
    }
}
