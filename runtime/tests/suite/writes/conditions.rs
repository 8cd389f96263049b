//! `set_condition`, and showing a failure.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};
use trimtab::prelude::*;
use trimtab_testing::{Fault, TestManager};

use crate::{probe::*, server::*, world::*};

on_both_servers!(
    one_condition_is_set_and_the_rest_stays,
    a_kind_with_conditions_of_its_own_gets_what_it_has_room_for,
    a_type_that_lacks_the_conditions_erases_none,
    a_failure_a_panic_and_a_timeout_show_until_a_reconcile_succeeds,
);
in_each_mode!(
    the_hook_can_inspect_a_failure_and_hears_of_no_conflict,
    a_terminal_failure_is_retried_until_it_shows_and_showing_it_shortens_no_backoff,
    a_failure_can_say_when_to_retry,
);

fn theirs() -> Value {
    json!({"type": "Theirs", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"})
}

async fn one_condition_is_set_and_the_rest_stays(server: Server) {
    server.put("a", 1).await;
    server
        .of::<Widget>()
        .patch_status("a", json!({"note": "kept", "conditions": [theirs()]}))
        .await;
    let body = script!(Widget, |server, cx| {
        cx.set_condition("Ready", false, "Starting", "")
            .await
            .unwrap();
        cx.set_condition("Backed", None, "Unknown", "")
            .await
            .unwrap();
        cx.set_condition("Ready", true, "Up", "all").await.unwrap();
        cx.set_condition("Ready", true, "Up", "all").await.unwrap();
        assert_eq!(server.link.writes().len(), 3);
    });
    server.inside(|controller| controller, body).await;
    let status = server.of::<Widget>().get("a").await["status"].take();
    let conditions = status["conditions"].as_array().unwrap();
    assert_eq!(
        (&status["note"], &conditions[0], conditions.len()),
        (&json!("kept"), &theirs(), 3)
    );
    assert_eq!(
        (
            &conditions[1]["reason"],
            &conditions[1]["observedGeneration"]
        ),
        (&json!("Up"), &json!(1))
    );
}

async fn a_kind_with_conditions_of_its_own_gets_what_it_has_room_for(server: Server) {
    let deployments = server.of::<Deployment>();
    deployments
        .create("web", json!({"spec": workload("web")}))
        .await;
    let body = script!(Deployment, |server, cx| {
        for _ in 0..2 {
            cx.set_condition("Scanned", true, "Clean", "no findings")
                .await
                .unwrap();
        }
        assert_eq!(server.link.writes().len(), 1);
    });
    server
        .reconciling::<Deployment>(|controller| controller, body)
        .await;
    assert_eq!(
        deployments.get("web").await["status"]["conditions"][0]["reason"],
        "Clean"
    );
}

async fn a_type_that_lacks_the_conditions_erases_none(server: Server) {
    let fleets = server.of::<Fleet>();
    fleets.create(&server.namespace, json!({"spec": {}})).await;
    fleets
        .patch_status(&server.namespace, json!({"conditions": [theirs()]}))
        .await;
    let body = script!(SlimFleet, |server, cx| {
        for _ in 0..2 {
            cx.set_condition("Ours", true, "Set", "").await.unwrap();
        }
        assert_eq!(server.link.writes().len(), 1);
    });
    server
        .reconciling::<SlimFleet>(|controller| controller, body)
        .await;
    let conditions = fleets.get(&server.namespace).await["status"]["conditions"].take();
    assert_eq!(
        (&conditions[0], &conditions[1]["type"]),
        (&theirs(), &json!("Ours"))
    );
}

const ENDS_BY_SIZE: Hook = hook!(|widget, _, _| {
    match widget.spec.size {
        1 => return Err("the disk is full".into()),
        2 => panic!("hunter2"),
        3 => std::future::pending().await,
        4 => return Err(Failure::terminal("it never will")),
        5 => return Err(Failure::from("busy").retry_after(seconds(7))),
        _ => {}
    }
});

async fn a_failure_a_panic_and_a_timeout_show_until_a_reconcile_succeeds(mut server: Server) {
    let widgets = server.of::<Widget>();
    let adjust = |it: Controller<_>| {
        it.failure_condition("Ready")
            .timeout(Duration::from_millis(500))
    };
    let _manager = server.start_under_rbac(ENDS_BY_SIZE, IDLE, adjust).await;
    for (size, reason, message) in [
        (1, "ReconcileFailed", "the disk is full"),
        (2, "ReconcilePanicked", "the reconcile panicked"),
        (
            3,
            "ReconcileTimedOut",
            "the reconcile timed out after 500ms",
        ),
        (4, "ReconcileFailed", "it never will"),
    ] {
        server.put("a", size).await;
        let shown =
            |widget: &Value| widget["status"]["conditions"][0]["observedGeneration"] == size;
        let condition = widgets.when("a", shown).await["status"]["conditions"][0].take();
        assert_eq!(
            [
                &condition["status"],
                &condition["reason"],
                &condition["message"]
            ],
            ["False", reason, message]
        );
    }
    server.put("a", 0).await;
    widgets
        .when("a", |widget| widget["status"]["conditions"] == json!([]))
        .await;
}

#[derive(Reconciler)]
#[reconciler(kind = Widget, on_failure, timeout = "1s")]
struct Inspecting(Runs);

impl Reconcile<Widget> for Inspecting {
    async fn reconcile(&self, widget: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        if cx.key().name() == "status" {
            cx.set_status(noted("set")).await?;
        }
        ENDS_BY_SIZE(widget, cx, &self.0).await
    }
}

impl OnFailure<Widget> for Inspecting {
    async fn on_failure(
        &self,
        widget: Arc<Widget>,
        failure: &Failure,
        _: &Context<Widget>,
    ) -> Result<(), Failure> {
        let cause = match failure.downcast_ref::<kube::Error>() {
            Some(kube::Error::Api(status)) => status.code.to_string(),
            _ if failure.is_panic() => "panic".to_owned(),
            _ if failure.is_timeout() => "timeout".to_owned(),
            _ => failure.to_string(),
        };
        self.0.note(format!("{} {cause}", widget.key().name()));
        panic!("a hook's panic fails no other key");
    }
}

async fn the_hook_can_inspect_a_failure_and_hears_of_no_conflict(world: World) {
    let runs = Runs::default();
    let mut codes = vec![403, 409];
    world.link.intercept(move |request| {
        if request.is_write() {
            codes.pop().map(Fault::Status)
        } else {
            None
        }
    });
    for (name, size) in [("status", 0), ("a", 1), ("b", 2), ("c", 3)] {
        world.put(name, size);
    }
    let _manager = TestManager::start(world.link.manager().controller(Inspecting(runs.clone())));
    wait(40).await;
    let mut heard = runs.take();
    heard.sort();
    heard.dedup();
    assert_eq!(
        heard,
        ["a the disk is full", "b panic", "c timeout", "status 403"]
    );
}

async fn a_terminal_failure_is_retried_until_it_shows_and_showing_it_shortens_no_backoff(
    world: World,
) {
    world.fail(2, Fault::Status(500), |request| request.is_write());
    world.put("a", 4);
    let (_manager, runs) = world
        .start(ENDS_BY_SIZE, |it| it.failure_condition("Ready"))
        .await;
    wait(600).await;
    assert_eq!(
        world.widget("a").unwrap().status.unwrap().conditions[0].message,
        "it never will"
    );
    assert_eq!(runs.count("a"), 3);
}

async fn a_failure_can_say_when_to_retry(world: World) {
    world.put("a", 5);
    let (manager, runs) = world
        .start(ENDS_BY_SIZE, |it| it.failure_condition("Ready"))
        .await;
    wait(200).await;
    assert!(
        runs.gaps("a").iter().all(|gap| *gap == 7000),
        "{:?}",
        runs.gaps("a")
    );
    assert_eq!(errors(&manager), 29.0);
}

#[cfg(feature = "anyhow")]
#[test]
fn a_failure_becomes_an_anyhow_error() {
    let convert = || -> anyhow::Result<()> { Ok(Err(Failure::from("the cause"))?) };
    assert_eq!(convert().unwrap_err().to_string(), "the cause");
}
