//! The objects that a Database consists of.

use k8s_openapi::api::{
    apps::v1::StatefulSet,
    batch::v1::Job,
    core::v1::{ConfigMap, Secret, Service, ServiceAccount},
    policy::v1::PodDisruptionBudget,
    rbac::v1::ClusterRoleBinding,
};
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trimtab::{Failure, child_name};

use crate::{
    NAME,
    resources::{Database, PullSecret, ServiceMonitor},
};

/// Selects what this operator has made, so that it caches nothing else.
pub(crate) const OURS: &str = "app.kubernetes.io/managed-by=databases";
/// Lets an instance ask the API server whose a token is.
pub(crate) const AUTH_DELEGATOR: &str = "system:auth-delegator";

const INSTANCE_OF: &str = "db.example.com/instance-of";
const PORT: u16 = 5432;
const METRICS_PORT: u16 = 9187;

pub(crate) struct Children<'a> {
    database: &'a Database,
    name: String,
    namespace: String,
}

impl<'a> Children<'a> {
    pub(crate) fn of(database: &'a Database) -> Self {
        Self {
            database,
            name: database.name_any(),
            namespace: database.namespace().unwrap_or_default(),
        }
    }

    fn name(&self, suffix: &str) -> String {
        child_name(&self.name, suffix)
    }

    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/managed-by": NAME, "app.kubernetes.io/instance": self.name})
    }

    fn pod_labels(&self) -> Value {
        let mut labels = self.labels();
        labels[INSTANCE_OF] = json!(self.name);
        labels
    }

    pub(crate) fn pod_selector(&self) -> String {
        format!("{INSTANCE_OF}={}", self.name)
    }

    fn object<T: DeserializeOwned>(&self, name: &str, mut content: Value) -> Result<T, Failure> {
        content["metadata"] = json!({"name": name, "labels": self.labels()});
        Ok(serde_json::from_value(content)?)
    }

    pub(crate) fn new_password(&self) -> Result<Secret, Failure> {
        let password = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        self.object(
            &self.name("password"),
            json!({"stringData": {"password": password}}),
        )
    }

    fn password_variable(&self, name: &str) -> Value {
        json!({"name": name, "valueFrom": {"secretKeyRef": {"name": self.name("password"), "key": "password"}}})
    }

    pub(crate) fn pull_secret(&self, registry: &PullSecret) -> Result<Secret, Failure> {
        let content = json!({"type": "kubernetes.io/dockerconfigjson", "data": registry.data});
        self.object(&self.name("registry"), content)
    }

    pub(crate) fn service_account(&self, has_pull_secret: bool) -> Result<ServiceAccount, Failure> {
        let secrets = has_pull_secret.then(|| json!([{"name": self.name("registry")}]));
        self.object(
            &self.name("instances"),
            json!({"imagePullSecrets": secrets}),
        )
    }

    /// It is cluster-scoped, so its name has the namespace too.
    pub(crate) fn auth_binding(&self) -> Result<ClusterRoleBinding, Failure> {
        let content = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": AUTH_DELEGATOR},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.namespace, "name": self.name("instances")}],
        });
        self.object(&format!("{NAME}:{}:{}", self.namespace, self.name), content)
    }

    pub(crate) fn settings(&self, instance: i32) -> Result<ConfigMap, Failure> {
        let host = |instance| format!("{}-{instance}.{}", self.name, self.name("peers"));
        let role = if instance == 0 { "primary" } else { "replica" };
        let data = json!({"role": role, "host": host(instance), "primary": host(0)});
        self.object(&self.name(&instance.to_string()), json!({"data": data}))
    }

    pub(crate) fn peers_service(&self) -> Result<Service, Failure> {
        let spec = json!({
            "clusterIP": "None",
            "publishNotReadyAddresses": true,
            "selector": self.pod_labels(),
            "ports": [{"name": "sql", "port": PORT}, {"name": "metrics", "port": METRICS_PORT}],
        });
        self.object(&self.name("peers"), json!({"spec": spec}))
    }

    pub(crate) fn client_service(&self) -> Result<Service, Failure> {
        let primary = json!({"statefulset.kubernetes.io/pod-name": format!("{}-0", self.name)});
        let spec = json!({"selector": primary, "ports": [{"name": "sql", "port": PORT}]});
        self.object(&self.name, json!({"spec": spec}))
    }

    pub(crate) fn disruption_budget(&self) -> Result<PodDisruptionBudget, Failure> {
        let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": self.pod_labels()}});
        self.object(&self.name, json!({"spec": spec}))
    }

    pub(crate) fn service_monitor(&self) -> Result<ServiceMonitor, Failure> {
        let spec =
            json!({"selector": {"matchLabels": self.labels()}, "endpoints": [{"port": "metrics"}]});
        self.object(&self.name, json!({"spec": spec}))
    }

    pub(crate) fn stateful_set(&self) -> Result<StatefulSet, Failure> {
        let wanted = &self.database.spec;
        let container = json!({
            "name": "database",
            "image": wanted.image(),
            "env": [self.password_variable("POSTGRES_PASSWORD"), {"name": "PGDATA", "value": "/data/postgres"}],
            "ports": [{"name": "sql", "containerPort": PORT}],
            "readinessProbe": {"tcpSocket": {"port": "sql"}},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        });
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": wanted.storage}}});
        let spec = json!({
            "replicas": wanted.instances,
            "serviceName": self.name("peers"),
            "podManagementPolicy": "Parallel",
            // The operator decides when each pod is replaced.
            "updateStrategy": {"type": "OnDelete"},
            "selector": {"matchLabels": self.pod_labels()},
            "template": {
                "metadata": {"labels": self.pod_labels()},
                "spec": {"serviceAccountName": self.name("instances"), "containers": [container]},
            },
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        });
        self.object(&self.name, json!({"spec": spec}))
    }

    pub(crate) fn backup_job(&self, backup: &str) -> Result<Job, Failure> {
        let container = json!({
            "name": "backup",
            "image": self.database.spec.image(),
            // A real operator would send the dump somewhere that lasts.
            "command": ["pg_dumpall", "--host", self.name, "--username", "postgres", "--file", "/tmp/dump.sql"],
            "env": [self.password_variable("PGPASSWORD")],
        });
        let pod = json!({"restartPolicy": "Never", "serviceAccountName": self.name("instances"), "containers": [container]});
        self.object(
            &child_name(backup, "dump"),
            json!({"spec": {"backoffLimit": 2, "template": {"spec": pod}}}),
        )
    }
}
