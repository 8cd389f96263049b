//! Declarations, and what is particular to the fake.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, CustomResourceExt, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;
use trimtab::{
    Manager,
    webhook::{Admission, Denial, Validate, Webhooks, check_round_trip},
};
use trimtab_testing::{FakeCluster, TestManager};

use super::notes::*;
use crate::world::wait;

#[test]
fn a_round_trip_names_the_field_that_is_lost() {
    let mut titled = note("a", 1);
    titled.spec.title = Some("kept in an annotation".to_owned());
    check_round_trip::<Note, v1alpha1::Note>(&titled).unwrap();
    let error = check_round_trip::<Note, v1beta1::Note>(&titled).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("/spec/title does not survive"),
        "{error}"
    );
}

#[test]
fn a_mistake_names_its_remedy() {
    let validating = || Webhooks::new("a").validate::<Note>(Rules);
    for (webhooks, remedy) in [
        (Webhooks::new("A.b"), "small letters"),
        (Webhooks::new("a").ignore_failure(), "must follow"),
        (validating().labels("a in"), "in `labels`"),
        (validating().timeout(Duration::from_secs(31)), "1 to 30"),
        (
            validating().lifetimes(Duration::MAX, Duration::ZERO),
            "100 years",
        ),
        (webhooks().convert::<v1alpha1::Note, Note>(), "the same hub"),
    ] {
        let error = Manager::without_cluster()
            .webhooks(webhooks)
            .webhook_objects("n")
            .unwrap_err();
        assert!(error.to_string().contains(remedy), "{error}");
    }
    for url in [
        "http://a",
        "https://a/path",
        "https://a?b",
        "https://u:p@a",
        "https://a:0",
        "https://a:99999",
        "a:1",
        "",
    ] {
        assert!(
            Manager::without_cluster()
                .webhooks(validating())
                .webhook_url(url)
                .is_err(),
            "{url}"
        );
    }
    assert!(
        Manager::without_cluster()
            .webhooks(validating())
            .webhook_url("https://[::1]:8443/")
            .is_ok()
    );
}

/// Clusters store these.
#[test]
fn the_objects_have_their_names_and_no_bundle() {
    let objects = Manager::without_cluster()
        .webhooks(webhooks())
        .webhook_objects("ops")
        .unwrap();
    let names: Vec<_> = objects.iter().map(ResourceExt::name_any).collect();
    assert_eq!(
        names,
        [
            "notes.notes.example.com",
            "notes-webhooks",
            "notes",
            "notes"
        ]
    );
    let pods = &objects[2].data["webhooks"][1];
    assert_eq!(pods["name"], "mutate-pods.notes.trimtab");
    let service =
        json!({"namespace": "ops", "name": "notes-webhooks", "port": 443, "path": "/mutate-pods"});
    assert_eq!(pods["clientConfig"], json!({"service": service}));
    assert_eq!(
        pods["namespaceSelector"]["matchExpressions"][0]["values"],
        json!(["kube-system", "ops"])
    );
    assert!(!json!(objects).to_string().contains("caBundle"));
}

#[tokio::test(start_paused = true)]
async fn a_call_goes_to_any_replica_that_runs_and_is_not_cut_off() {
    let cluster = FakeCluster::new();
    let api = Api::<Note>::default_namespaced(cluster.client());
    let create = async |name| api.create(&PostParams::default(), &note(name, 1)).await;
    let links = [cluster.link("one"), cluster.link("two")];
    let [first, _second] = links
        .each_ref()
        .map(|link| TestManager::start(link.manager().webhooks(webhooks())));
    create("at-once").await.unwrap();

    links[1].partition();
    create("through-the-first").await.unwrap();
    drop(first);
    wait(1).await;
    create("through-none").await.unwrap_err();
    assert_eq!(
        cluster
            .get::<v1alpha1::Note>("default", "at-once")
            .unwrap()
            .spec
            .size,
        1
    );
    links[1].heal();
    create("through-the-second").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_change_of_labels_is_validated_and_one_of_finalizers_only_on_request() {
    for (sees_every_update, is_admitted) in [(false, true), (true, false)] {
        let cluster = FakeCluster::new();
        cluster.install::<Note>().unwrap();
        let mut webhooks = Webhooks::new("notes").validate::<Note>(Rules);
        if sees_every_update {
            webhooks = webhooks.every_update();
        }
        let _manager = TestManager::start(cluster.manager().webhooks(webhooks));
        cluster.create(&note("seeded", -1)).unwrap();
        let label = Patch::Merge(json!({"metadata": {"labels": {"a": "b"}}}));
        let api = Api::<Note>::default_namespaced(cluster.client());
        api.patch("seeded", &PatchParams::default(), &label)
            .await
            .unwrap_err();
        let finalizer = Patch::Merge(json!({"metadata": {"finalizers": ["example.com/a"]}}));
        assert_eq!(
            api.patch("seeded", &PatchParams::default(), &finalizer)
                .await
                .is_ok(),
            is_admitted
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_migration_removes_the_field_managers_of_a_version_that_is_no_longer_served() {
    let cluster = FakeCluster::new();
    let _first = TestManager::start(cluster.manager().webhooks(webhooks()));
    let api = Api::<v1alpha1::Note>::default_namespaced(cluster.client());
    api.create(
        &PostParams::default(),
        &v1alpha1::Note::new("a", Default::default()),
    )
    .await
    .unwrap();
    let mut crd = json!(
        *cluster
            .get::<CustomResourceDefinition>("", Note::crd_name())
            .unwrap()
    );
    crd["spec"]["versions"][1]["served"] = json!(false);
    cluster
        .patch::<CustomResourceDefinition>("", Note::crd_name(), json!({"spec": crd["spec"]}))
        .unwrap();
    let managers = || {
        cluster
            .get::<Note>("default", "a")
            .unwrap()
            .managed_fields()
            .len()
    };
    assert_eq!(managers(), 1);

    let _second = TestManager::start(cluster.link("second").manager().migrate_storage::<Note>());
    wait(60).await;
    assert_eq!(managers(), 0);
}

#[test]
fn a_webhook_that_would_block_its_own_start_is_refused() {
    struct Any;
    impl Validate<CustomResourceDefinition> for Any {
        async fn validate(
            &self,
            _: &CustomResourceDefinition,
            _: Option<&CustomResourceDefinition>,
            _: &Admission,
        ) -> Result<(), Denial> {
            Ok(())
        }
    }
    let objects = |webhooks| {
        Manager::without_cluster()
            .webhooks(webhooks)
            .webhook_objects("ops")
    };
    let error = objects(webhooks().validate(Any)).unwrap_err();
    assert!(error.to_string().contains("`ignore_failure`"), "{error}");
    objects(webhooks().validate(Any).ignore_failure()).unwrap();
}

#[test]
fn with_certificate_files_the_manifests_leave_the_certificates_to_cert_manager() {
    let manager = Manager::without_cluster().webhooks(webhooks().certificate_files("/tls"));
    let manifests = trimtab::cli::manifests("operator", manager, "image", &[]).unwrap();
    for part in [
        "cert-manager.io/inject-ca-from: operator/notes-webhook-tls",
        "secretName: notes-webhook-tls",
        "mountPath: /tls",
    ] {
        assert!(manifests.contains(part), "{part} in {manifests}");
    }
    assert!(!manifests.contains("webhook-ca"), "{manifests}");
}
