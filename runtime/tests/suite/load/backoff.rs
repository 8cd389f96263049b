//! What shortens a failing key's wait, and what does not.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::Instant;
use trimtab::{prelude::*, queue::Retry};
use trimtab_testing::Fault;

use super::{millis, with_status, world_with};
use crate::{probe::*, world::*};

async fn write_something_new(cx: &Context<Widget>, runs: &Runs, way: i64) -> Result<(), Failure> {
    let name = cx.key().name();
    let request_id = runs.count(name).to_string();
    let child = ConfigMap {
        data: Some([("error".into(), request_id.clone())].into()),
        ..map(name)
    };
    match way % 4 {
        0 => cx.set_status(noted(request_id)).await?,
        1 => drop(cx.apply_owned(child).await?),
        2 => {
            let patch = Patch::Merge(json!({"status": {"note": request_id}}));
            let widgets = cx.api::<Widget>();
            widgets
                .patch_status(name, &Default::default(), &patch)
                .await?;
        }
        _ => {
            cx.get::<ConfigMap>(key(name)).await?;
            let (maps, name) = (cx.api::<ConfigMap>(), name.to_owned());
            let apply = async move {
                let options = PatchParams::apply("spawned");
                maps.patch(&name, &options, &Patch::Apply(child)).await
            };
            tokio::spawn(apply);
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn own_writes_never_shorten_a_backoff_or_end_a_terminal_wait_but_other_changes_do() {
    let fails: Hook = hook!(|widget, cx, runs| {
        write_something_new(cx, runs, widget.spec.size).await?;
        Err("no")?
    });
    let gives_up: Hook = hook!(|widget, cx, runs| {
        write_something_new(cx, runs, widget.spec.size).await?;
        Err(Failure::terminal("never"))?
    });
    for (keys, lag) in [(50, millis(300)), (500, millis(0))] {
        for (reconcile, runs_each) in [(fails, 3), (gives_up, 1)] {
            let world = world_with(0);
            for number in 0..keys {
                world.put(&format!("w{number}"), number);
            }
            world.link.lag("*", lag);
            let retry = Retry::schedule([seconds(4)]).rate_limit(seconds(0), 0);
            let (_manager, runs) = world
                .start(reconcile, |c| c.owns::<ConfigMap>(None).retry(retry))
                .await;
            wait(9).await;
            assert_eq!(runs.take().len(), keys as usize * runs_each);

            let changed = Instant::now();
            world.put("w0", 4);
            wait(1).await;
            assert_eq!(runs.times("w0"), [changed + lag]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_hides_behind_an_own_write_still_ends_a_terminal_wait() {
    let reconcile: Hook = hook!(|widget, cx, runs| {
        let seen = cx.get::<ConfigMap>(key("shared")).await?;
        let mut ours = map("shared");
        ours.metadata.labels = Some([("size".into(), widget.spec.size.to_string())].into());
        wait(5).await;
        cx.apply(ours).await?;
        runs.note(seen.is_some_and(|seen| seen.data.is_some()));
        Err(Failure::terminal("it has no data"))?
    });
    // An apply that changes nothing is answered with the other writer's `resourceVersion`, and a
    // list merges both writes.
    for is_merged_by_a_list in [false, true] {
        let world = world_with(1);
        let (_manager, runs) = world.start(reconcile, |c| c).await;
        wait(10).await;
        let touch = json!({"metadata": {"labels": {"touched": "yes"}}});
        world
            .cluster
            .patch::<Widget>("default", "w0", touch)
            .unwrap();
        if is_merged_by_a_list {
            world.put("w0", 1);
        }
        wait(2).await;
        world.link.hold("configmaps");
        let patch = Patch::Merge(json!({"data": {"x": "1"}}));
        let theirs = kube::Api::<ConfigMap>::default_namespaced(world.cluster.client());
        theirs
            .patch("shared", &Default::default(), &patch)
            .await
            .unwrap();
        wait(10).await;
        if is_merged_by_a_list {
            world.link.expire_watches();
        }
        world.link.release("*");
        wait(20).await;
        assert_eq!(runs.take().last().unwrap(), "true");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fix_during_a_run_that_repeats_its_status_through_a_plain_api_is_not_lost() {
    let reconcile: Hook = hook!(|widget, cx, runs| {
        runs.note(widget.spec.size);
        wait(5).await;
        let patch = Patch::Merge(json!({"status": {"note": "invalid"}}));
        let widgets = cx.api::<Widget>();
        widgets
            .patch_status("w0", &Default::default(), &patch)
            .await?;
        Err(Failure::terminal("invalid"))?
    });
    let world = world_with(1);
    let (_manager, runs) = world.start(reconcile, |c| c).await;
    let theirs = kube::Api::<Widget>::default_namespaced(world.cluster.client());
    let options = PatchParams::apply("kubectl-edit");
    for (pause, size) in [(10, 1), (2, 2)] {
        wait(pause).await;
        let patch = Patch::Merge(json!({"spec": {"size": size}}));
        theirs.patch("w0", &options, &patch).await.unwrap();
    }
    wait(20).await;
    assert_eq!(runs.take(), ["w0", "0", "w0", "1", "w0", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_deletes_itself_and_gives_up_is_cleaned_up() {
    let world = world_with(1);
    let reconcile: Hook = hook!(|widget, cx, _| {
        cx.delete(&*widget).await?;
        Err(Failure::terminal("expired"))?
    });
    let _running = world
        .start(reconcile, |c| c.finalizer("example.com/x"))
        .await;
    assert!(world.widget("w0").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_first_retry_waits_for_no_other_key_and_an_outage_is_over_at_once() {
    let reconcile: Hook = hook!(|_, cx, _| { cx.set_status(noted("done")).await? });
    for keys in [300, 3000] {
        let world = world_with(keys);
        world.fail(1, Fault::Status(403), |request| request.name == "unrelated");
        world.fail(usize::MAX, Fault::Status(403), |request| {
            request.name.starts_with('w') && request.elapsed < seconds(5)
        });
        let (_manager, runs) = world.start(reconcile, |c| c).await;
        world.put("unrelated", 0);
        wait(5).await;

        assert_eq!(runs.gaps("unrelated")[0], 5);
        assert_eq!(with_status(&world), keys + 1);
        // Each key twice, and then the bucket's burst and 10 a second.
        let refused = world.requests(|request| request.code == Some(403)).len();
        assert!(refused <= 2 * keys + 160, "{refused} were refused");
    }
}
