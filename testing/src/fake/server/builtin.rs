//! The table of built-in kinds.

use std::sync::{Arc, LazyLock};

use k8s_openapi::{
    Resource,
    api::{
        apps::v1 as apps, autoscaling::v2 as autoscaling, batch::v1 as batch,
        coordination::v1 as coordination, core::v1 as core, discovery::v1 as discovery,
        events::v1 as events, networking::v1 as networking, policy::v1 as policy, rbac::v1 as rbac,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Column, Form, Kind};

pub(crate) static NAMESPACES: LazyLock<Arc<Kind>> = LazyLock::new(|| {
    let kind = of::<core::Namespace>("ns")
        .cluster_scoped()
        .status()
        .selectable(&["status.phase"]);
    Arc::new(kind.column("Status", ".status.phase"))
});

pub(crate) static NODES: LazyLock<Arc<Kind>> = LazyLock::new(|| {
    let kind = of::<core::Node>("no")
        .cluster_scoped()
        .status()
        .selectable(&["spec.unschedulable"]);
    Arc::new(kind.column("Ready", ".status.conditions[?(@.type==\"Ready\")].status"))
});

pub(crate) static PODS: LazyLock<Arc<Kind>> = LazyLock::new(|| {
    let kind = of::<core::Pod>("po").workload().selectable(&[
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
        of::<CustomResourceDefinition>("crd crds")
            .cluster_scoped()
            .status()
            .generation(),
    )
});

static OTHERS: LazyLock<Vec<Arc<Kind>>> = LazyLock::new(|| {
    let kinds = [
        of::<core::ConfigMap>("cm"),
        of::<core::Secret>("")
            .selectable(&["type"])
            .column("Type", ".type"),
        of::<core::ServiceAccount>("sa"),
        of::<core::Service>("svc")
            .status()
            .in_all()
            .selectable(&["spec.clusterIP", "spec.type"]),
        of::<core::PersistentVolumeClaim>("pvc")
            .status()
            .column("Status", ".status.phase"),
        of::<core::PersistentVolume>("pv")
            .cluster_scoped()
            .status()
            .column("Status", ".status.phase"),
        event(
            of::<core::Event>("ev"),
            "involvedObject",
            "reportingComponent",
        ),
        Kind {
            renames: EVENT_FIELDS,
            ..event(
                of::<events::Event>("ev"),
                "regarding",
                "reportingController",
            )
        },
        of::<apps::Deployment>("deploy")
            .workload()
            .column("Ready", ".status.readyReplicas"),
        of::<apps::StatefulSet>("sts")
            .workload()
            .column("Ready", ".status.readyReplicas"),
        of::<apps::DaemonSet>("ds")
            .workload()
            .column("Ready", ".status.numberReady"),
        of::<apps::ReplicaSet>("rs")
            .workload()
            .column("Ready", ".status.readyReplicas"),
        of::<autoscaling::HorizontalPodAutoscaler>("hpa")
            .status()
            .in_all(),
        of::<batch::Job>("")
            .workload()
            .column("Succeeded", ".status.succeeded"),
        of::<batch::CronJob>("cj")
            .workload()
            .column("Schedule", ".spec.schedule"),
        of::<coordination::Lease>("").column("Holder", ".spec.holderIdentity"),
        of::<discovery::EndpointSlice>("").generation(),
        of::<networking::Ingress>("ing").status().generation(),
        of::<networking::NetworkPolicy>("netpol").generation(),
        of::<policy::PodDisruptionBudget>("pdb")
            .status()
            .generation(),
        of::<rbac::Role>(""),
        of::<rbac::RoleBinding>(""),
        of::<rbac::ClusterRole>("").cluster_scoped(),
        of::<rbac::ClusterRoleBinding>("").cluster_scoped(),
    ];
    kinds.into_iter().map(Arc::new).collect()
});

/// The two Event APIs are views of the same objects, which are stored in the core form.
const EVENT_FIELDS: &[(&str, &str)] = &[
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedCount", "count"),
    ("deprecatedSource", "source"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
];

pub(super) fn all() -> Vec<Arc<Kind>> {
    [&*NAMESPACES, &*NODES, &*PODS, &*CRDS]
        .into_iter()
        .chain(OTHERS.iter())
        .cloned()
        .collect()
}

pub(super) fn through<K: Serialize + DeserializeOwned>(value: &Value) -> Result<Value, String> {
    let typed: K = serde_path_to_error::deserialize(value).map_err(|error| error.to_string())?;
    serde_json::to_value(typed).map_err(|error| error.to_string())
}

fn of<K: Resource + Serialize + DeserializeOwned>(short_names: &str) -> Kind {
    Kind {
        group: K::GROUP.into(),
        version: K::VERSION.into(),
        api_version: K::API_VERSION.into(),
        kind: K::KIND.into(),
        plural: K::URL_PATH_SEGMENT.into(),
        singular: K::KIND.to_lowercase(),
        short_names: short_names.split_whitespace().map(Into::into).collect(),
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
        deprecation: None,
    }
}

fn event(kind: Kind, subject: &str, reporter: &str) -> Kind {
    let mut kind = kind.selectable(&["reason", "type"]);
    for field in [
        "kind",
        "namespace",
        "name",
        "uid",
        "apiVersion",
        "resourceVersion",
        "fieldPath",
    ] {
        kind.selectable.push((
            format!("{subject}.{field}"),
            format!("involvedObject.{field}"),
        ));
    }
    kind.selectable
        .push((reporter.into(), "reportingComponent".into()));
    kind.column("Type", ".type")
        .column("Reason", ".reason")
        .column("Object", ".involvedObject.name")
        .column("Message", ".message")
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

    fn in_all(self) -> Self {
        Self {
            categories: vec!["all".into()],
            ..self
        }
    }

    fn workload(self) -> Self {
        self.status().generation().in_all()
    }

    fn selectable(self, paths: &[&str]) -> Self {
        Self {
            selectable: paths
                .iter()
                .map(|&path| (path.into(), path.into()))
                .collect(),
            ..self
        }
    }

    fn column(mut self, name: &str, json_path: &str) -> Self {
        self.columns.insert(
            self.columns.len() - 1,
            Column::new(name, "string", json_path),
        );
        self
    }
}
