//! What an app's children hold, apart from their owner reference. Each has the app's name.
//! `peers/controller-runtime/children.go` sets the same fields in Go.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{
    ConfigMap, ConfigMapEnvSource, Container, ContainerPort, EnvFromSource, EnvVar, EnvVarSource,
    ObjectFieldSelector, PodSpec, PodTemplateSpec, ResourceRequirements, Service, ServiceAccount,
    ServicePort, ServiceSpec,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::types::App;

/// How many children an app has.
pub(crate) const CHILDREN: u64 = 5;

/// Every child has this label.
pub(super) const NAME_LABEL: &str = "app.kubernetes.io/name";

pub(crate) fn service_account(app: &App) -> ServiceAccount {
    ServiceAccount {
        metadata: metadata(app),
        automount_service_account_token: Some(false),
        ..Default::default()
    }
}

pub(crate) fn config_map(app: &App) -> ConfigMap {
    ConfigMap {
        metadata: metadata(app),
        data: Some(BTreeMap::from([
            ("LISTEN_ADDRESS".into(), ":8080".into()),
            ("LOG_LEVEL".into(), app.spec.log_level.clone()),
            ("METRICS_ADDRESS".into(), ":9090".into()),
        ])),
        ..Default::default()
    }
}

pub(crate) fn deployment(app: &App) -> Deployment {
    let template = PodTemplateSpec {
        metadata: Some(ObjectMeta {
            labels: Some(labels(app)),
            ..Default::default()
        }),
        spec: Some(PodSpec {
            service_account_name: Some(app.name_any()),
            containers: vec![container(app)],
            ..Default::default()
        }),
    };
    Deployment {
        metadata: metadata(app),
        spec: DeploymentSpec {
            replicas: Some(app.spec.replicas),
            selector: selector(app),
            template,
            ..Default::default()
        },
        ..Default::default()
    }
}

/// It is headless, so that any number of them fit in the server's address range.
pub(crate) fn service(app: &App) -> Service {
    Service {
        metadata: metadata(app),
        spec: Some(ServiceSpec {
            cluster_ip: Some("None".into()),
            selector: Some(labels(app)),
            ports: Some(vec![ServicePort {
                name: Some("http".into()),
                port: 80,
                target_port: Some(IntOrString::String("http".into())),
                ..Default::default()
            }]),
            ..Default::default()
        }),
        ..Default::default()
    }
}

pub(crate) fn disruption_budget(app: &App) -> PodDisruptionBudget {
    PodDisruptionBudget {
        metadata: metadata(app),
        spec: Some(PodDisruptionBudgetSpec {
            max_unavailable: Some(IntOrString::Int(1)),
            selector: Some(selector(app)),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn container(app: &App) -> Container {
    let port = |name: &str, container_port| ContainerPort {
        name: Some(name.into()),
        container_port,
        ..Default::default()
    };
    let app_name = EnvVar {
        name: "APP_NAME".into(),
        value: Some(app.name_any()),
        ..Default::default()
    };
    let pod_name = EnvVar {
        name: "POD_NAME".into(),
        value_from: Some(EnvVarSource {
            field_ref: Some(ObjectFieldSelector {
                field_path: "metadata.name".into(),
                ..Default::default()
            }),
            ..Default::default()
        }),
        ..Default::default()
    };
    Container {
        name: "app".into(),
        image: Some(app.spec.image.clone()),
        env: Some(vec![app_name, pod_name]),
        env_from: Some(vec![EnvFromSource {
            config_map_ref: Some(ConfigMapEnvSource {
                name: app.name_any(),
                ..Default::default()
            }),
            ..Default::default()
        }]),
        ports: Some(vec![port("http", 8080), port("metrics", 9090)]),
        resources: Some(ResourceRequirements {
            requests: Some(BTreeMap::from([
                ("cpu".into(), Quantity("100m".into())),
                ("memory".into(), Quantity("128Mi".into())),
            ])),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn metadata(app: &App) -> ObjectMeta {
    ObjectMeta {
        name: Some(app.name_any()),
        namespace: app.namespace(),
        labels: Some(labels(app)),
        ..Default::default()
    }
}

fn selector(app: &App) -> LabelSelector {
    LabelSelector {
        match_labels: Some(labels(app)),
        ..Default::default()
    }
}

fn labels(app: &App) -> BTreeMap<String, String> {
    BTreeMap::from([
        ("app.kubernetes.io/instance".into(), app.name_any()),
        (NAME_LABEL.into(), "app".into()),
    ])
}
