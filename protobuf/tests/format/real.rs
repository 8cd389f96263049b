//! What a real server sends, in both formats.
//!
//! Validation would refuse an object with every field filled, so the samples go straight into the
//! server's etcd.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, header};
use kube::{
    Client, Config, Resource,
    core::{ApiResource, DynamicObject},
    discovery::{Discovery, Scope},
};
use serde_json::{Value, json};
use trimtab_protobuf::{Body, Kind, MEDIA_TYPE};
use trimtab_testing::ControlPlane;

use crate::oracle::{generated_samples, parse};

async fn send(client: &Client, request: http::request::Builder, body: Vec<u8>) -> Vec<u8> {
    let request = request.body(body.into()).unwrap();
    let uri = request.uri().clone();
    let response = client.send(request).await;
    let response = response.unwrap_or_else(|error| panic!("{uri}: {error}"));
    let status = response.status();
    let body = response.into_body().collect_bytes().await.unwrap();
    let text = String::from_utf8_lossy(&body);
    assert!(status.is_success(), "{uri}: {status} {text}");
    body.into()
}

async fn get(client: &Client, path: &str, accept: &str) -> Vec<u8> {
    let request = Request::get(path).header(header::ACCEPT, accept);
    send(client, request, Vec::new()).await
}

/// Its address is in its log, which lies beside the kubeconfig.
fn etcd_of(plane: &ControlPlane) -> Client {
    let log = fs::read_to_string(plane.kubeconfig().with_file_name("etcd.log")).unwrap();
    let mut lines = log.lines();
    let line = lines.find(|line| line.contains("serving") && line.contains("insecure"));
    let (_, rest) = line.unwrap().split_once("127.0.0.1:").unwrap();
    let port: String = rest.chars().take_while(char::is_ascii_digit).collect();
    let url = format!("http://127.0.0.1:{port}").parse().unwrap();
    Client::try_from(Config::new(url)).unwrap()
}

fn etcd_key(resource: &ApiResource, namespace: Option<&str>, name: &str) -> String {
    let folder = match &*resource.plural {
        "endpoints" => "services/endpoints",
        "ingresses" => "ingress",
        "nodes" => "minions",
        "replicationcontrollers" => "controllers",
        "services" => "services/specs",
        plural => plural,
    };
    let parts = [Some("/registry"), Some(folder), namespace, Some(name)];
    parts.into_iter().flatten().collect::<Vec<_>>().join("/")
}

/// Gets one object, and its metadata alone, in both formats.
async fn compare(server: &Client, kind: &Kind, path: &str) {
    let metadata = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    for (kind, form) in [(kind, ""), (Kind::partial_object_metadata(), metadata)] {
        let get_json = async || parse(&get(server, path, &format!("application/json{form}")).await);
        loop {
            let expected = get_json().await;
            let body = get(server, path, &format!("{MEDIA_TYPE}{form}")).await;
            let body = Body::open(&body).unwrap();
            assert!(body.types.is(kind), "{path}");
            let mut json = Vec::new();
            let findings = kind.to_json(body.message, &mut json).unwrap();
            assert!(!findings.has_unknown_fields, "{path}");
            // The server writes to some kinds, and defaults some fields to the time of the read.
            if expected == get_json().await {
                assert_same(&parse(&json), &expected, &format!("{path}: "));
                break;
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs a real control plane and Go"]
async fn every_kind_that_the_server_stores_is_the_same_in_both_formats() {
    let samples = generated_samples();
    let plane = ControlPlane::start().await.unwrap();
    let server = plane.client();
    let etcd = etcd_of(&plane);
    let discovery = Discovery::new(server.clone()).run().await.unwrap();
    let mut kinds = 0;
    let resources = discovery.groups().flat_map(|group| {
        let versions = group.versions();
        versions.flat_map(|version| group.versioned_resources(version))
    });
    for (resource, capabilities) in resources {
        if !capabilities.supports_operation("watch") {
            continue;
        }
        let Some(kind) = Kind::find(&resource.api_version, &resource.kind) else {
            let has_its_own_server = ["CustomResourceDefinition", "APIService"];
            assert!(
                has_its_own_server.contains(&&*resource.kind),
                "{resource:?}"
            );
            continue;
        };
        kinds += 1;
        // The server configures itself from these, and a sample would stop it.
        if resource.group == "flowcontrol.apiserver.k8s.io" {
            for name in ["exempt", "catch-all", "global-default"] {
                let path = format!("{}/{name}", DynamicObject::url_path(&resource, None));
                compare(&server, kind, &path).await;
            }
            continue;
        }
        let namespace = (capabilities.scope == Scope::Namespaced).then_some("default");
        let samples = samples.iter().filter(|it| std::ptr::eq(it.kind, kind));
        for (number, sample) in samples.enumerate() {
            let name = format!("sample-{number}");
            let mut object = sample.json.clone();
            object["metadata"]["name"] = json!(name);
            object["metadata"]["namespace"] = json!(namespace);
            let key = BASE64_STANDARD.encode(etcd_key(&resource, namespace, &name));
            let value = BASE64_STANDARD.encode(kind.body(&kind.encode(&object).unwrap()));
            let put = json!({"key": key, "value": value}).to_string();
            send(&etcd, Request::post("/v3/kv/put"), put.into()).await;

            let path = format!("{}/{name}", DynamicObject::url_path(&resource, namespace));
            compare(&server, kind, &path).await;
            let delete = json!({"key": key}).to_string();
            send(&etcd, Request::post("/v3/kv/deleterange"), delete.into()).await;
        }
    }
    assert!(kinds > 50, "{kinds}");
}

/// A missing member counts as `null`, as it does for a `k8s_openapi` type.
fn assert_same(ours: &Value, theirs: &Value, path: &str) {
    match (ours, theirs) {
        (Value::Object(left), Value::Object(right)) => {
            for key in left
                .keys()
                .chain(right.keys().filter(|key| !left.contains_key(*key)))
            {
                // JSON alone gives the type of an embedded claim. Its Rust type has that built in.
                let is_type = key == "apiVersion" || key == "kind";
                if is_type && path.ends_with(".volumeClaimTemplates") {
                    continue;
                }
                assert_same(&ours[key], &theirs[key], &format!("{path}.{key}"));
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (ours, theirs) in left.iter().zip(right) {
                assert_same(ours, theirs, path);
            }
        }
        _ => assert_eq!(ours, theirs, "{path}"),
    }
}
