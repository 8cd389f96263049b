//! The table of built-in kinds.

use std::sync::{Arc, LazyLock};

use k8s_openapi::{
    Resource,
    api::{
        apps::v1 as apps_v1, autoscaling::v2 as autoscaling_v2, batch::v1 as batch_v1,
        coordination::v1 as coordination_v1, core::v1 as core_v1, discovery::v1 as discovery_v1,
        events::v1 as events_v1, networking::v1 as networking_v1, policy::v1 as policy_v1,
        rbac::v1 as rbac_v1,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Column, Form, Kind, apps, batch, config, crd, event,
    go_json::through,
    kind::{Rename, SelectableField},
    lease, namespace, node, pod, policy, rbac, service, service_account,
    strategy::{Plain, Strategy},
    volume,
};

pub(crate) static NAMESPACES: LazyLock<Arc<Kind>> = LazyLock::new(|| {
    let kind = of::<core_v1::Namespace>(namespace::Namespace)
        .short_names(&["ns"])
        .cluster_scoped()
        .status()
        .selectable(&["status.phase"]);
    Arc::new(kind.column("Status", ".status.phase"))
});

pub(crate) static NODES: LazyLock<Arc<Kind>> = LazyLock::new(|| {
    let kind = of::<core_v1::Node>(node::Node)
        .short_names(&["no"])
        .cluster_scoped()
        .status()
        .selectable(&["spec.unschedulable"]);
    Arc::new(kind.column("Ready", ".status.conditions[?(@.type==\"Ready\")].status"))
});

pub(crate) static PODS: LazyLock<Arc<Kind>> = LazyLock::new(|| {
    let kind = of::<core_v1::Pod>(pod::Pod)
        .short_names(&["po"])
        .workload()
        .selectable(&[
            "spec.nodeName",
            "spec.restartPolicy",
            "spec.schedulerName",
            "spec.serviceAccountName",
            "spec.hostNetwork",
            "status.phase",
            "status.podIP",
            "status.nominatedNodeName",
        ]);
    Arc::new(
        kind.column("Status", ".status.phase")
            .column("Node", ".spec.nodeName"),
    )
});

pub(crate) static CRDS: LazyLock<Arc<Kind>> = LazyLock::new(|| {
    Arc::new(
        of::<CustomResourceDefinition>(crd::CustomResourceDefinition)
            .short_names(&["crd", "crds"])
            .cluster_scoped()
            .status()
            .generation(),
    )
});

/// The kinds that no other code refers to by name.
static OTHERS: LazyLock<Vec<Arc<Kind>>> = LazyLock::new(|| {
    let kinds = [
        of::<core_v1::ConfigMap>(config::ConfigMap).short_names(&["cm"]),
        of::<core_v1::Secret>(config::Secret)
            .selectable(&["type"])
            .column("Type", ".type"),
        of::<core_v1::ServiceAccount>(service_account::ServiceAccount).short_names(&["sa"]),
        of::<core_v1::Service>(service::Service)
            .short_names(&["svc"])
            .status()
            .in_all()
            .selectable(&["spec.clusterIP", "spec.type"]),
        of::<core_v1::PersistentVolumeClaim>(volume::PersistentVolumeClaim)
            .short_names(&["pvc"])
            .status()
            .column("Status", ".status.phase"),
        of::<core_v1::PersistentVolume>(volume::PersistentVolume)
            .short_names(&["pv"])
            .cluster_scoped()
            .status()
            .column("Status", ".status.phase"),
        of::<core_v1::Event>(event::CoreEvent)
            .short_names(&["ev"])
            .event("involvedObject", "reportingComponent"),
        of::<events_v1::Event>(event::Event)
            .short_names(&["ev"])
            .event("regarding", "reportingController")
            .renamed(event::RENAMES),
        of::<apps_v1::Deployment>(apps::Deployment)
            .short_names(&["deploy"])
            .workload()
            .column("Ready", ".status.readyReplicas"),
        of::<apps_v1::StatefulSet>(apps::StatefulSet)
            .short_names(&["sts"])
            .workload()
            .column("Ready", ".status.readyReplicas"),
        of::<apps_v1::DaemonSet>(apps::DaemonSet)
            .short_names(&["ds"])
            .workload()
            .column("Ready", ".status.numberReady"),
        of::<apps_v1::ReplicaSet>(apps::ReplicaSet)
            .short_names(&["rs"])
            .workload()
            .column("Ready", ".status.readyReplicas"),
        of::<autoscaling_v2::HorizontalPodAutoscaler>(Plain)
            .short_names(&["hpa"])
            .status()
            .in_all(),
        of::<batch_v1::Job>(batch::Job)
            .workload()
            .column("Succeeded", ".status.succeeded"),
        of::<batch_v1::CronJob>(batch::CronJob)
            .short_names(&["cj"])
            .workload()
            .column("Schedule", ".spec.schedule"),
        of::<coordination_v1::Lease>(lease::Lease).column("Holder", ".spec.holderIdentity"),
        of::<discovery_v1::EndpointSlice>(Plain).generation(),
        of::<networking_v1::Ingress>(Plain)
            .short_names(&["ing"])
            .status()
            .generation(),
        of::<networking_v1::NetworkPolicy>(Plain)
            .short_names(&["netpol"])
            .generation(),
        of::<policy_v1::PodDisruptionBudget>(policy::PodDisruptionBudget)
            .short_names(&["pdb"])
            .status()
            .generation(),
        of::<rbac_v1::Role>(rbac::Role),
        of::<rbac_v1::RoleBinding>(rbac::RoleBinding),
        of::<rbac_v1::ClusterRole>(rbac::Role).cluster_scoped(),
        of::<rbac_v1::ClusterRoleBinding>(rbac::RoleBinding).cluster_scoped(),
    ];
    kinds.into_iter().map(Arc::new).collect()
});

/// Every built-in kind, in the order of discovery.
pub(crate) fn builtin_kinds() -> Vec<Arc<Kind>> {
    let named = [&*NAMESPACES, &*NODES, &*PODS, &*CRDS];
    named.into_iter().chain(OTHERS.iter()).cloned().collect()
}

/// Starts a row: a namespaced kind with neither status nor generation.
fn of<K: Resource + Serialize + DeserializeOwned>(strategy: impl Strategy + 'static) -> Kind {
    Kind {
        group: K::GROUP.into(),
        version: K::VERSION.into(),
        api_version: K::API_VERSION.into(),
        kind: K::KIND.into(),
        plural: K::URL_PATH_SEGMENT.into(),
        singular: K::KIND.to_lowercase(),
        short_names: Vec::new(),
        categories: Vec::new(),
        namespaced: true,
        has_status: false,
        has_generation: false,
        // A CRD's name has a dot, so the two cannot collide.
        collection: K::URL_PATH_SEGMENT.into(),
        renames: &[],
        selectable: Vec::new(),
        columns: vec![Column::age()],
        form: Form::Builtin(through::<K>),
        strategy: Box::new(strategy),
        deprecation: None,
    }
}

impl Kind {
    fn cluster_scoped(self) -> Self {
        Self {
            namespaced: false,
            ..self
        }
    }

    fn status(self) -> Self {
        Self {
            has_status: true,
            ..self
        }
    }

    fn generation(self) -> Self {
        Self {
            has_generation: true,
            ..self
        }
    }

    /// Puts it in the category of `kubectl get all`.
    fn in_all(self) -> Self {
        Self {
            categories: vec!["all".into()],
            ..self
        }
    }

    fn workload(self) -> Self {
        self.status().generation().in_all()
    }

    fn selectable(mut self, paths: &[&str]) -> Self {
        self.selectable = paths.iter().copied().map(SelectableField::at).collect();
        self
    }

    fn short_names(mut self, names: &[&str]) -> Self {
        self.short_names = names.iter().map(|&name| name.into()).collect();
        self
    }

    fn renamed(self, renames: &'static [Rename]) -> Self {
        Self { renames, ..self }
    }

    /// The selectors and columns of an Event, given what its API calls two of the fields.
    fn event(self, subject: &str, reporter: &str) -> Self {
        let mut kind = self.selectable(&["reason", "type"]);
        for field in [
            "kind",
            "namespace",
            "name",
            "uid",
            "apiVersion",
            "resourceVersion",
            "fieldPath",
        ] {
            kind.selectable.push(SelectableField {
                label: format!("{subject}.{field}"),
                path: format!("involvedObject.{field}"),
            });
        }
        kind.selectable.push(SelectableField {
            label: reporter.into(),
            path: "reportingComponent".into(),
        });
        kind.column("Type", ".type")
            .column("Reason", ".reason")
            .column("Object", ".involvedObject.name")
            .column("Message", ".message")
    }

    /// Adds a column before the age, which stays last.
    fn column(mut self, name: &str, json_path: &str) -> Self {
        self.columns.insert(
            self.columns.len() - 1,
            Column::new(name, "string", json_path),
        );
        self
    }
}
