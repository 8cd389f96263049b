//! Finalizers, and writes to an object that is being deleted.

use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;
use trimtab::{ErrorKind, prelude::*};

use crate::{probe::*, server::*, world::*};

on_both_servers![
    the_finalizer_is_stored_before_the_first_reconcile,
    a_cleanup_that_says_not_yet_keeps_the_finalizer_and_is_no_error,
    two_controllers_change_only_their_own_finalizers,
    no_helper_brings_back_an_object_that_is_deleted_during_its_reconcile,
    a_cleanup_that_writes_its_object_through_a_plain_api_ends,
    leaving_the_selector_with_the_finalizer_is_logged,
];

const OURS: &str = "example.com/ours";

async fn the_finalizer_is_stored_before_the_first_reconcile(server: Server) {
    server.put("a", 1).await;
    let reconcile: Hook = hook!(|widget, cx, runs| {
        runs.note(widget.finalizers().join(","));
        cx.set_status(noted("x")).await?
    });
    let (manager, runs) = server.start(reconcile, |c| c.finalizer(OURS));
    server
        .of::<Widget>()
        .when("a", |widget| widget["status"]["note"] == "x")
        .await;
    assert_eq!(runs.take()[..2], ["a", OURS]);
    assert_eq!((manager.errors(), manager.conflicts()), (0.0, 0.0));
}

async fn a_cleanup_that_says_not_yet_keeps_the_finalizer_and_is_no_error(server: Server) {
    server.put("a", 1).await;
    let cleanup: Hook = hook!(|widget, cx, runs| {
        let stored = cx.api::<Widget>().get("a").await?;
        assert!(widget.finalizers() == [OURS] && stored.finalizers() == [OURS]);
        if runs.count("cleanup a") <= 2 {
            return Ok(Action::requeue_after(seconds(1)));
        }
        cx.set_status(noted("a write before the finalizer goes"))
            .await?
    });
    let (manager, runs) = server.start_with_ending(IDLE, cleanup, |c| c.finalizer(OURS));
    runs.reach("a", 2).await;
    server.settle().await;
    runs.take();
    server.of::<Widget>().delete("a").await;
    server.of::<Widget>().gone("a").await;
    server.settle().await;
    assert!(runs.gaps("cleanup a").iter().all(|gap| *gap >= 1000));
    assert_eq!(runs.take(), ["cleanup a"; 3]);
    assert_eq!(manager.errors(), 0.0);
}

async fn two_controllers_change_only_their_own_finalizers(server: Server) {
    let widgets = server.of::<Widget>();
    server.put("first", 1).await;
    let both = ["example.com/one", "example.com/two"]
        .map(|name| server.start(IDLE, |c| c.finalizer(name)));
    for (_, runs) in &both {
        runs.reach("first", 1).await;
    }
    server.settle().await;
    server.link.take();

    // Both are watching, so each sees the same version long before it sees the other's write.
    server.link.lag("widgets", Duration::from_millis(500));
    let metadata = json!({"finalizers": ["example.com/third"]});
    widgets
        .create("a", json!({"metadata": metadata, "spec": {"size": 1}}))
        .await;
    let widget = widgets
        .when("a", |widget| {
            widget["metadata"]["finalizers"][2].is_string()
        })
        .await;
    let mut names: Vec<String> =
        serde_json::from_value(widget["metadata"]["finalizers"].clone()).unwrap();
    names.sort();
    assert_eq!(
        names,
        ["example.com/one", "example.com/third", "example.com/two"]
    );
    for (_, runs) in &both {
        runs.reach("a", 1).await;
    }

    widgets.delete("a").await;
    widgets
        .when("a", |widget| {
            widget["metadata"]["finalizers"] == json!(["example.com/third"])
        })
        .await;
    assert!(server.link.count(409) >= 2, "they did collide");
    for (manager, runs) in &both {
        assert!(runs.count("cleanup a") > 0 && manager.errors() == 0.0);
    }
}

async fn no_helper_brings_back_an_object_that_is_deleted_during_its_reconcile(server: Server) {
    for is_replaced in [false, true] {
        server
            .inside(
                |c| c.writes::<Widget>(&[], None),
                script!(|server, cx| {
                    server.of::<Widget>().delete("a").await;
                    let mut replacement = None;
                    if is_replaced {
                        replacement = Some(server.put("a", 2).await);
                    }
                    let status = cx.set_status(noted("late")).await;
                    assert_eq!(status.unwrap_err().kind(), ErrorKind::Conflict);
                    let apply = cx.apply(Widget::new("a", WidgetSpec { size: 9 })).await;
                    assert_eq!(apply.unwrap_err().kind(), ErrorKind::Conflict);
                    assert_eq!(server.of::<Widget>().find("a").await, replacement);
                }),
            )
            .await;
    }
}

async fn a_cleanup_that_writes_its_object_through_a_plain_api_ends(server: Server) {
    server.put("a", 1).await;
    let cleanup: Hook = hook!(|_, cx, runs| {
        let patch = kube::api::Patch::Merge(json!({"status": noted(runs.count("cleanup a"))}));
        cx.api::<Widget>()
            .patch_status("a", &Default::default(), &patch)
            .await?
    });
    let (_manager, runs) = server.start_with_ending(IDLE, cleanup, |c| c.finalizer(OURS));
    runs.reach("a", 2).await;
    server.settle().await;
    runs.take();
    server.of::<Widget>().delete("a").await;
    server.of::<Widget>().gone("a").await;
    server.settle().await;
    assert_eq!(runs.take(), ["cleanup a"]);
}

async fn leaving_the_selector_with_the_finalizer_is_logged(server: Server) {
    server.put("a", 1).await;
    let (_manager, runs) = server.start(IDLE, |c| {
        c.finalizer(OURS)
            .cache::<Widget>(|watch| watch.labels("!skip"))
    });
    runs.reach("a", 1).await;
    server
        .of::<Widget>()
        .patch("a", json!({"metadata": {"labels": {"skip": ""}}}))
        .await;
    until("it is logged", async || {
        logs().contains("left the selector with our finalizer")
    })
    .await;
    assert_mentions(logs(), &[&format!("{}/a", server.namespace)]);
}
