//! Lists and watches that go wrong.

use k8s_openapi::{
    api::core::v1::{ConfigMap, Pod},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde_json::json;
use trimtab::Watch;
use trimtab_testing::{Fault, Request, StreamingLists};

use crate::{probe::NONE, world::*};

in_each_mode![
    a_silent_watch_is_noticed_and_resumed,
    a_list_that_hangs_or_stalls_is_noticed_and_repeated,
    a_dropped_or_cut_watch_resumes_without_a_list,
    each_form_of_410_causes_one_list,
    a_410_between_pages_starts_the_list_again,
    the_cache_follows_a_server_that_went_back_in_time,
    a_refused_streaming_list_falls_back_to_pages_and_is_not_tried_on_each_relist,
    a_streaming_list_that_never_ends_falls_back_to_pages,
    no_list_asks_for_version_zero,
    a_list_that_ends_early_applies_nothing_and_deletes_nothing,
    one_undecodable_object_in_a_hundred_stops_no_other,
    an_oversized_object_is_a_clear_error_until_it_is_fixed,
    a_refusal_names_kind_verb_and_cause_until_it_is_fixed,
    a_crd_that_is_deleted_and_installed_again_is_followed,
    the_delay_grows_and_resets_after_a_healthy_period,
    watches_that_close_at_once_are_backed_off,
    retry_after_is_honoured,
    one_failing_watch_of_seven_leaves_the_others_alone,
    a_relist_of_an_unchanged_cache_has_no_events_and_keeps_its_objects,
];

fn is_list(request: &Request) -> bool {
    request.path.contains("sendInitialEvents") || request.path.contains("limit=500")
}

fn gaps(requests: &[Request]) -> Vec<f64> {
    requests
        .windows(2)
        .map(|pair| (pair[1].elapsed - pair[0].elapsed).as_secs_f64())
        .collect()
}

async fn a_silent_watch_is_noticed_and_resumed(world: World) {
    let mut widgets = world.widgets().await;
    world.link.silence_watches();
    world.put("a", 1);
    wait(60).await;
    assert!(metric(&widgets.registry, "trimtab_informer_last_heard_seconds", "") >= 60.0);
    wait(31).await;
    assert_eq!(widgets.events().await, ["added a=1"]);
    assert_eq!(
        metric(
            &widgets.registry,
            "trimtab_informer_watch_restarts_total",
            "silent"
        ),
        1.0
    );
    assert_eq!(
        metric(&widgets.registry, "trimtab_informer_lists_total", ""),
        1.0
    );
}

async fn a_list_that_hangs_or_stalls_is_noticed_and_repeated(world: World) {
    for fault in [Fault::Hang, Fault::StallBody(100)] {
        for world in world.with_streams_and_with_pages() {
            world.put("a", 1);
            world.fail(2, fault, is_list);
            let widgets = world.follow(Watch::<Widget>::new());
            // A stalled streaming list gives way to pages after 10 s, and those stall too.
            let problem = || widgets.informer.health().unwrap_err().to_string();
            until("the silence is reported", async || {
                problem().contains("silent")
            })
            .await;
            assert_mentions(problem(), &["cannot list widgets.example.com"]);
            wait(101).await;
            assert_eq!(widgets.names(), ["a"]);
        }
    }
}

async fn a_dropped_or_cut_watch_resumes_without_a_list(world: World) {
    let mut widgets = world.widgets().await;
    world.put("a", 1);
    world.link.drop_watches();
    assert_eq!(widgets.events().await, ["added a=1"]);
    world.put("a", 2);
    world.link.cut_watches();
    assert_eq!(widgets.events().await, ["updated a=1>2"]);
    assert_eq!(world.requests(is_list).len(), 1);
}

async fn each_form_of_410_causes_one_list(world: World) {
    let mut widgets = world.widgets().await;
    for (round, fault) in (1..).zip([Fault::Status(410), Fault::WatchError(410)]) {
        world.fail(1, fault, |request| request.verb == "watch");
        world.link.drop_watches();
        wait(60).await;
        assert_eq!(widgets.lists("expired"), f64::from(round));
    }
    world.link.expire_watches();
    world.put("a", 1);
    assert_eq!(widgets.events().await, ["added a=1"]);
    assert_eq!(world.requests(is_list).len(), 4);
}

async fn a_410_between_pages_starts_the_list_again(world: World) {
    let world = World::new(world.mode, StreamingLists::Refused);
    (0..501).for_each(|n| drop(world.put(&format!("w{n}"), n)));
    world.fail(1, Fault::Status(410), |request| {
        request.path.contains("continue=")
    });
    let widgets = world.widgets().await;
    assert_eq!(
        (
            widgets.names().len(),
            widgets.lists("initial"),
            widgets.lists("expired")
        ),
        (501, 1.0, 1.0)
    );
}

async fn the_cache_follows_a_server_that_went_back_in_time(world: World) {
    world.put("a", 1);
    let backup = world.cluster.snapshot();
    let mut widgets = world.widgets().await;
    let lost = world.put("a", 2);
    world.put("b", 1);
    widgets.events().await;

    world.cluster.restore(&backup);
    assert_eq!(
        world.put("a", 3).metadata.resource_version,
        lost.metadata.resource_version
    );
    assert_eq!(
        widgets.events().await,
        ["missed the deletion of b=1", "updated a=2>3"]
    );
    assert_eq!(widgets.lists("rewound"), 1.0);
}

async fn a_refused_streaming_list_falls_back_to_pages_and_is_not_tried_on_each_relist(
    world: World,
) {
    for lists in [StreamingLists::Refused, StreamingLists::RefusedInStream] {
        let world = World::new(world.mode, lists);
        let mut widgets = world.widgets().await;
        world.while_disconnected(|| drop(world.put("a", 1))).await;
        assert_eq!(widgets.events().await, ["added a=1"]);
        assert_eq!(
            world
                .requests(|request| request.path.contains("sendInitialEvents"))
                .len(),
            1
        );
        assert_eq!(widgets.lists("error"), 0.0);
    }
}

async fn a_streaming_list_that_never_ends_falls_back_to_pages(world: World) {
    world.put("a", 1);
    world.fail(usize::MAX, Fault::EndBody(0), |request| {
        request.path.contains("sendInitialEvents")
    });
    assert_eq!(world.widgets().await.names(), ["a"]);
}

async fn no_list_asks_for_version_zero(world: World) {
    for world in world.with_streams_and_with_pages() {
        let _widgets = world.widgets().await;
        world.while_disconnected(|| drop(world.put("a", 1))).await;
        let lists = world.requests(|request| request.verb == "list" || is_list(request));
        assert!(
            lists.len() >= 3
                && lists
                    .iter()
                    .all(|list| !list.path.contains("resourceVersion=")),
            "{lists:?}"
        );
    }
}

async fn a_list_that_ends_early_applies_nothing_and_deletes_nothing(world: World) {
    for world in world.with_streams_and_with_pages() {
        ["a", "b", "c"]
            .into_iter()
            .for_each(|name| drop(world.put(name, 1)));
        let mut widgets = world.widgets().await;
        for fault in [0, 300, 700, 1000]
            .into_iter()
            .flat_map(|bytes| [Fault::EndBody(bytes), Fault::CutBody(bytes)])
        {
            world.fail(1, fault, is_list);
        }
        world.fail(usize::MAX, Fault::Unreachable, is_list);
        world.while_disconnected(|| drop(world.put("a", 2))).await;
        wait(200).await;
        assert_eq!(
            world
                .requests(|request| matches!(request.fault, Some(Fault::CutBody(1000))))
                .len(),
            1
        );
        assert_eq!(widgets.events().await, NONE);

        world.link.clear_faults();
        wait(60).await;
        assert_eq!(widgets.events().await, ["updated a=1>2"]);
    }
}

async fn one_undecodable_object_in_a_hundred_stops_no_other(world: World) {
    for world in world.with_streams_and_with_pages() {
        (0..99).for_each(|n| drop(world.put(&format!("w{n}"), n)));
        world.corrupt("bad");
        let mut widgets = world.widgets().await;
        assert_eq!(widgets.names().len(), 99);
        let (key, reason) = widgets.informer.store().undecodable().remove(0);
        assert_mentions(
            format!("{key} {reason}"),
            &["default/bad", "at spec.size", "expected i64"],
        );

        world.corrupt("w1");
        world
            .while_disconnected(|| drop(world.put("w2", 200)))
            .await;
        assert_eq!(widgets.events().await, ["updated w2=2>200"]);
        assert_eq!(
            metric(
                &widgets.registry,
                "trimtab_informer_undecodable_objects",
                ""
            ),
            2.0
        );

        world.put("w1", 100);
        world.delete("bad");
        assert_eq!(widgets.events().await, ["updated w1=1>100"]);
        assert!(widgets.informer.store().undecodable().is_empty());
        assert!(logs().contains("default/bad") && !logs().contains("hunter2"));
    }
}

async fn an_oversized_object_is_a_clear_error_until_it_is_fixed(world: World) {
    for world in world.with_streams_and_with_pages() {
        let maps = world.follow(Watch::<ConfigMap>::new().size_limit(10_000));
        maps.informer.synced().await;
        world.put_map("big", json!({"data": {"text": "x".repeat(20_000)}}));
        wait(1).await;
        assert_mentions(
            maps.informer.health().unwrap_err(),
            &["configmaps", "10000 bytes", "size_limit"],
        );
        world.put_map("big", json!({"data": {"text": "x"}}));
        wait(60).await;
        assert!(maps.informer.health().is_ok());
        assert_eq!(maps.names(), ["big"]);
    }
}

async fn a_refusal_names_kind_verb_and_cause_until_it_is_fixed(world: World) {
    let widgets = world.widgets().await;
    for (code, cause) in [(403, "Forbidden"), (404, "CRD")] {
        world.fail(usize::MAX, Fault::Status(code), |_| true);
        world.link.drop_watches();
        wait(5).await;
        assert_mentions(
            widgets.informer.health().unwrap_err(),
            &["cannot list widgets.example.com", cause],
        );
        assert_eq!(
            metric(&widgets.registry, "trimtab_informer_synced", ""),
            0.0
        );
        world.link.clear_faults();
        wait(60).await;
        assert_eq!(
            metric(&widgets.registry, "trimtab_informer_synced", ""),
            1.0
        );
    }
}

async fn a_crd_that_is_deleted_and_installed_again_is_followed(world: World) {
    world.put("a", 1);
    let mut widgets = world.widgets().await;
    world
        .cluster
        .delete::<CustomResourceDefinition>("", "widgets.example.com")
        .unwrap();
    wait(600).await;
    assert!(world.cluster.requests().len() < 30);
    world.cluster.install::<Widget>().unwrap();
    world.put("a", 2);
    wait(40).await;
    assert_eq!(widgets.events().await, ["deleted a=1", "added a=2"]);
}

async fn the_delay_grows_and_resets_after_a_healthy_period(world: World) {
    world.fail(10, Fault::Status(503), is_list);
    let _widgets = world.widgets().await;
    let delays = gaps(&world.requests(is_list));
    assert_eq!(delays.len(), 10);
    assert!(
        delays[0] < 0.3 && delays[1..9].is_sorted() && (30.0..=37.6).contains(&delays[9]),
        "{delays:?}"
    );

    wait(30).await;
    world.cluster.clear_requests();
    world.fail(1, Fault::Status(503), is_list);
    world.link.expire_watches();
    wait(1).await;
    assert_eq!(world.requests(is_list).len(), 2);
}

async fn watches_that_close_at_once_are_backed_off(world: World) {
    let _widgets = world.widgets().await;
    world.cluster.clear_requests();
    world.fail(usize::MAX, Fault::EndBody(0), |request| {
        request.verb == "watch"
    });
    world.link.drop_watches();
    wait(60).await;
    let delays = gaps(&world.requests(|request| request.verb == "watch"));
    assert!(
        delays.is_sorted() && (6..10).contains(&delays.len()),
        "{delays:?}"
    );
}

async fn retry_after_is_honoured(world: World) {
    world.fail(1, Fault::RetryAfter(429, seconds(45)), is_list);
    let _widgets = world.widgets().await;
    assert!(gaps(&world.requests(is_list))[0] >= 45.0);
}

async fn one_failing_watch_of_seven_leaves_the_others_alone(world: World) {
    world.fail(usize::MAX, Fault::Status(503), |request| {
        request.resource == "pods"
    });
    let factory = world.factory();
    let pods = factory.informer(world.mode(Watch::<Pod>::new())).unwrap();
    let others = (0..6).map(|n| {
        factory
            .informer(world.mode(Watch::<Widget>::new().labels(&format!("!x{n}"))))
            .unwrap()
    });
    let others: Vec<_> = others.collect();
    wait(100).await;
    world.link.drop_watches();
    world.put("a", 1);
    tokio::time::sleep(seconds(1) / 100).await;
    assert!(pods.health().is_err() && others.iter().all(|widgets| widgets.store().len() == 1));
}

async fn a_relist_of_an_unchanged_cache_has_no_events_and_keeps_its_objects(world: World) {
    for world in world.with_streams_and_with_pages() {
        (0..600).for_each(|n| drop(world.put(&format!("w{n}"), n)));
        let mut widgets = world.widgets().await;
        let before = widgets.informer.store().get(&key("w7")).unwrap();
        world.link.expire_watches();
        assert_eq!(widgets.events().await, NONE);
        assert_eq!(
            (widgets.lists("expired"), widgets.names().len()),
            (1.0, 600)
        );
        let same_allocation =
            std::sync::Arc::ptr_eq(&before, &widgets.informer.store().get(&key("w7")).unwrap());
        assert_eq!(
            same_allocation,
            matches!(world.mode, Mode::Default | Mode::Decoded)
        );
    }
}
