//! A real control plane, and the programs that a user runs against it.

use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use databases::Database;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, Patch},
    config::Kubeconfig,
    core::NamespaceResourceScope,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use trimtab::Object;
use trimtab_testing::ControlPlane;

use crate::{ORDERS, is_ready, is_up};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_databases");

/// With no ambient cluster in reach.
pub(crate) fn command(program: impl AsRef<Path>, kubeconfig: &Path, arguments: &str) -> Command {
    let mut command = Command::new(program.as_ref());
    command
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .env("HOME", kubeconfig.parent().unwrap());
    command.args(arguments.split(' ')).stdin(Stdio::null());
    command
}

/// The standard output, or else the standard error.
pub(crate) fn output(mut command: Command) -> Result<String, String> {
    let output = command.output().unwrap();
    if output.status.success() {
        Ok(String::from_utf8(output.stdout).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

/// With a port that is free.
pub(crate) fn webhook_url_flag() -> String {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    format!("--webhook-url https://{address}")
}

/// Dropping it is a `kill -9`.
pub(crate) struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub(crate) struct Lab {
    pub(crate) plane: ControlPlane,
    folder: TempDir,
}

impl Lab {
    pub(crate) fn new(plane: ControlPlane) -> Self {
        Self {
            plane,
            folder: TempDir::new().unwrap(),
        }
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn kubectl(&self, arguments: &str) -> Result<String, String> {
        output(command(
            ControlPlane::program("kubectl").unwrap(),
            self.plane.kubeconfig(),
            arguments,
        ))
    }

    pub(crate) fn apply(&self, yaml: &str) -> Result<String, String> {
        fs::write(self.file("input"), yaml).unwrap();
        self.kubectl(&format!(
            "apply --server-side --force-conflicts -f {}",
            self.file("input").display()
        ))
    }

    /// As the ServiceAccount in `namespace`.
    pub(crate) fn run(&self, namespace: &str, arguments: &str) -> Running {
        let mut config = Kubeconfig::read_from(self.plane.kubeconfig()).unwrap();
        let user = config.auth_infos[0].auth_info.as_mut().unwrap();
        user.impersonate = Some(format!("system:serviceaccount:{namespace}:databases"));
        config.contexts[0].context.as_mut().unwrap().namespace = Some(namespace.into());
        fs::write(self.file("kubeconfig"), json!(config).to_string()).unwrap();
        let log = fs::File::options()
            .create(true)
            .append(true)
            .open(self.file("log"))
            .unwrap();
        Running(
            command(PROGRAM, &self.file("kubeconfig"), arguments)
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    pub(crate) fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
        &self,
    ) -> Api<K> {
        Api::default_namespaced(self.plane.client())
    }

    pub(crate) async fn all<K>(&self) -> Vec<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + DeserializeOwned
            + std::fmt::Debug,
    {
        self.api().list(&ListParams::default()).await.unwrap().items
    }

    pub(crate) async fn edit(&self, spec: Value) {
        let patch = Patch::Merge(json!({"spec": spec}));
        self.api::<Database>()
            .patch("orders", &Default::default(), &patch)
            .await
            .unwrap();
    }

    /// Plays the kubelet until `holds`, and returns the most instances that it had to start at once.
    pub(crate) async fn until(&self, what: &str, holds: impl AsyncFn() -> bool) -> usize {
        let mut most_down = 0;
        for _ in 0..1200 {
            if holds().await {
                return most_down;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            let mut down = 0;
            for pod in self.all::<Pod>().await {
                let mut status = json!({"phase": "Succeeded"});
                if !pod.labels().contains_key("job-name") {
                    status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
                    down += usize::from(!is_up(&pod));
                }
                if !is_up(&pod) && !pod.is_terminating() {
                    let patch = Patch::Merge(json!({"status": status}));
                    // It may have been deleted since.
                    let _ = self
                        .api::<Pod>()
                        .patch_status(&pod.name_any(), &Default::default(), &patch)
                        .await;
                }
            }
            most_down = most_down.max(down);
        }
        panic!(
            "gave up waiting until {what}\n{}",
            fs::read_to_string(self.file("log")).unwrap()
        );
    }

    pub(crate) async fn until_admitting(&self) {
        fs::write(self.file("probe"), ORDERS.replace("orders", "probe")).unwrap();
        let dry_run = format!(
            "create --dry-run=server -f {}",
            self.file("probe").display()
        );
        self.until("the webhooks answer", async || {
            self.kubectl(&dry_run).is_ok()
        })
        .await;
    }

    pub(crate) async fn until_ready(&self) -> usize {
        self.until("it is ready", async || {
            self.all::<Database>().await.iter().all(is_ready)
        })
        .await
    }
}
