//! Puts reference pods into a real API server the way a cluster does: one manager creates each and
//! another gives it a status. So the server writes the `managedFields` itself.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header};
use kube::Client;
use serde_json::{Value, json};
use trimtab_testing::ControlPlane;

use super::generator::{Pods, Shape};
use super::placement::{NAMESPACES, REPLICAS, namespace};
use super::reference::{CREATOR, KUBELET};

/// Enough to keep the server busy while etcd commits.
const IN_FLIGHT: usize = 16;

/// What the server and its admission plugins fill in. Sending these would be refused, or make them
/// ours.
const SERVER_FIELDS: [(&str, &[&str]); 2] = [
    (
        "metadata",
        &[
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "managedFields",
        ],
    ),
    ("spec", &["tolerations", "priority", "preemptionPolicy"]),
];

pub(crate) async fn loaded_control_plane(pods: u64) -> Result<ControlPlane> {
    let plane = ControlPlane::start().await?;
    eprintln!("loading {pods} pods into kube-apiserver");
    let client = plane.client();
    for index in 0..NAMESPACES {
        let body = json!({ "metadata": { "name": namespace(index * REPLICAS) } });
        send(&client, Method::POST, "/api/v1/namespaces", &body).await?;
    }
    let mut generator = Pods::new(Shape::Reference);
    let loads =
        stream::iter(0..pods).map(|number| load(&client, number, generate(&mut generator, number)));
    loads
        .buffer_unordered(IN_FLIGHT)
        .try_collect::<()>()
        .await?;
    Ok(plane)
}

fn generate(generator: &mut Pods, number: u64) -> Value {
    let mut text = String::new();
    generator.write(&mut text, number, 1, true);
    serde_json::from_str(&text).expect("the generator writes JSON")
}

async fn load(client: &Client, number: u64, mut pod: Value) -> Result<()> {
    for (part, fields) in SERVER_FIELDS {
        pod[part]
            .as_object_mut()
            .context("a pod lacks a part")?
            .retain(|field, _| !fields.contains(&field.as_str()));
    }
    let status = json!({ "status": pod["status"].take() });
    let pods = format!("/api/v1/namespaces/{}/pods", namespace(number));
    let name = pod["metadata"]["name"]
        .as_str()
        .context("a pod lacks a name")?;
    send(
        client,
        Method::POST,
        &format!("{pods}?fieldManager={CREATOR}"),
        &pod,
    )
    .await?;
    send(
        client,
        Method::PATCH,
        &format!("{pods}/{name}/status?fieldManager={KUBELET}"),
        &status,
    )
    .await
}

async fn send(client: &Client, method: Method, target: &str, body: &Value) -> Result<()> {
    let content_type = if method == Method::PATCH {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let request = Request::builder()
        .method(&method)
        .uri(target)
        .header(header::CONTENT_TYPE, content_type);
    // Nobody reads the reply, so it is asked for in the form that costs the server least.
    let request = request.header(header::ACCEPT, "application/vnd.kubernetes.protobuf");
    let reply = client
        .send(request.body(serde_json::to_vec(body)?.into())?)
        .await?;
    let status = reply.status();
    let body = reply.into_body().collect_bytes().await?;
    anyhow::ensure!(
        status.is_success(),
        "{method} {target}: {status}: {}",
        String::from_utf8_lossy(&body)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without_server_ids(mut pod: Value) -> Value {
        for field in [
            "uid",
            "resourceVersion",
            "creationTimestamp",
            "managedFields/0/time",
            "managedFields/1/time",
        ] {
            pod.pointer_mut(&format!("/metadata/{field}"))
                .unwrap()
                .take();
        }
        pod
    }

    #[tokio::test]
    #[ignore = "needs a real control plane"]
    async fn a_generated_pod_is_what_a_real_server_returns() {
        let plane = loaded_control_plane(100).await.unwrap();
        let mut generator = Pods::new(Shape::Reference);
        for number in 0..100 {
            let target = format!(
                "/api/v1/namespaces/{}",
                generator.key(number).replace('/', "/pods/")
            );
            let stored = plane
                .client()
                .request(Request::get(target).body(Vec::new()).unwrap())
                .await
                .unwrap();
            let generated = generate(&mut generator, number);
            assert_eq!(
                without_server_ids(stored).to_string(),
                without_server_ids(generated).to_string()
            );
        }
    }
}
