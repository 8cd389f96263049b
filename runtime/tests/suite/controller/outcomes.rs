//! What follows from how a reconcile ends.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use trimtab::prelude::*;
use trimtab_testing::Fault;

use crate::{probe::*, world::*};

in_each_mode![
    a_write_that_gets_no_answer_fails_after_a_minute,
    a_failure_after_a_success_waits_the_base_delay_again,
    a_failed_creation_is_retried_while_a_finalizer_is_kept_by_hand,
    a_terminal_error_waits_for_a_change_and_a_requeue_for_its_delay,
    a_panic_and_a_hang_fail_only_their_own_keys,
    only_an_optimistic_lock_conflict_is_quiet_and_it_backs_off,
    a_key_that_wakes_itself_is_slowed_but_a_real_change_is_not,
    a_recreated_object_starts_its_backoff_and_its_reads_afresh,
    objects_that_come_and_go_leave_nothing_behind,
    workers_run_side_by_side_and_the_span_says_why,
];

async fn a_failed_creation_is_retried_while_a_finalizer_is_kept_by_hand(world: World) {
    world.put("a", 1);
    let held = json!({"metadata": {"finalizers": ["example.com/ours"]}});
    world.cluster.patch::<Widget>("default", "a", held).unwrap();
    world.delete("a");
    world.fail(1, Fault::Status(503), |request| request.verb == "patch");
    let reconcile: Hook = hook!(|_, cx, _| { cx.apply_owned(map("backup")).await? });
    let _running = world.start(reconcile, |c| c.owns::<ConfigMap>(None)).await;
    wait(1).await;
    assert!(
        world
            .cluster
            .get::<ConfigMap>("default", "backup")
            .is_some()
    );
}

async fn a_failure_after_a_success_waits_the_base_delay_again(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|_, _, runs| {
        match runs.count("a") {
            1..=3 | 5 => Err(anyhow::anyhow!("not now"))?,
            4 => return Ok(Action::requeue_after(seconds(1) / 10)),
            _ => {}
        }
    });
    let (manager, runs) = world.start(reconcile, |c| c).await;
    assert_eq!(runs.gaps("a"), [5, 10, 20, 100, 5]);
    let total =
        |result| manager.metric("controller_runtime_reconcile_total", &[("result", result)]);
    assert_eq!(
        ["error", "requeue_after", "success"].map(total),
        [4.0, 1.0, 1.0]
    );
    assert_eq!(
        manager.metric("workqueue_retries_total", &[("name", "probe")]),
        4.0
    );
}

async fn a_terminal_error_waits_for_a_change_and_a_requeue_for_its_delay(world: World) {
    world.put("a", 0);
    let reconcile: Hook = hook!(|widget, _, _| {
        return match widget.spec.size {
            0 => Err(Failure::terminal("too small")),
            _ => Ok(Action::requeue_after(seconds(60))),
        };
    });
    let (manager, runs) = world.start(reconcile, |c| c).await;
    wait(3000).await;
    assert_eq!(runs.take(), ["a"]);
    assert_eq!(
        manager.metric("controller_runtime_terminal_reconcile_errors_total", &[]),
        1.0
    );
    world.put("a", 1);
    wait(150).await;
    assert_eq!(runs.gaps("a"), [60_000, 60_000]);
}

async fn a_panic_and_a_hang_fail_only_their_own_keys(world: World) {
    ["a", "b", "c"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    let reconcile: Hook = hook!(|_, cx, _| {
        match cx.key().name() {
            "a" => panic!("on purpose"),
            "b" => std::future::pending().await,
            _ => cx.set_status(noted("fine")).await?,
        }
    });
    let (manager, runs) = world
        .start(reconcile, |c| c.workers(2).timeout(seconds(10)))
        .await;
    assert_eq!(
        world.widget("c").unwrap().status.unwrap().note.unwrap(),
        "fine"
    );
    wait(30).await;
    assert_eq!(runs.gaps("a")[..4], [5, 10, 20, 40]);
    assert_eq!(runs.gaps("b"), [10_005, 10_010, 10_020]);
    assert_eq!(
        manager.metric("controller_runtime_reconcile_panics_total", &[]),
        runs.count("a") as f64
    );
    assert_eq!(
        manager.metric("controller_runtime_reconcile_timeouts_total", &[]),
        3.0
    );
    assert_eq!(
        manager.metric("controller_runtime_active_workers", &[]),
        1.0
    );
}

async fn only_an_optimistic_lock_conflict_is_quiet_and_it_backs_off(world: World) {
    world.put("a", 1);
    world.put_map("taken", json!({"data": {"x": "theirs"}}));
    world.fail(2, Fault::Status(409), |request| request.is_write());
    let reconcile: Hook = hook!(|_, cx, runs| {
        let api = cx.api::<ConfigMap>();
        let ours = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"x": "ours"}});
        match runs.count("a") {
            1 => cx.set_status(noted("x")).await?,
            2 => drop(
                api.replace("taken", &Default::default(), &map("taken"))
                    .await
                    .map_err(anyhow::Error::from)?,
            ),
            3 => drop(api.create(&Default::default(), &map("taken")).await?),
            4 => drop(
                api.patch("taken", &PatchParams::apply("us"), &Patch::Apply(ours))
                    .await?,
            ),
            _ => {}
        }
    });
    let (manager, runs) = world.start(reconcile, |c| c).await;
    // The first retry waits for the newer write, which an injected conflict never brings.
    assert_eq!(runs.gaps("a"), [250, 10, 20, 40]);
    assert_eq!(
        (
            manager.metric("trimtab_controller_conflicts_total", &[]),
            errors(&manager)
        ),
        (2.0, 2.0)
    );
}

