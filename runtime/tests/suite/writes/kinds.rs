//! One small object of each kind, through all that a controller does to a child.

use futures::future::BoxFuture;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
    batch::v1::{CronJob, Job},
    coordination::v1::Lease,
    core::v1::{
        ConfigMap, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service,
        ServiceAccount,
    },
    discovery::v1::EndpointSlice,
    networking::v1::{Ingress, NetworkPolicy},
    policy::v1::PodDisruptionBudget,
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};
use kube::core::{ApiResource, DynamicObject};
use serde::Serialize;
use serde_json::{Value, from_value, json};
use trimtab::{Kind, Watch, prelude::*};

use crate::{server::*, world::*};

on_both_servers![every_kind_is_created_applied_changed_adopted_and_deleted];

/// A helper for one Rust type, over JSON.
type Helper =
    for<'a> fn(&'a Context<Region>, Value) -> BoxFuture<'a, Result<Value, trimtab::Error>>;

struct Case {
    resource: ApiResource,
    is_namespaced: bool,
    /// The least that is valid.
    base: Value,
    /// The pointer of an optional field that can change.
    field: &'static str,
    values: [Value; 2],
    apply_owned: Helper,
    delete: Helper,
}

fn case<T: Kind<DynamicType = ()> + Serialize>(
    base: Value,
    field: &'static str,
    values: Value,
) -> Case {
    Case {
        resource: ApiResource::erase::<T>(&()),
        is_namespaced: is_namespaced::<T>(),
        base,
        field,
        values: from_value(values).unwrap(),
        apply_owned: |cx, object| {
            Box::pin(async {
                Ok(json!(
                    cx.apply_owned::<T>(from_value(object).unwrap()).await?
                ))
            })
        },
        delete: |cx, object| {
            Box::pin(async { Ok(json!(cx.delete::<T>(&from_value(object).unwrap()).await?)) })
        },
    }
}

