//! Keys that wake themselves or each other.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;
use trimtab::prelude::*;
use trimtab_testing::{Fault, TestManager};

use super::{millis, world_with};
use crate::{probe::*, world::*};

fn holding(name: &str, value: impl ToString) -> ConfigMap {
    ConfigMap {
        data: Some([("value".into(), value.to_string())].into()),
        ..map(name)
    }
}

/// Each write takes time, so that a loop which is not slowed cannot stop the clock.
fn slow_world(widgets: usize) -> World {
    let world = world_with(widgets);
    world.fail(usize::MAX, Fault::Delay(millis(1)), |it| it.is_write());
    world
}

fn slowed(manager: &TestManager) -> f64 {
    manager.metric("trimtab_controller_slowed_keys_total", &[])
}

#[tokio::test(start_paused = true)]
async fn a_finite_job_runs_at_full_speed_if_the_limit_is_raised_or_off() {
    let step: Hook =
        hook!(|_, cx, runs| { cx.set_status(noted(runs.count("w0").min(100))).await? });
    for (limit, is_slowed) in [(None, true), (Some(100), false), (Some(0), false)] {
        let world = slow_world(1);
        let adjust = |c: Controller<Probe>| limit.into_iter().fold(c, Controller::loop_limit);
        let (manager, runs) = world.start(step, adjust).await;
        assert_eq!(runs.count("w0") < 101, is_slowed);
        let looping = manager.metric("trimtab_controller_looping_keys", &[]);
        assert_eq!(
            (slowed(&manager) > 0.0, looping > 0.0),
            (is_slowed, is_slowed)
        );
    }
    assert_mentions(logs(), &["keeps waking itself", "`loop_limit`"]);
}

#[derive(Reconciler)]
#[reconciler(kind = Widget, loop_limit = 100)]
struct HundredSteps;

impl Reconcile<Widget> for HundredSteps {
    async fn reconcile(&self, widget: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        let status = json!(widget.status);
        let done: u32 = status["note"].as_str().unwrap_or("0").parse()?;
        cx.set_status(noted((done + 1).min(100))).await?;
        Ok(Action::done())
    }
}

