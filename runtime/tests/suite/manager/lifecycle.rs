//! Start, supervision and shutdown.

use std::future::pending;

use k8s_openapi::api::core::v1::Secret;
use tokio::time::Instant;
use trimtab::{ErrorKind, Watch, prelude::*};
use trimtab_testing::{Fault, TestManager};

use super::get;
use crate::{probe::*, world::*};

in_each_mode![
    a_cache_that_does_not_sync_fails_the_run_with_its_kind_and_cause,
    a_part_that_dies_fails_the_run_and_health,
    a_shutdown_waits_for_tasks_and_cancels_at_its_deadline,
    dropping_a_manager_ends_all_its_tasks,
    an_informer_can_be_added_while_it_runs,
    mistakes_in_the_wiring_are_named,
];

async fn a_cache_that_does_not_sync_fails_the_run_with_its_kind_and_cause(world: World) {
    world.fail(usize::MAX, Fault::Status(403), |request| {
        request.resource == "configmaps"
    });
    let started = Instant::now();
    let error = world
        .link
        .manager()
        .controller(probe(world.mode, IDLE, IDLE).0)
        .run_until(pending())
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), started.elapsed()),
        (ErrorKind::NotSynced, seconds(120))
    );
    assert_mentions(error, &["cannot list configmaps", "403 Forbidden"]);
}

async fn a_part_that_dies_fails_the_run_and_health(world: World) {
    let broken_stream = futures::stream::poll_fn(|_| panic!("on purpose"));
    for (manager, cause) in [
        (
            world
                .link
                .manager()
                .task("uploads", |_| async { Err("disk full")? }),
            "task \"uploads\" failed: disk full",
        ),
        (
            world
                .link
                .manager()
                .leader_task("sweep", |_| async { panic!("on purpose") }),
            "task \"sweep\" panicked",
        ),
        (
            world
                .link
                .manager()
                .controller(probe(world.mode, IDLE, IDLE).0.trigger(broken_stream)),
            "\"probe\" panicked",
        ),
    ] {
        let endpoints = manager.endpoints();
        let error = manager
            .task("ends early", |_| async { Ok(()) })
            .run_until(pending())
            .await
            .unwrap_err();
        assert_mentions(error, &[cause]);
        assert_mentions(
            format!("{:?}", get(&endpoints, "/healthz").await),
            &["503", "has stopped"],
        );
    }
}

async fn a_shutdown_waits_for_tasks_and_cancels_at_its_deadline(world: World) {
    world.put("a", 1);
    let (controller, runs) = probe(world.mode, hook!(|_, _, _| { pending::<()>().await }), IDLE);
    let noted = runs.clone();
    let flush = async move |shutdown: trimtab::Shutdown| {
        shutdown.requested().await;
        wait(5).await;
        noted.note("flushed");
        Ok(())
    };
    let started = Instant::now();
    world
        .link
        .manager()
        .controller(controller)
        .task("flush", flush)
        .run_until(wait(10))
        .await
        .unwrap();
    assert_eq!(
        (runs.take(), started.elapsed()),
        (vec!["a".to_owned(), "flushed".to_owned()], seconds(35))
    );
}

async fn dropping_a_manager_ends_all_its_tasks(world: World) {
    world.put("a", 1);
    let tasks = || {
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks()
    };
    let before = tasks();
    let reconcile: Hook = hook!(|_, cx, _| { cx.api::<Secret>().list(&Default::default()).await? });
    let (manager, _) = world.start(reconcile, |c| c.resync(seconds(5))).await;
    assert!(tasks() > before + 5);
    drop(manager);
    wait(1).await;
    assert_eq!(tasks(), before);
}

async fn an_informer_can_be_added_while_it_runs(world: World) {
    world.put("a", 1);
    let manager = world.link.manager();
    let (factory, _running) = (manager.informers().clone(), TestManager::start(manager));
    wait(10).await;
    let widgets = factory
        .informer(world.mode(Watch::<Widget>::new()))
        .unwrap();
    widgets.synced().await;
    assert_eq!(widgets.store().len(), 1);
}

async fn mistakes_in_the_wiring_are_named(world: World) {
    let (controller, manager) = (|| probe(world.mode, IDLE, IDLE).0, || world.link.manager());
    for (manager, words) in [
        (
            manager().controller(controller()).controller(controller()),
            "a controller of this name exists twice",
        ),
        (manager().controller(controller().workers(0)), "workers"),
        (
            manager().controller(controller().name("a&force=false")),
            "its name",
        ),
        (
            manager().controller(controller().finalizer("plain")),
            "a domain, a slash and a name",
        ),
        (
            manager().controller(controller().reads::<Secret>(None)),
            "Secret has no cache",
        ),
        (
            Manager::without_cluster().controller(controller()),
            "without a cluster",
        ),
    ] {
        let error = manager.run_until(pending()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_mentions(error, &["controller \"", words]);
    }
}
