//! Measures what the fake API server costs a test: its start, and the requests of a pod's life.

#![expect(clippy::disallowed_methods, reason = "a benchmark measures real time")]

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;
use trimtab_testing::FakeCluster;

const ROUNDS: u32 = 500;

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), kube::Error> {
    let first = start().await?;
    let mut later = Vec::new();
    for _ in 0..ROUNDS {
        later.push(start().await?);
    }
    later.sort();
    println!("start, client and one list: first {first:.2?}, then a median of {:.2?}", later[later.len() / 2]);
    println!("one request on a pod, client included: {:.2?}", pod_request().await?);
    Ok(())
}

async fn start() -> Result<Duration, kube::Error> {
    let began = Instant::now();
    let cluster = FakeCluster::new();
    Api::<Pod>::all(cluster.client()).list(&Default::default()).await?;
    Ok(began.elapsed())
}

/// The mean over an apply, a get, a status patch and a delete.
async fn pod_request() -> Result<Duration, kube::Error> {
    let pods = Api::<Pod>::default_namespaced(FakeCluster::new().client());
    let container = json!({"name": "main", "image": "app:1", "resources": {"limits": {"nvidia.com/gpu": "2"}}});
    let pod = Patch::Apply(json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [container]},
    }));
    let running = Patch::Merge(json!({"status": {"phase": "Running"}}));
    let began = Instant::now();
    for _ in 0..ROUNDS {
        pods.patch("a", &PatchParams::apply("bench"), &pod).await?;
        pods.get("a").await?;
        pods.patch_status("a", &PatchParams::default(), &running).await?;
        pods.delete("a", &Default::default()).await?;
    }
    Ok(began.elapsed() / (4 * ROUNDS))
}
