//! Trimtab's mutating webhook. The Go peer's `webhook.go` does the same.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use trimtab::Manager;
use trimtab::webhook::{Admission, Denial, Mutate, Webhooks};

pub(crate) const SIDECAR: &str = "injected-proxy";

struct Inject;

impl Mutate<Pod> for Inject {
    async fn mutate(&self, pod: &mut Pod, _: Option<&Pod>, _: &Admission) -> Result<(), Denial> {
        pod.labels_mut()
            .insert("bench.example.com/injected".into(), "true".into());
        let containers = &mut pod.spec.get_or_insert_default().containers;
        if containers.iter().all(|container| container.name != SIDECAR) {
            containers.push(Container {
                name: SIDECAR.into(),
                image: Some("proxy:1".into()),
                ..Default::default()
            });
        }
        Ok(())
    }
}

pub(crate) async fn serve() -> Result<()> {
    let kubeconfig = PathBuf::from(env::var("KUBECONFIG")?);
    let port = fs::read_to_string(kubeconfig.with_file_name("port"))?;
    let webhooks = Webhooks::new("bench")
        .mutate(Inject)
        .certificate_files(kubeconfig.with_file_name(""))
        .listen(&format!("127.0.0.1:{port}"));
    Ok(Manager::without_cluster().webhooks(webhooks).run().await?)
}
