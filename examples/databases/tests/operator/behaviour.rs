//! Each behaviour, on the fake with its workload controllers and under the generated RBAC.

use std::{sync::Arc, time::Duration};

use databases::{Backup, Database, NAME, Phase, ServiceMonitor, operator, v1alpha1};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service, ServiceAccount},
    rbac::v1::ClusterRoleBinding,
};
use kube::{Api, ResourceExt, api::Patch};
use serde_json::{Value, json};
use tokio::time::sleep;
use trimtab::webhook::check_round_trip;
use trimtab_testing::{FakeCluster, Fault, Link, Nodes, TestManager};

use crate::{ORDERS, image, is_ready, is_up, ready};

const BINDING: &str = "databases:default:orders";

struct Lab {
    cluster: FakeCluster,
    link: Link,
    nodes: Nodes,
    manager: TestManager,
}

impl Lab {
    /// With a Database that is ready.
    async fn start() -> Self {
        let cluster = FakeCluster::new();
        let manager = cluster.deploy(NAME, operator).unwrap();
        cluster.load_yaml(ORDERS).unwrap();
        let lab = Self {
            nodes: cluster.run_workloads(),
            manager,
            link: cluster.link("controller"),
            cluster,
        };
        lab.cluster.settle().await.unwrap();
        assert!(is_ready(&lab.database()));
        lab
    }

    fn database(&self) -> Arc<Database> {
        self.cluster.get("default", "orders").unwrap()
    }

    async fn edit(&self, spec: Value) {
        self.cluster
            .patch::<Database>("default", "orders", json!({"spec": spec}))
            .unwrap();
        sleep(Duration::from_secs(30)).await;
    }

    fn instances(&self) -> Vec<Arc<Pod>> {
        let mut pods = self.cluster.list::<Pod>();
        pods.retain(|pod| pod.labels().contains_key("db.example.com/instance-of"));
        pods
    }

