//! Protobuf in requests and in replies.

use serde_json::{Value, json};
use trimtab_protobuf::{Body, Event, Kind, MEDIA_TYPE, WATCH_MEDIA_TYPE};

use crate::rest::*;

cases! {
    object_is_written_and_read_in_protobuf,
    errors_come_in_protobuf,
    watch_comes_in_frames,
    custom_resource_has_protobuf_only_for_its_metadata,
}

const EITHER: &str = "application/vnd.kubernetes.protobuf,application/json";

fn encode(object: &Value) -> Vec<u8> {
    let text = |field: &str| object[field].as_str().unwrap();
    let kind = Kind::find(text("apiVersion"), text("kind")).unwrap();
    kind.body(&kind.encode(object).unwrap())
}

fn decode(body: Body<'_>) -> Value {
    let kind = Kind::find(body.types.api_version, body.types.kind).unwrap();
    let mut json = Vec::new();
    kind.to_json(body.message, &mut json).unwrap();
    serde_json::from_slice(&json).unwrap()
}

/// Sends `body` as protobuf, and expects a reply in protobuf with this `code`.
async fn exchange(api: &Rest, method: &str, tail: &str, body: Vec<u8>, code: u16) -> Value {
    let reply = api.open(method, tail, MEDIA_TYPE, body).await.unwrap();
    assert_eq!(reply.headers()["content-type"], MEDIA_TYPE);
    let status = reply.status();
    let bytes = reply.into_body().collect_bytes().await.unwrap();
    let object = decode(Body::open(&bytes).unwrap());
    assert_eq!(status, code, "{object}");
    object
}

async fn object_is_written_and_read_in_protobuf(c: &Scope) {
    for of in [Scope::config_maps, Scope::pods, Scope::deployments] {
        let (json, api) = (of(c), of(c).accepting(EITHER));
        let made = exchange(&api, "POST", "", encode(&api.object("a", json!({}))), 201).await;
        assert_eq!(made, json.get("/a").await.is(200));
        // The zero values that protobuf sends set nothing.
        assert_eq!(made["spec"], json.add("b", json!({})).await["spec"]);

        let changed = encode(&with(&made, labelled("new")));
        let changed = exchange(&api, "PUT", "/a", changed, 200).await;
        assert_eq!(changed["metadata"]["labels"], json!({"k": "new"}));
        assert_eq!(exchange(&api, "GET", "/a", vec![], 200).await, changed);

        let preconditions = json!({"uid": "another"});
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions});
        exchange(&api, "DELETE", "/a", encode(&options), 409).await;
    }
}

async fn errors_come_in_protobuf(c: &Scope) {
    let api = c.config_maps().accepting(EITHER);
    let absent = exchange(&api, "GET", "/a", vec![], 404).await;
    assert_eq!(absent, c.config_maps().get("/a").await.is(404));
    let mut cut = encode(&api.object("a", json!({})));
    cut.truncate(cut.len() / 2);
    exchange(&api, "POST", "", cut, 400).await;
}

async fn watch_comes_in_frames(c: &Scope) {
    let first = c.config_maps().add("a", json!({})).await;
    let second = c.config_maps().add("b", labelled("b")).await;
    let api = c.config_maps().accepting(EITHER);
    let since = version(&first);
    let query = format!("?watch=true&timeoutSeconds=2&resourceVersion={since}");
    let reply = api.open("GET", &query, JSON, vec![]).await.unwrap();
    assert_eq!(reply.headers()["content-type"], WATCH_MEDIA_TYPE);
    let bytes = reply.into_body().collect_bytes().await.unwrap();
    let (length, frame) = bytes.split_first_chunk().unwrap();
    assert_eq!(u32::from_be_bytes(*length) as usize, frame.len());
    let event = Event::read(frame).unwrap();
    assert_eq!((event.event_type, decode(event.object)), ("ADDED", second));
}

async fn custom_resource_has_protobuf_only_for_its_metadata(c: &Scope) {
    let made = c.widgets().add("a", labelled("a")).await;
    assert_eq!(c.widgets().accepting(EITHER).get("/a").await.is(200), made);
    let accept = format!("{MEDIA_TYPE};as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
    let partial = exchange(&c.widgets().accepting(&accept), "GET", "/a", vec![], 200).await;
    assert_eq!(partial["kind"], "PartialObjectMetadata");
    assert_eq!(partial["metadata"], made["metadata"]);
}
