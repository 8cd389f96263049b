//! Finalizers and `on_deleted`.

use kube::ResourceExt;
use serde_json::json;
use trimtab::prelude::*;
use trimtab_testing::{Fault, TestManager};

use crate::{probe::*, world::*};

in_both_modes![
    leaving_the_selector_with_the_finalizer_is_logged,
    a_cleanup_that_writes_its_object_through_a_plain_api_ends,
    the_finalizer_is_stored_before_the_first_reconcile,
    a_cleanup_that_says_not_yet_keeps_the_finalizer_and_is_no_error,
    two_controllers_change_only_their_own_finalizers,
    on_deleted_gets_the_last_state_also_from_a_relist_and_is_retried,
    no_helper_brings_back_an_object_that_is_deleted_during_its_reconcile,
];

const OURS: &str = "example.com/ours";

async fn the_finalizer_is_stored_before_the_first_reconcile(world: World) {
    world.put("a", 1);
    world.fail(3, Fault::Status(500), |request| request.is_write());
    let reconcile: Hook = hook!(|widget, cx, runs| {
        runs.note(widget.finalizers().join(","));
        cx.set_status(noted("x")).await?
    });
    let (manager, runs) = world
        .start(reconcile, |c| {
            c.finalizer(OURS).predicate(Predicate::generation())
        })
        .await;
    assert_eq!(runs.take(), ["a", OURS]);
    assert_eq!(
        (
            errors(&manager),
            manager.metric("trimtab_controller_conflicts_total", &[])
        ),
        (3.0, 0.0)
    );
}

async fn a_cleanup_that_says_not_yet_keeps_the_finalizer_and_is_no_error(world: World) {
    world.put("a", 1);
    let cleanup: Hook = hook!(|_, cx, runs| {
        if runs.count("cleanup a") <= 2 {
            return Ok(Action::requeue_after(seconds(10)));
        }
        cx.set_status(noted("a write before the finalizer goes"))
            .await?
    });
    let (manager, runs) = world
        .start_with_ending(IDLE, cleanup, |c| c.finalizer(OURS))
        .await;
    runs.take();
    world.delete("a");
    wait(19).await;
    assert_eq!(world.widget("a").unwrap().finalizers(), [OURS]);
    wait(2).await;
    assert!(world.widget("a").is_none());
    assert_eq!(
        (runs.take(), errors(&manager)),
        (vec!["cleanup a".to_owned(); 3], 0.0)
    );
}

async fn two_controllers_change_only_their_own_finalizers(world: World) {
    world.put("a", 1);
    world
        .cluster
        .patch::<Widget>(
            "default",
            "a",
            json!({"metadata": {"finalizers": ["example.com/third"]}}),
        )
        .unwrap();
    let start = |name: &str| {
        let (link, (controller, runs)) =
            (world.cluster.link(name), probe(world.packed, IDLE, IDLE));
        link.lag("*", seconds(1));
        (
            TestManager::start(
                link.manager()
                    .controller(controller.finalizer(&format!("example.com/{name}"))),
            ),
            runs,
        )
    };
    let both = ["one", "two"].map(start);
    wait(20).await;
    let mut names = world.widget("a").unwrap().finalizers().to_vec();
    names.sort();
    assert_eq!(
        names,
        ["example.com/one", "example.com/third", "example.com/two"]
    );

    world.delete("a");
    wait(20).await;
    assert_eq!(
        world.widget("a").unwrap().finalizers(),
        ["example.com/third"]
    );
    assert!(
        world.requests(|request| request.code == Some(409)).len() >= 2,
        "they did collide"
    );
    assert!(
        both.iter()
            .all(|(manager, runs)| runs.count("cleanup a") > 0 && errors(manager) == 0.0)
    );
}

async fn on_deleted_gets_the_last_state_also_from_a_relist_and_is_retried(world: World) {
    world.put("a", 1);
    let on_deleted: Hook = hook!(|last, _, runs| {
        runs.note(last.spec.size);
        if runs.count("deleted a") == 1 {
            Err("once more")?;
        }
    });
    let (_manager, runs) = world
        .start_with_ending(IDLE, on_deleted, Controller::on_deleted)
        .await;
    runs.take();
    let recreate = || {
        world.delete("a");
        world.put("a", 2);
    };
    world.while_disconnected(recreate).await;
    assert_eq!(runs.take(), ["deleted a", "1", "deleted a", "1", "a"]);
}

async fn no_helper_brings_back_an_object_that_is_deleted_during_its_reconcile(world: World) {
    let reconcile: Hook = hook!(|widget, cx, runs| {
        wait(5).await;
        if widget.spec.size == 1 {
            runs.note(format!(
                "{:?}",
                cx.set_status(noted("late")).await.unwrap_err().kind()
            ));
            runs.note(format!(
                "{:?}",
                cx.apply(Widget::new("a", WidgetSpec { size: 9 }))
                    .await
                    .unwrap_err()
                    .kind()
            ));
        }
    });
    for replaced in [false, true] {
        world.put("a", 1);
        let (_manager, runs) = world.start(reconcile, |c| c).await;
        world.delete("a");
        let replacement = replaced.then(|| world.put("a", 2).metadata.resource_version);
        wait(20).await;
        assert_eq!(runs.count("Conflict"), 2);
        assert_eq!(
            world
                .widget("a")
                .map(|widget| widget.metadata.resource_version),
            replacement
        );
    }
}

async fn a_cleanup_that_writes_its_object_through_a_plain_api_ends(world: World) {
    world.put("a", 1);
    let cleanup: Hook = hook!(|_, cx, runs| {
        let patch = kube::api::Patch::Merge(json!({"status": noted(runs.count("cleanup a"))}));
        cx.api::<Widget>()
            .patch_status("a", &Default::default(), &patch)
            .await?
    });
    let (_manager, runs) = world
        .start_with_ending(IDLE, cleanup, |c| c.finalizer(OURS))
        .await;
    assert_eq!(
        world.caused_by(&runs, || world.delete("a")).await,
        ["cleanup a"]
    );
    assert!(world.widget("a").is_none());
}

async fn leaving_the_selector_with_the_finalizer_is_logged(world: World) {
    world.put("a", 1);
    let _running = world
        .start(IDLE, |c| {
            c.finalizer(OURS)
                .cache::<Widget>(|watch| watch.labels("!skip"))
        })
        .await;
    world
        .cluster
        .patch::<Widget>(
            "default",
            "a",
            json!({"metadata": {"labels": {"skip": ""}}}),
        )
        .unwrap();
    world.settle().await;
    assert_mentions(
        logs(),
        &["left the selector with our finalizer", "default/a"],
    );
}