#[tokio::test(start_paused = true)]
async fn the_derive_raises_the_limit() {
    let world = slow_world(1);
    let manager = TestManager::start(world.link.manager().controller(HundredSteps));
    world.settle().await;
    let status = json!(world.widget("w0").unwrap().status);
    assert_eq!(
        (status["note"].as_str(), slowed(&manager)),
        (Some("100"), 0.0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_that_wakes_itself_through_many_children_is_slowed() {
    let reconcile: Hook = hook!(|widget, cx, runs| {
        for number in 0..widget.spec.size {
            let child = holding(&format!("c{number}"), runs.count("w0"));
            cx.apply_owned(child).await?;
        }
    });
    for children in [14, 140] {
        let world = slow_world(0);
        world.put("w0", children);
        let (manager, runs) = world.start(reconcile, |c| c.owns::<ConfigMap>(None)).await;
        wait(15).await;
        assert!(
            (18..=25).contains(&runs.count("w0")),
            "{}",
            runs.count("w0")
        );
        assert_eq!(slowed(&manager), 1.0);
    }
}

#[derive(Reconciler)]
#[reconciler(kind = Widget)]
struct Indirect {
    /// The manager's, or else the run's is given to another task.
    client: Option<Client>,
    runs: Runs,
}

impl Reconcile<Widget> for Indirect {
    async fn reconcile(&self, _: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        self.runs.note("run");
        let patch = Patch::Merge(json!({"status": noted(self.runs.count("run"))}));
        let client = self.client.clone().unwrap_or_else(|| cx.client());
        let write = async move {
            let widgets = Api::<Widget>::default_namespaced(client);
            widgets
                .patch_status("w0", &PatchParams::default(), &patch)
                .await
        };
        if self.client.is_some() {
            write.await?;
        } else {
            tokio::spawn(write);
        }
        Ok(Action::done())
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_wakes_itself_from_another_task_or_by_the_managers_client_is_slowed() {
    for uses_managers_client in [false, true] {
        let world = slow_world(1);
        let manager = world.link.manager();
        let runs = Runs::default();
        let indirect = Indirect {
            client: uses_managers_client.then(|| manager.client()),
            runs: runs.clone(),
        };
        let manager = TestManager::start(manager.controller(indirect));
        wait(15).await;
        assert!(
            (18..=25).contains(&runs.count("run")),
            "{}",
            runs.count("run")
        );
        assert_eq!(slowed(&manager), 1.0);
    }
}

const INSIST: Hook = hook!(|_, cx, _| {
    cx.get::<ConfigMap>(key("contested")).await?;
    cx.apply(holding("contested", format!("{cx:?}"))).await?
});

#[tokio::test(start_paused = true)]
async fn keys_that_undo_each_others_writes_are_slowed_and_a_real_change_is_not() {
    for keys in [2, 20] {
        let world = slow_world(keys);
        let (manager, runs) = world.start(INSIST, |c| c).await;
        wait(14).await;
        let count = runs.take().len();
        assert!(count <= 40 * keys, "{count} runs of {keys} keys");
        assert!(slowed(&manager) >= 2.0);

        let changed = tokio::time::Instant::now();
        world.put("w0", 1);
        wait(1).await;
        assert_eq!(runs.times("w0")[0], changed);
    }
    assert_mentions(
        logs(),
        &[
            "keep waking each other",
            "key=default/w0",
            "other=probe default/w1",
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn two_controllers_that_undo_each_others_writes_are_slowed_and_both_are_named() {
    let world = slow_world(1);
    let (left, runs) = probe(Mode::Default, INSIST, IDLE);
    let (right, _) = probe(Mode::Default, INSIST, IDLE);
    let manager = world.link.manager().controller(left.name("left"));
    let _manager = TestManager::start(manager.controller(right.name("right")));
    wait(15).await;
    assert!(runs.count("w0") <= 40, "{} runs", runs.count("w0"));
    let logs = logs();
    let warning = logs.lines().find(|line| line.contains("each other"));
    assert_mentions(warning.unwrap(), &["left", "right", "default/w0"]);
}

#[tokio::test(start_paused = true)]
async fn two_keys_that_feed_each_other_through_two_objects_are_slowed() {
    let reconcile: Hook = hook!(|_, cx, runs| {
        let name = cx.key().name();
        let other = if name == "w0" { "w1" } else { "w0" };
        cx.get::<ConfigMap>(key(other)).await?;
        cx.apply(holding(name, runs.count(name))).await?
    });
    let (manager, runs) = slow_world(2).start(reconcile, |c| c).await;
    wait(14).await;
    assert!(runs.take().len() <= 80);
    assert!(slowed(&manager) >= 1.0);
}

/// `w0` sums up what the others write. With the size 1 it starts them all, and otherwise each
/// starts the next.
#[tokio::test(start_paused = true)]
async fn a_long_chain_and_a_parent_of_many_are_no_loops() {
    let reconcile: Hook = hook!(|widget, cx, _| {
        let number: i64 = cx.key().name()[1..].parse()?;
        if number == 0 {
            cx.apply(map("m0")).await?;
            let written = cx.list(Query::<ConfigMap>::all()).await?;
            return Ok(cx
                .set_status(noted(written.len()))
                .await
                .map(|()| Action::done())?);
        }
        let awaited = if widget.spec.size == 1 { 0 } else { number - 1 };
        if cx
            .get::<ConfigMap>(key(&format!("m{awaited}")))
            .await?
            .is_some()
        {
            tokio::time::sleep(millis(5)).await;
            cx.apply(map(&format!("m{number}"))).await?;
        }
    });
    for size in [0, 1] {
        let world = slow_world(0);
        for number in 0..100 {
            world.put(&format!("w{number}"), size);
        }
        let (manager, _) = world.start(reconcile, |c| c.workers(2)).await;
        wait(1).await;
        let summary = world.widget("w0").unwrap().status.unwrap().note.unwrap();
        assert_eq!((&*summary, slowed(&manager)), ("100", 0.0), "size {size}");
    }
}

/// `w0` creates the next ConfigMap when the last one is answered, and `w1` answers them.
#[tokio::test(start_paused = true)]
async fn a_parent_that_takes_its_children_in_turn_is_no_loop() {
    let reconcile: Hook = hook!(|_, cx, _| {
        let maps = cx.list(Query::<ConfigMap>::all()).await?;
        let open = maps.iter().find(|map| map.data.is_none());
        match (cx.key().name(), open) {
            ("w0", None) if maps.len() < 100 => {
                cx.apply(map(&format!("m{}", maps.len()))).await?;
                cx.set_status(noted(maps.len() + 1)).await?;
            }
            ("w1", Some(open)) => drop(cx.apply(holding(open.key().name(), "done")).await?),
            _ => {}
        }
    });
    let world = slow_world(2);
    let (manager, _) = world.start(reconcile, |c| c).await;
    let created = world.cluster.list::<ConfigMap>().len();
    assert_eq!((created, slowed(&manager)), (100, 0.0));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_creates_what_another_deletes_is_slowed() {
    let reconcile: Hook = hook!(|_, cx, _| {
        match (cx.key().name(), cx.get::<ConfigMap>(key("m")).await?) {
            ("w0", None) => drop(cx.apply(map("m")).await?),
            ("w1", Some(found)) => drop(cx.delete(&*found).await?),
            _ => {}
        }
    });
    let (manager, runs) = slow_world(2).start(reconcile, |c| c).await;
    wait(14).await;
    assert!(runs.take().len() <= 100);
    assert!(slowed(&manager) >= 1.0);
}
