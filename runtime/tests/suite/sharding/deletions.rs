//! A move is no deletion, and loses none.

use k8s_openapi::api::core::v1::ConfigMap;

use super::team::*;
use crate::{probe::*, world::*};

in_each_mode![
    a_move_calls_no_hook_and_repeats_no_deletion,
    a_deletion_outlives_the_crash_of_its_holder,
    a_deletion_that_the_new_holder_never_saw_goes_to_one_that_did,
    a_leaver_is_cleaned_up_by_the_next_holder,
];

fn start(world: &World, name: &str, ending: Hook) -> Replica {
    Replica::with(world, name, IDLE, ending, |manager, it| {
        manager.controller(it.on_deleted())
    })
}

fn deletions(runs: &[&Runs], name: &str) -> usize {
    runs.iter()
        .map(|runs| runs.count(&format!("deleted {name}")))
        .sum()
}

async fn a_move_calls_no_hook_and_repeats_no_deletion(world: World) {
    let names = tenants(&world, 20);
    let start = |name| {
        Replica::with(&world, name, IDLE, IDLE, |manager, it| {
            manager.controller(it.on_deleted().finalizer("example.com/ours"))
        })
    };
    let [one, two] = ["a", "b"].map(start);
    wait(10).await;
    // It hears of some deletions only after their end.
    two.link.lag("widgets", seconds(1));
    for name in &names[..10] {
        world.delete(name);
    }
    wait(5).await;
    let three = start("c");
    wait(10).await;
    one.manager.stop().await.unwrap();
    wait(60).await;
    let runs = [&one.runs, &two.runs, &three.runs];
    for (index, name) in names.iter().enumerate() {
        let cleanups: usize = runs
            .iter()
            .map(|runs| runs.count(&format!("cleanup {name}")))
            .sum();
        let expected = usize::from(index < 10);
        assert_eq!(
            (cleanups, deletions(&runs, name)),
            (expected, expected),
            "{name}"
        );
    }
    let records = |replica: &Replica| {
        replica
            .manager
            .metric("trimtab_controller_key_records", &[])
    };
    assert_eq!(records(&two) + records(&three), 10.0);
}

async fn a_deletion_outlives_the_crash_of_its_holder(world: World) {
    let names = tenants(&world, 20);
    let [one, two] = ["a", "b"].map(|name| start(&world, name, IDLE));
    wait(10).await;
    drop(one);
    for name in &names {
        world.delete(name);
    }
    wait(25).await;
    assert!(names.iter().all(|name| deletions(&[&two.runs], name) == 1));
}

async fn a_deletion_that_the_new_holder_never_saw_goes_to_one_that_did(world: World) {
    let once_allowed: Hook = hook!(|_, cx, runs| {
        cx.get::<ConfigMap>(key("allowed"))
            .await?
            .ok_or("not yet")?;
        runs.note("finished");
    });
    let names = tenants(&world, 20);
    let old = start(&world, "old", once_allowed);
    wait(5).await;
    for name in &names {
        world.delete(name);
    }
    wait(1).await;
    let new = start(&world, "new", once_allowed);
    wait(10).await;
    world.put_map("allowed", serde_json::json!({}));
    wait(60).await;
    assert_eq!(
        (old.runs.count("finished"), new.runs.count("finished")),
        (20, 0)
    );
    assert_eq!((old.buckets(), new.buckets()), (128.0, 128.0));
}

async fn a_leaver_is_cleaned_up_by_the_next_holder(world: World) {
    let names = tenants(&world, 10);
    let start = |name| {
        Replica::with(&world, name, IDLE, IDLE, |manager, it| {
            let it = it.cache::<Widget>(|watch| watch.labels("!left"));
            manager.controller(it.finalizer("example.com/ours").cleanup_on_leave())
        })
    };
    let [one, two] = ["a", "b"].map(start);
    wait(10).await;
    drop(one);
    for name in &names {
        let left = serde_json::json!({"metadata": {"labels": {"left": ""}}});
        world
            .cluster
            .patch::<Widget>("default", name, left)
            .unwrap();
    }
    wait(25).await;
    for name in &names {
        assert_eq!(two.runs.count(&format!("cleanup {name}")), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_deletion_moves_no_bucket() {
    let slow: Hook = hook!(|_, _, _| {
        wait(30).await;
    });
    let world = World::new(Mode::Default, Default::default());
    let names = tenants(&world, 10);
    let replicas = ["a", "b", "c"].map(|name| start(&world, name, slow));
    wait(10).await;
    let moves = || {
        replicas
            .each_ref()
            .map(|it| it.manager.metric("trimtab_shard_moves_total", &[]))
    };
    let before = moves();
    for name in &names {
        world.delete(name);
    }
    wait(60).await;
    assert_eq!(moves(), before);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_has_left_the_selector_once_is_still_deleted() {
    let world = World::new(Mode::Default, Default::default());
    let names = tenants(&world, 10);
    let [one, two] = ["a", "b"].map(|name| {
        Replica::with(&world, name, IDLE, IDLE, |manager, it| {
            manager.controller(
                it.cache::<Widget>(|watch| watch.labels("!left"))
                    .on_deleted(),
            )
        })
    });
    for left in [Some(""), None] {
        wait(10).await;
        for name in &names {
            let patch = serde_json::json!({"metadata": {"labels": {"left": left}}});
            world
                .cluster
                .patch::<Widget>("default", name, patch)
                .unwrap();
        }
    }
    one.manager.stop().await.unwrap();
    wait(10).await;
    for name in &names {
        world.delete(name);
    }
    wait(1).await;
    assert!(
        names
            .iter()
            .all(|name| deletions(&[&one.runs, &two.runs], name) == 2)
    );
}