async fn a_key_that_wakes_itself_is_slowed_but_a_real_change_is_not(world: World) {
    let through_status: Hook =
        hook!(|_, cx, runs| { cx.set_status(noted(runs.count("a"))).await? });
    let through_a_child: Hook = hook!(|_, cx, runs| {
        cx.apply_owned(ConfigMap {
            data: Some([("n".into(), runs.count("a").to_string())].into()),
            ..map("child")
        })
        .await?
    });
    for (size, reconcile) in [(1, through_status), (2, through_a_child)] {
        world.put("a", size);
        let (manager, runs) = world.start(reconcile, |c| c.owns::<ConfigMap>(None)).await;
        wait(600).await;
        let before = runs.count("a");
        assert!((30..60).contains(&before), "{before} runs");
        assert_eq!(
            manager.metric("trimtab_controller_slowed_keys_total", &[]),
            1.0
        );
        assert_mentions(logs(), &["keeps waking itself", "default/a"]);

        let changed = tokio::time::Instant::now();
        world.put("a", 10);
        wait(1).await;
        assert_eq!(runs.times("a")[before], changed);
    }
}

async fn a_recreated_object_starts_its_backoff_and_its_reads_afresh(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|widget, cx, runs| {
        cx.get::<ConfigMap>(key(&format!("for-{}", widget.spec.size)))
            .await?;
        runs.note(widget.spec.size);
        if widget.spec.size == 1 && runs.count("1") > 1
            || widget.spec.size == 2 && runs.count("2") < 3
        {
            Err("no")?;
        }
    });
    let (_manager, runs) = world.start(reconcile, |c| c).await;
    world.put_map("for-1", json!({}));
    wait(600).await;
    let recreate = || {
        world.delete("a");
        world.put("a", 2);
    };
    world.while_disconnected(recreate).await;
    assert_eq!(runs.gaps("2"), [5, 10]);
    assert_eq!(
        world
            .caused_by(&runs, || world
                .put_map("for-1", json!({"data": {"x": "1"}})))
            .await,
        NONE
    );
}

async fn objects_that_come_and_go_leave_nothing_behind(world: World) {
    let reconcile: Hook = hook!(|widget, cx, _| {
        cx.list(Query::<ConfigMap>::all().owned_by(&*widget))
            .await?;
        cx.set_status(noted("seen")).await?;
        match widget.spec.size % 3 {
            0 => Err("fails for ever")?,
            1 => return Ok(Action::requeue_after(seconds(3600))),
            _ => {}
        }
    });
    let (controller, _) = probe(world.mode, reconcile, IDLE);
    let manager = trimtab_testing::TestManager::start(
        world
            .link
            .manager()
            .controller(controller.on_deleted())
            .explain(),
    );
    let records = || manager.metric("trimtab_controller_key_records", &[]);
    for round in 0..3 {
        (0..30).for_each(|n| drop(world.put(&format!("w{round}-{n}"), n)));
        wait(1).await;
        assert!(records() >= 60.0);
        (0..30).for_each(|n| world.delete(&format!("w{round}-{n}")));
        wait(1).await;
        assert_eq!(records(), 0.0);
    }
}

async fn workers_run_side_by_side_and_the_span_says_why(world: World) {
    (0..5).for_each(|n| drop(world.put(&format!("w{n}"), n)));
    let reconcile: Hook = hook!(|_, cx, _| {
        cx.get::<ConfigMap>(key("settings")).await?;
        wait(2).await;
        Err(Failure::terminal("to be logged"))?
    });
    let (_manager, runs) = world.start(reconcile, |c| c.workers(3)).await;
    assert_eq!(runs.take().len(), 3);
    wait(10).await;
    world.put_map("settings", json!({}));
    wait(10).await;
    let span = r#"reconcile{controller="probe" key=default/w4 trigger="#;
    assert_mentions(
        logs(),
        &[
            &format!("{span}start}}"),
            &format!("{span}read configmaps default/settings}}"),
        ],
    );
}

async fn a_write_that_gets_no_answer_fails_after_a_minute(world: World) {
    world.put("a", 1);
    world.fail(1, Fault::Hang, |request| request.is_write());
    let reconcile: Hook =
        hook!(|_, cx, _| { cx.api().create(&Default::default(), &map("m")).await? });
    let (_manager, runs) = world.start(reconcile, |c| c).await;
    wait(100).await;
    assert_eq!(runs.gaps("a"), [65_005]);
}
