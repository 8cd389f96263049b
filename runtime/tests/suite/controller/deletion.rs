//! Finalizers and `on_deleted` under faults.

use kube::ResourceExt;
use trimtab::prelude::*;
use trimtab_testing::Fault;

use crate::{probe::*, world::*};

in_each_mode![
    no_reconcile_runs_while_the_finalizer_cannot_be_stored,
    on_deleted_gets_the_last_state_also_from_a_relist_and_is_retried,
];

const OURS: &str = "example.com/ours";

async fn no_reconcile_runs_while_the_finalizer_cannot_be_stored(world: World) {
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