    fn writes(&self) -> Vec<String> {
        let requests = self.cluster.requests();
        requests
            .iter()
            .filter(|request| request.is_write())
            .map(ToString::to_string)
            .collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_writes_nothing() {
    let mut lab = Lab::start().await;
    lab.cluster.install::<ServiceMonitor>().unwrap();
    lab.edit(json!({})).await;
    assert_eq!(lab.cluster.list::<ServiceMonitor>().len(), 1);
    assert_eq!(
        lab.manager
            .metric("controller_runtime_reconcile_errors_total", &[]),
        0.0
    );

    lab.manager = lab.cluster.deploy(NAME, operator).unwrap();
    lab.cluster.clear_requests();
    lab.cluster.settle().await.unwrap();
    assert_eq!(lab.writes(), [""; 0]);
    assert_eq!(
        lab.manager
            .metric("trimtab_controller_applies_total", &[("result", "skipped")]),
        10.0
    );
}

#[tokio::test(start_paused = true)]
async fn scaling_down_prunes_the_settings_and_a_deletion_leaves_only_the_volumes() {
    let lab = Lab::start().await;
    assert_eq!(lab.cluster.list::<ConfigMap>().len(), 3);
    lab.edit(json!({"instances": 1})).await;
    assert_eq!(
        (lab.cluster.list::<ConfigMap>().len(), lab.instances().len()),
        (1, 1)
    );
    assert!(is_ready(&lab.database()));
    assert!(lab.cluster.get::<ClusterRoleBinding>("", BINDING).is_some());

    lab.cluster.delete::<Database>("default", "orders").unwrap();
    sleep(Duration::from_secs(60)).await;
    assert!(lab.cluster.get::<ClusterRoleBinding>("", BINDING).is_none());
    assert!(lab.cluster.list::<Service>().is_empty());
    assert!(lab.instances().is_empty());
    assert_eq!(lab.cluster.list::<PersistentVolumeClaim>().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_bad_image_takes_down_one_instance_and_can_be_taken_back() {
    let lab = Lab::start().await;
    lab.nodes.hold(|pod| image(pod) == "bad");
    lab.edit(json!({"image": "bad"})).await;
    let up: Vec<_> = lab.instances().iter().map(|pod| is_up(pod)).collect();
    assert_eq!(up, [true, true, false]);
    assert_eq!(ready(&lab.database()).unwrap().reason, "Updating");

    lab.edit(json!({"image": "good"})).await;
    assert!(lab.instances().iter().all(|pod| image(pod) == "good"));
    assert!(is_ready(&lab.database()));
}

#[tokio::test(start_paused = true)]
async fn no_other_instance_is_taken_down_while_a_deletion_may_still_land() {
    let lab = Lab::start().await;
    lab.link.intercept(|request| {
        (request.verb == "delete" && request.name == "orders-1").then_some(Fault::Status(504))
    });
    lab.edit(json!({"image": "postgres:18"})).await;
    lab.edit(json!({"image": "postgres:19"})).await;
    let pods = lab.instances();
    let images: Vec<_> = pods.iter().map(|pod| image(pod)).collect();
    assert_eq!(images, ["postgres:17", "postgres:17", "postgres:18"]);
}

#[tokio::test(start_paused = true)]
async fn more_storage_grows_the_bound_volumes_and_restarts_no_instance() {
    let lab = Lab::start().await;
    lab.cluster.load_yaml("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disks}, provisioner: disks, allowVolumeExpansion: true}").unwrap();
    let bound = json!({"spec": {"storageClassName": "disks"}, "status": {"phase": "Bound"}});
    lab.cluster
        .patch::<PersistentVolumeClaim>("default", "data-orders-0", bound)
        .unwrap();
    let uids = || {
        lab.instances()
            .iter()
            .map(|pod| pod.uid())
            .collect::<Vec<_>>()
    };
    let before = uids();

    lab.edit(json!({"storage": "2Gi"})).await;
    let size = |claim: &PersistentVolumeClaim| {
        json!(claim)["spec"]["resources"]["requests"]["storage"].take()
    };
    let set = lab.cluster.get::<StatefulSet>("default", "orders").unwrap();
    assert_eq!(
        size(&set.spec.volume_claim_templates.as_ref().unwrap()[0]),
        "2Gi"
    );
    assert_eq!(
        size(&lab.cluster.get("default", "data-orders-0").unwrap()),
        "2Gi"
    );
    assert!(uids() == before && is_ready(&lab.database()));
}

#[tokio::test(start_paused = true)]
async fn the_pull_secret_follows_the_one_in_the_operators_namespace() {
    let lab = Lab::start().await;
    let counts = || {
        let accounts = lab.cluster.list::<ServiceAccount>();
        let references = accounts
            .iter()
            .filter(|account| account.image_pull_secrets.is_some());
        (lab.cluster.list::<Secret>().len(), references.count())
    };
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: registry, namespace: databases}, stringData: {.dockerconfigjson: '{}'}}";
    lab.cluster.load_yaml(secret).unwrap();
    lab.cluster.settle().await.unwrap();
    assert_eq!(counts(), (3, 1));

    lab.cluster.delete::<Secret>(NAME, "registry").unwrap();
    lab.cluster.settle().await.unwrap();
    assert_eq!(counts(), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn ready_is_false_while_reconciles_fail() {
    let lab = Lab::start().await;
    lab.link.intercept(|request| {
        (request.is_write() && request.resource == "configmaps").then_some(Fault::Status(500))
    });
    lab.cluster
        .delete::<ConfigMap>("default", &trimtab::child_name("orders", "1"))
        .unwrap();
    sleep(Duration::from_secs(10)).await;
    let database = lab.database();
    let condition = ready(&database).unwrap();
    assert_eq!(
        (&*condition.status, &*condition.reason),
        ("False", "ReconcileFailed")
    );
    assert!(
        condition.message.contains("cannot apply ConfigMap"),
        "{}",
        condition.message
    );

    lab.link.clear_faults();
    sleep(Duration::from_secs(60)).await;
    assert!(is_ready(&lab.database()));
}

#[tokio::test(start_paused = true)]
async fn each_period_has_one_backup_and_a_failure_displaces_no_good_one() {
    let lab = Lab::start().await;
    lab.edit(json!({"backups": {"everyMinutes": 10, "keep": 2}}))
        .await;
    let mut history = Vec::new();
    for succeeds in [true, true, false, true, true] {
        // A Job that fails tries three times.
        for _ in 0..10 {
            for pod in lab.cluster.list::<Pod>() {
                if pod.labels().contains_key("job-name") && is_up(&pod) {
                    lab.nodes
                        .finish("default", &pod.name_any(), succeeds)
                        .unwrap();
                }
            }
            sleep(Duration::from_secs(30)).await;
        }
        history.push(
            lab.cluster
                .list::<Backup>()
                .iter()
                .map(|backup| backup.phase())
                .collect::<Vec<_>>(),
        );
        sleep(Duration::from_secs(300)).await;
    }
    use Phase::{Failed, Succeeded};
    assert_eq!(history[2], [Succeeded, Succeeded, Failed]);
    assert_eq!(history[3], [Succeeded, Failed, Succeeded]);
    assert_eq!(history[4], [Succeeded, Succeeded]);
    assert_eq!(lab.cluster.list::<Job>().len(), 3, "the next one has begun");

    // This period began before all of those.
    lab.edit(json!({"backups": {"everyMinutes": 1440}})).await;
    let uids = || {
        Vec::from_iter(
            lab.cluster
                .list::<Backup>()
                .iter()
                .map(|backup| backup.uid()),
        )
    };
    let before = uids();
    sleep(Duration::from_secs(60)).await;
    assert_eq!((before.len(), before), (4, uids()));
}

#[tokio::test(start_paused = true)]
async fn the_old_version_gets_its_default_and_cannot_shrink() {
    let lab = Lab::start().await;
    let api = Api::<v1alpha1::Database>::default_namespaced(lab.cluster.client());
    let edit = async |spec| {
        api.patch(
            "orders",
            &Default::default(),
            &Patch::Merge(json!({"spec": spec})),
        )
        .await
    };
    let edited = edit(json!({"size": 2, "storage": "1Gi"})).await.unwrap();
    assert_eq!(edited.spec.image.as_deref(), Some("postgres:17"));
    assert_eq!(lab.database().spec.instances, 2);
    for (storage, reason) in [
        ("1G", "cannot shrink below 1Gi"),
        ("0.5Gi", "cannot shrink"),
        ("much", "must be a size"),
    ] {
        let error = edit(json!({"storage": storage})).await.unwrap_err();
        assert!(
            error
                .to_string()
                .contains(&format!("spec.storage: {reason}")),
            "{error}"
        );
    }

    lab.edit(json!({"backups": {"everyMinutes": 5, "keep": 1}}))
        .await;
    check_round_trip::<Database, v1alpha1::Database>(&lab.database()).unwrap();
    check_round_trip::<_, Database>(&api.get("orders").await.unwrap()).unwrap();
}
