//! How often the server is asked what a write did.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use trimtab::prelude::*;
use trimtab_testing::{Fault, TestManager};

use super::{millis, world_with};
use crate::{probe::*, world::*};

fn add_maps(world: &World, prefix: &str, count: usize) {
    for number in 0..count {
        let labelled = json!({"metadata": {"labels": {"cached": "yes"}}});
        world.put_map(&format!("{prefix}{number}"), labelled);
    }
}

fn with_selector(controller: Controller<Probe>) -> Controller<Probe> {
    controller.cache::<ConfigMap>(|watch| watch.labels("cached"))
}

fn live_checks(world: &World, manager: &TestManager) -> usize {
    let answered = world.requests(|it| it.verb == "list" && it.code == Some(200));
    let counted = manager.metric("trimtab_informer_live_checks_total", &[]);
    assert!(counted as usize >= answered.len());
    answered.len()
}

/// `w0` deletes every ConfigMap, and the others count them.
const SWEEP: Hook = hook!(|_, cx, runs| {
    let maps = cx.scan(Query::<ConfigMap>::all()).await?;
    if cx.key().name() != "w0" {
        runs.note(format!("saw {}", maps.len()));
        return Ok(Action::done());
    }
    for map in maps {
        cx.delete(&*map).await?;
    }
});

fn add_readers(world: &World) {
    for number in 1..=4 {
        world.put(&format!("w{number}"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn readers_after_many_deletions_share_a_few_requests() {
    for children in [100, 1000] {
        for lag in [0, 5] {
            let world = world_with(1);
            add_maps(&world, "m", children);
            world.link.lag("configmaps", seconds(lag));
            let (manager, runs) = world.start(SWEEP, with_selector).await;
            add_readers(&world);
            wait(10).await;
            assert_eq!((runs.count("saw 0"), errors(&manager)), (4, 0.0));
            // One dates the deletions if they are many, and one is for the watch that lags.
            let most = usize::from(children > 512) + usize::from(lag > 0);
            assert_eq!(live_checks(&world, &manager), most);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_check_waits_out_a_429() {
    for children in [40, 400] {
        let world = world_with(1);
        add_maps(&world, "m", children);
        world.link.limit_requests(3, millis(1));
        world.link.lag("configmaps", seconds(10));
        world.fail(2, Fault::RetryAfter(429, seconds(2)), |it| {
            it.verb == "list"
        });
        world.fail(2, Fault::Status(429), |it| it.verb == "list");
        let (manager, runs) = world.start(SWEEP, with_selector).await;
        add_readers(&world);
        wait(10).await;
        assert_eq!((runs.count("saw 0"), errors(&manager)), (4, 0.0));
        assert_eq!(world.requests(|it| it.verb == "list").len(), 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_object_that_left_the_selector_and_came_back_is_not_seen_again() {
    let world = world_with(0);
    add_maps(&world, "m", 1);
    let reconcile: Hook = hook!(|_, cx, runs| {
        cx.api::<ConfigMap>()
            .delete("m0", &Default::default())
            .await?;
        for _ in 0..10 {
            runs.note(cx.scan(Query::<ConfigMap>::all()).await?.len());
            wait(1).await;
        }
    });
    let (_manager, runs) = world.start(reconcile, with_selector).await;
    world.link.lag("configmaps", seconds(6));
    for label in [json!(null), json!("yes")] {
        world.put_map("m0", json!({"metadata": {"labels": {"cached": label}}}));
        tokio::time::sleep(millis(2950)).await;
    }
    world.put("w0", 0);
    wait(30).await;
    assert_eq!((runs.count("0"), runs.count("1")), (10, 0));
}

/// Each key deletes, or gets a 404 or a 409, and then lists.
#[tokio::test(start_paused = true)]
async fn a_deletion_a_404_or_a_409_costs_no_list_and_never_more_than_one() {
    let reconcile: Hook = hook!(|widget, cx, runs| {
        let maps = cx.api::<ConfigMap>();
        let name = cx.key().name();
        let cached = cx.scan(Query::<ConfigMap>::all()).await?;
        let stale = cached.iter().find(|it| it.key().name() == name).unwrap();
        runs.note("ready");
        wait(2).await;
        let is_as_planned = match widget.spec.size {
            0 => maps.delete(name, &Default::default()).await.is_ok(),
            1 => maps.delete(name, &Default::default()).await.is_err(),
            2 => maps
                .replace(name, &Default::default(), stale)
                .await
                .is_err(),
            _ => maps.create(&Default::default(), &map(name)).await.is_err(),
        };
        let now = cx.scan(Query::<ConfigMap>::all()).await?;
        let is_fresh = !now.contains(stale) || widget.spec.size == 3;
        runs.note(is_as_planned && is_fresh)
    });
    for keys in [8, 80] {
        for (lag, most) in [(millis(1050), 0), (seconds(5), keys)] {
            for adjust in [with_selector, |c| c] {
                let world = world_with(0);
                add_maps(&world, "w", keys);
                for number in 0..keys {
                    world.put(&format!("w{number}"), number as i64 % 4);
                }
                let (manager, runs) = world.start(reconcile, |c| adjust(c).workers(keys)).await;
                // The events of these changes come after the writes that meet them.
                world.link.lag("configmaps", lag);
                for number in (0..keys).step_by(4) {
                    let (gone, changed) = (format!("w{}", number + 1), format!("w{}", number + 2));
                    world.cluster.delete::<ConfigMap>("default", &gone).unwrap();
                    world.put_map(&changed, json!({"data": {"x": "1"}}));
                }
                wait(1).await;
                if most == 0 {
                    world.link.lag("configmaps", millis(50));
                }
                wait(20).await;
                assert_eq!((runs.count("true"), errors(&manager)), (keys, 0.0));
                assert!(live_checks(&world, &manager) <= most);
            }
        }
    }
}
