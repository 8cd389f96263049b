//! Lists on servers that are slow, or not quite API servers.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, client::Body};
use serde_json::json;
use trimtab::{InformerFactory, Watch, informer::Informer};
use trimtab_testing::{Fault, StreamingLists};

use super::{is_full_list, millis, world_with};
use crate::world::*;

fn informer_over(client: Client) -> Informer<ConfigMap> {
    let factory = InformerFactory::new(client);
    tokio::spawn(factory.run());
    factory.informer(Watch::new()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn four_lists_are_in_flight_and_those_that_hang_stop_no_others() {
    for namespaces in [20, 200] {
        let world = world_with(0);
        world.fail(4, Fault::Hang, is_full_list);
        world.fail(usize::MAX, Fault::Delay(millis(100)), is_full_list);
        let names = (0..namespaces).map(|number| format!("n{number}"));
        let _maps = world.follow(Watch::<ConfigMap>::new().namespaces(names));
        wait(16).await;
        let lists = world.requests(is_full_list);
        assert_eq!(lists.len(), namespaces);
        assert!(
            lists
                .windows(5)
                .all(|five| five[0].elapsed < five[4].elapsed)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_marks_the_end_of_a_streaming_list_is_listed_in_pages() {
    // The kind is quiet, grows slowly, or changes fast.
    for (period, is_new) in [
        (seconds(1000), true),
        (millis(500), true),
        (millis(20), false),
    ] {
        let world = world_with(0);
        world.put_map("m0", json!({}));
        let upstream = world.link.client();
        let as_plain_watch = move |mut request: http::Request<Body>| {
            let uri = request.uri().to_string();
            if uri.contains("sendInitialEvents") {
                *request.uri_mut() = "/api/v1/configmaps?watch=true".parse().unwrap();
            }
            let upstream = upstream.clone();
            async move { upstream.send(request).await }
        };
        let maps = informer_over(Client::new(tower::service_fn(as_plain_watch), "default"));
        let changes = async {
            for number in 1.. {
                tokio::time::sleep(period).await;
                let name = format!("m{}", if is_new { number } else { 0 });
                world.put_map(&name, json!({"data": {"n": number.to_string()}}));
            }
        };
        let synced = async {
            tokio::select! { biased; () = maps.synced() => {} () = changes => {} }
        };
        tokio::time::timeout(seconds(12), synced).await.unwrap();
        assert!(!maps.store().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_first_namespaces_wait_for_an_end_that_is_never_marked() {
    for namespaces in [20, 200] {
        let world = world_with(0);
        let upstream = world.link.client();
        let as_plain_watch = move |mut request: http::Request<Body>| {
            if request.uri().to_string().contains("sendInitialEvents") {
                let plain = format!("{}?watch=true", request.uri().path());
                *request.uri_mut() = plain.parse().unwrap();
            }
            let upstream = upstream.clone();
            async move { upstream.send(request).await }
        };
        let factory = InformerFactory::new(Client::new(tower::service_fn(as_plain_watch), "a"));
        tokio::spawn(factory.run());
        let names = (0..namespaces).map(|number| format!("n{number}"));
        let maps = factory.informer(Watch::<ConfigMap>::new().namespaces(names));
        let synced = tokio::time::timeout(seconds(22), maps.as_ref().unwrap().synced());
        synced.await.unwrap();
        let streams = world.requests(|request| request.path.ends_with("?watch=true"));
        assert!((4..=8).contains(&streams.len()), "{}", streams.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_continue_token_that_always_expires_leads_to_one_unpaged_list() {
    let world = World::new(Mode::Default, StreamingLists::Refused);
    for number in 0..501 {
        world.put(&format!("w{number}"), 0);
    }
    world.fail(usize::MAX, Fault::Status(410), |it| {
        it.path.contains("continue=")
    });
    let widgets = world.widgets().await;
    assert_eq!(widgets.names().len(), 501);
    let lists = world.requests(|request| request.verb == "list");
    let are_paged: Vec<_> = lists.iter().map(|it| it.path.contains("limit")).collect();
    assert_eq!(are_paged, [true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_list_without_a_resource_version_says_so() {
    for list in [json!({"items": []}), json!({"metadata": {}, "items": []})] {
        let serve = move |request: http::Request<Body>| {
            let is_watch = request.uri().to_string().contains("watch=true");
            let response = http::Response::builder().status(if is_watch { 405 } else { 200 });
            let response = response.body(Body::from(list.to_string().into_bytes()));
            async { Ok::<_, Infallible>(response.unwrap()) }
        };
        let maps = informer_over(Client::new(tower::service_fn(serve), "default"));
        wait(1).await;
        let error = maps.health().unwrap_err();
        assert_mentions(error, &["configmaps", "no `metadata.resourceVersion`"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_429_that_keeps_coming_is_a_warning_after_all() {
    let world = world_with(0);
    world.fail(usize::MAX, Fault::Status(429), |_| true);
    let _maps = world.follow(Watch::<ConfigMap>::new());
    wait(10).await;
    assert_mentions(logs(), &["WARN", "cannot list configmaps", "429"]);
}