fn cases() -> Vec<Case> {
    let spec = |spec: Value| json!({"spec": spec});
    let labels = json!({"app": "x"});
    let selector = json!({"matchLabels": labels});
    let containers = json!([{"name": "c", "image": "i"}]);
    let workload = spec(json!({
        "selector": selector,
        "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
    }));
    let job = json!({"template": {"spec": {"restartPolicy": "Never", "containers": containers}}});
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let volume = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/x"}});
    let scaler = json!({"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "x"}});
    let backend = json!({"service": {"name": "x", "port": {"number": 80}}});
    let binding = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}});
    let rules = json!(
        ["get", "list"]
            .map(|verb| json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]))
    );
    let subjects = json!(["a", "b"].map(
        |name| json!([{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": name}])
    ));
    let none = || json!({});
    let numbers = || json!([10, 20]);
    let words = || json!(["a", "b"]);
    vec![
        case::<ConfigMap>(none(), "/data/key", words()),
        case::<Secret>(none(), "/data/key", json!(["YQ==", "Yg=="])),
        case::<ServiceAccount>(
            none(),
            "/automountServiceAccountToken",
            json!([true, false]),
        ),
        case::<Service>(
            spec(json!({"ports": [{"port": 80}]})),
            "/spec/selector/app",
            words(),
        ),
        case::<PersistentVolumeClaim>(spec(claim), "/metadata/labels/tier", words()),
        case::<PersistentVolume>(spec(volume), "/spec/storageClassName", words()),
        case::<Pod>(
            spec(json!({"containers": containers})),
            "/metadata/annotations/note",
            words(),
        ),
        case::<Node>(none(), "/metadata/labels/zone", words()),
        case::<Namespace>(none(), "/metadata/labels/team", words()),
        case::<Deployment>(workload.clone(), "/spec/minReadySeconds", numbers()),
        case::<StatefulSet>(workload.clone(), "/spec/minReadySeconds", numbers()),
        case::<DaemonSet>(workload.clone(), "/spec/minReadySeconds", numbers()),
        case::<ReplicaSet>(workload, "/spec/minReadySeconds", numbers()),
        case::<HorizontalPodAutoscaler>(spec(scaler), "/metadata/labels/tier", words()),
        case::<Job>(spec(job.clone()), "/spec/activeDeadlineSeconds", numbers()),
        case::<CronJob>(
            spec(json!({"schedule": "0 0 * * *", "jobTemplate": {"spec": job}})),
            "/spec/startingDeadlineSeconds",
            numbers(),
        ),
        case::<Lease>(none(), "/spec/holderIdentity", words()),
        case::<EndpointSlice>(
            json!({"addressType": "IPv4", "endpoints": []}),
            "/metadata/labels/tier",
            words(),
        ),
        case::<Ingress>(
            spec(json!({"defaultBackend": backend})),
            "/spec/ingressClassName",
            words(),
        ),
        case::<NetworkPolicy>(
            spec(json!({"podSelector": {}})),
            "/spec/podSelector/matchLabels/app",
            words(),
        ),
        case::<PodDisruptionBudget>(
            spec(json!({"selector": selector})),
            "/spec/minAvailable",
            numbers(),
        ),
        case::<Role>(none(), "/rules", rules.clone()),
        case::<ClusterRole>(none(), "/rules", rules),
        case::<RoleBinding>(binding.clone(), "/subjects", subjects.clone()),
        case::<ClusterRoleBinding>(binding, "/subjects", subjects),
        case::<Widget>(spec(json!({"size": 1})), "/metadata/labels/tier", words()),
        case::<Gadget>(spec(none()), "/spec/replicas", numbers()),
        case::<Fleet>(spec(none()), "/spec/ships", numbers()),
        case::<Region>(spec(none()), "/spec/zones", numbers()),
    ]
}

async fn every_kind_is_created_applied_changed_adopted_and_deleted(server: Server) {
    server
        .of::<Region>()
        .create(&server.namespace, json!({"spec": {}}))
        .await;
    let cases = cases();
    assert!(cases.len() >= 25);
    for case in cases {
        let mut watch = Watch::<DynamicObject>::dynamic(case.resource.clone());
        if !case.is_namespaced {
            watch = watch.namespaces(Vec::<String>::new());
        }
        let adjust = |c: Controller<_>| c.owns::<DynamicObject>(None).source(watch);
        server
            .reconciling(
                adjust,
                script!(|server, cx| { case.play(&server, cx).await }),
            )
            .await;
    }
}

impl Case {
    async fn play(&self, server: &Server, cx: &Context<Region>) {
        let kind = &self.resource.kind;
        let name = format!("{}-child", server.namespace);
        let objects = server.objects(self.resource.clone(), self.is_namespaced);
        let apply = async |value: Option<&Value>| {
            let mut object = self.base.clone();
            object["metadata"] = json!({"name": name, "namespace": server.namespace});
            if let Some(value) = value {
                let path = self.field.split('/').skip(1);
                *path.fold(&mut object, |parent, member| &mut parent[member]) = value.clone();
            }
            let stored = (self.apply_owned)(cx, object).await;
            let stored = stored.unwrap_or_else(|error| panic!("{kind}: {error}"));
            let field = stored.pointer(self.field).filter(|field| !field.is_null());
            assert_eq!(field, value, "{kind}");
            assert_eq!(
                stored["metadata"]["ownerReferences"][0]["name"], server.namespace,
                "{kind}"
            );
            stored
        };
        let [first, second] = &self.values;

        let mut created = apply(Some(first)).await;
        let mut expected_codes = vec![201, 200, 200];
        if kind == "PersistentVolumeClaim" || kind == "Job" {
            // The real server stores these once more, unchanged, at their first update.
            created = apply(Some(first)).await;
            expected_codes.push(200);
        }
        let again = apply(Some(first)).await;
        assert_eq!(
            again["metadata"]["resourceVersion"], created["metadata"]["resourceVersion"],
            "{kind}"
        );
        apply(Some(second)).await;
        let codes: Vec<_> = server
            .link
            .take()
            .iter()
            .map(|request| request.code)
            .collect();
        assert_eq!(codes, expected_codes, "{kind}");
        apply(None).await;

        objects
            .patch(&name, json!({"metadata": {"ownerReferences": null}}))
            .await;
        let adopted = apply(None).await;
        assert_eq!(
            adopted["metadata"]["uid"], created["metadata"]["uid"],
            "{kind}"
        );

        for _ in 0..2 {
            (self.delete)(cx, adopted.clone()).await.unwrap();
        }
        let left = objects.find(&name).await;
        assert!(
            left.is_none_or(|left| left["metadata"]["deletionTimestamp"].is_string()),
            "{kind}"
        );
    }
}
