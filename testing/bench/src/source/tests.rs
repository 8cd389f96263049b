use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::config::Kubeconfig;
use kube::{Api, Config};

use super::*;

async fn start(pods: u64) -> (Source, Api<Pod>) {
    let source = Source::start(Shape::Reference, pods).await.unwrap();
    let kubeconfig = Kubeconfig::read_from(source.kubeconfig()).unwrap();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default())
        .await
        .unwrap();
    config.proxy_url = None;
    (source, Api::all(config.try_into().unwrap()))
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
