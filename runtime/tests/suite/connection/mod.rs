//! How a manager finds its cluster, stays connected to it, and reports what goes wrong.

mod child;
#[cfg(unix)]
mod credentials;
mod errors;
mod gateway;
mod kubeconfig;
mod probes;
mod proxy;
mod relay;
mod silence;
mod spellings;
mod user_agent;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use trimtab::Endpoints;

use crate::probe::map;

async fn create(client: &Client, name: &str) -> kube::Result<ConfigMap> {
    let maps = Api::default_namespaced(client.clone());
    maps.create(&Default::default(), &map(name)).await
}

/// The status and the body of `/healthz`.
async fn healthz(endpoints: &Endpoints) -> (u16, String) {
    let request = http::Request::get("/healthz").body(()).unwrap();
    let Ok(response) = tower::ServiceExt::oneshot(endpoints.clone(), request).await;
    (response.status().as_u16(), response.into_body())
}
