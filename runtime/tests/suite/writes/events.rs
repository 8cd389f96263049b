//! Kubernetes Events.

use k8s_openapi::api::core::v1::Event;
use serde_json::json;
use trimtab_testing::Fault;

use crate::{probe::*, server::*, world::*};

on_both_servers![
    repeats_are_counted_also_across_a_restart,
    after_a_burst_the_events_of_one_object_are_merged,
    an_event_about_a_cluster_scoped_object_goes_into_default,
];

in_each_mode![
    a_refused_event_fails_no_reconcile,
    a_slow_events_api_holds_up_no_reconcile_and_no_shutdown,
    merged_events_are_written_every_ten_seconds_and_the_burst_grows_back,
];

const THREE_WARNINGS: Hook = hook!(|_, cx, runs| {
    for message in ["again", "again", "once"] {
        cx.warning("Odd", message).await;
    }
    runs.note("recorded")
});

fn counts(events: impl IntoIterator<Item = serde_json::Value>) -> Vec<String> {
    let line = |event: serde_json::Value| {
        format!("{} x{}", event["message"].as_str().unwrap(), event["count"])
    };
    let mut lines: Vec<_> = events.into_iter().map(line).collect();
    lines.sort();
    lines
}

async fn repeats_are_counted_also_across_a_restart(server: Server) {
    let widget = server.put("a", 1).await;
    for expected in [["again x2", "once x1"], ["again x4", "once x2"]] {
        let (manager, runs) = server.start(THREE_WARNINGS, |c| c);
        runs.reach("recorded", 1).await;
        manager.stop().await;
        assert_eq!(counts(server.of::<Event>().list().await), expected);
    }
    let event = &server.of::<Event>().list().await[0];
    assert_eq!(event["involvedObject"]["uid"], widget["metadata"]["uid"]);
    assert_eq!(
        (&event["type"], &event["reason"]),
        (&json!("Warning"), &json!("Odd"))
    );
}

async fn after_a_burst_the_events_of_one_object_are_merged(server: Server) {
    server.put("noisy", 200).await;
    server.put("quiet", 1).await;
    let reconcile: Hook = hook!(|widget, cx, runs| {
        for id in 0..widget.spec.size {
            cx.warning("Failed", format!("{} request {id}", cx.key().name()))
                .await;
        }
        cx.event("Done", "another reason").await;
        runs.note("recorded")
    });
    let (_manager, _) = server.start(reconcile, |c| c);
    let events = server.of::<Event>();
    until("all are written", async || events.list().await.len() == 29).await;
    server.settle().await;
    let lines = counts(events.list().await);
    assert_eq!(
        lines[..3],
        [
            "(combined from similar events): another reason x1",
            "(combined from similar events): noisy request 199 x175",
            "another reason x1",
        ]
    );
    assert_eq!(lines.last().unwrap(), "quiet request 0 x1");
    assert_eq!(server.link.writes().len(), 29);
}

async fn an_event_about_a_cluster_scoped_object_goes_into_default(server: Server) {
    server
        .of::<Fleet>()
        .create(&server.namespace, json!({"spec": {}}))
        .await;
    server
        .reconciling::<Fleet>(
            |c| c,
            script!(|_, cx| { cx.event("Seen", "line\u{2028}break").await }),
        )
        .await;
    let default = Server {
        namespace: "default".to_owned(),
        ..server.clone()
    };
    let mut events = default.of::<Event>().list().await;
    events.retain(|event| event["involvedObject"]["name"] == server.namespace);
    assert_eq!(counts(events), ["line\u{2028}break x1"]);
}

fn stored(world: &World) -> Vec<String> {
    counts(
        world
            .cluster
            .list::<Event>()
            .iter()
            .map(|event| json!(**event)),
    )
}

async fn a_refused_event_fails_no_reconcile(world: World) {
    world.put("a", 1);
    world
        .start(THREE_WARNINGS, |c| c)
        .await
        .0
        .stop()
        .await
        .unwrap();
    world.fail(1, Fault::Status(403), |request| {
        request.resource == "events"
    });
    let (manager, _) = world.start(THREE_WARNINGS, |c| c).await;
    assert_eq!(stored(&world), ["again x3", "once x2"]);
    assert_eq!(errors(&manager), 0.0);
    assert_mentions(logs(), &["an Event was not recorded", "default/a"]);
}

async fn a_slow_events_api_holds_up_no_reconcile_and_no_shutdown(world: World) {
    world.put("a", 1);
    world.fail(usize::MAX, Fault::Hang, |request| {
        request.resource == "events"
    });
    let (manager, runs) = world.start(THREE_WARNINGS, |c| c).await;
    assert_eq!(runs.times("recorded"), runs.times("a"));
    tokio::time::timeout(seconds(3), manager.stop())
        .await
        .unwrap()
        .unwrap();
    assert_mentions(logs(), &["not recorded before the shutdown"]);
}

async fn merged_events_are_written_every_ten_seconds_and_the_burst_grows_back(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|widget, cx, runs| {
        if widget.spec.size > 1 {
            cx.warning("Failed", "later").await;
        } else if runs.count("a") <= 125 {
            cx.warning("Failed", "the same").await;
            return Ok(trimtab::Action::requeue_after(seconds(1)));
        }
    });
    let _running = world.start(reconcile, |c| c).await;
    wait(400).await;
    assert_eq!(stored(&world), ["the same x125"]);
    assert_eq!(world.requests(|request| request.is_write()).len(), 25 + 11);
    world.put("a", 2);
    world.settle().await;
    assert_eq!(stored(&world), ["later x1", "the same x125"]);
}
