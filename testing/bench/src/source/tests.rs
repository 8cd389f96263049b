use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response, StatusCode, header};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::client::Body;
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use memchr::memmem;

use super::*;
use crate::databases::Database;

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

impl Source {
    pub(crate) async fn client(&self) -> Client {
        let kubeconfig = Kubeconfig::read_from(self.kubeconfig()).unwrap();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default())
            .await
            .unwrap();
        config.proxy_url = None;
        config.try_into().unwrap()
    }
}

async fn start(pods: u64) -> (Source, Api<Pod>) {
    let source = Source::start(Shape::Reference, pods).await.unwrap();
    let api = Api::all(source.client().await);
    (source, api)
}

async fn get(source: &Source, target: &str, accept: &str) -> Response<Bytes> {
    let request = Request::get(target).header(header::ACCEPT, accept);
    let request = request.body(Body::empty()).unwrap();
    let reply = source.client().await.send(request).await.unwrap();
    let (parts, body) = reply.into_parts();
    Response::from_parts(parts, body.collect_bytes().await.unwrap())
}

#[tokio::test]
async fn pages_share_a_snapshot_and_a_watch_carries_on_from_it() {
    let (source, api) = start(25).await;
    let whole = api.list(&ListParams::default()).await.unwrap();
    let first = api.list(&ListParams::default().limit(1)).await.unwrap();
    source.update(3);
    source.delete_oldest();
    source.create();
    let token = first.metadata.continue_.unwrap();
    let rest = api
        .list(&ListParams::default().limit(500).continue_token(&token))
        .await
        .unwrap();
    assert_eq!(rest.metadata.continue_, None);
    assert_eq!([first.items, rest.items].concat(), whole.items);

    let events = api
        .watch(
            &WatchParams::default(),
            &rest.metadata.resource_version.unwrap(),
        )
        .await
        .unwrap();
    let events: Vec<_> = events.take(3).try_collect().await.unwrap();
    let [
        WatchEvent::Modified(updated),
        WatchEvent::Deleted(deleted),
        WatchEvent::Added(_),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(updated.metadata.uid, whole.items[3].metadata.uid);
    assert_ne!(updated.status, whole.items[3].status);
    assert_eq!(deleted.metadata.uid, whole.items[0].metadata.uid);
}

#[tokio::test]
async fn a_compaction_ends_a_streaming_list_with_410_and_changes_no_pod() {
    let (source, api) = start(2).await;
    let before = api.list(&ListParams::default()).await.unwrap();
    let events = api
        .watch(&WatchParams::streaming_lists(), "0")
        .await
        .unwrap();
    source.change(State::compact);
    let events: Vec<_> = events.try_collect().await.unwrap();
    let [
        WatchEvent::Added(_),
        WatchEvent::Added(_),
        WatchEvent::Bookmark(_),
        WatchEvent::Error(status),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(status.code, 410);
    assert_eq!(
        api.list(&ListParams::default()).await.unwrap().items,
        before.items
    );
}

#[tokio::test]
async fn protobuf_goes_only_to_a_client_that_puts_it_first_and_only_for_pods() {
    let pods = Source::start(Shape::Reference, 2).await.unwrap();
    let databases = Source::of_databases(2).await.unwrap();
    let protobuf_first = &*format!("{PROTOBUF}, {JSON}");
    let json_first = &*format!("{JSON}, {PROTOBUF}");
    for (source, accept, expected) in [
        (&pods, protobuf_first, PROTOBUF),
        (&pods, json_first, JSON),
        (&databases, protobuf_first, JSON),
    ] {
        let reply = get(source, &source.shared.served.path(), accept).await;
        assert_eq!(reply.status(), StatusCode::OK);
        assert_eq!(reply.headers()[header::CONTENT_TYPE], expected);
        assert_eq!(reply.body().starts_with(b"k8s\0"), expected == PROTOBUF);
    }
}

#[tokio::test]
async fn an_expired_list_or_watch_is_refused_in_protobuf() {
    let source = Source::start(Shape::Reference, 2).await.unwrap();
    let list = get(&source, "/api/v1/pods?continue=1-1", PROTOBUF).await;
    assert_eq!(list.status(), StatusCode::GONE);
    assert_eq!(list.headers()[header::CONTENT_TYPE], PROTOBUF);
    assert!(list.body().starts_with(b"k8s\0"));
    assert!(memmem::find(list.body(), b"Expired").is_some());

    let watch = get(
        &source,
        "/api/v1/pods?watch=true&resourceVersion=1",
        PROTOBUF,
    )
    .await;
    assert_eq!(
        watch.headers()[header::CONTENT_TYPE],
        format!("{PROTOBUF};stream=watch")
    );
    let (length, event) = watch.body().split_first_chunk().unwrap();
    assert_eq!(u32::from_be_bytes(*length) as usize, event.len());
    assert!(event.starts_with(b"\x0a\x05ERROR"));
    assert!(memmem::find(event, b"Expired").is_some());
}

#[tokio::test]
async fn encoding_ahead_changes_no_byte_even_after_an_update() {
    let on_demand = Source::start(Shape::Reference, 25).await.unwrap();
    let ahead = Source::encoded_ahead(Shape::Reference, 25).await.unwrap();
    on_demand.update(3);
    ahead.update(3);
    assert_eq!(
        get(&ahead, "/api/v1/pods", PROTOBUF).await.body(),
        get(&on_demand, "/api/v1/pods", PROTOBUF).await.body()
    );
}

#[tokio::test]
async fn custom_resources_are_listed_in_pages() {
    let source = Source::of_databases(25).await.unwrap();
    let api = Api::<Database>::all(source.client().await);
    let first = api.list(&ListParams::default().limit(20)).await.unwrap();
    let token = first.metadata.continue_.unwrap();
    let rest = api
        .list(&ListParams::default().continue_token(&token))
        .await
        .unwrap();
    assert_eq!((first.items.len(), rest.items.len()), (20, 5));
    assert_eq!(rest.metadata.continue_, None);
}
