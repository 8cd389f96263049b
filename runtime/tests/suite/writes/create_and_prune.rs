//! `create_owned` and `prune`.

use std::time::Duration;

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Pod, Secret},
};
use serde_json::json;
use trimtab::{ErrorKind, prelude::*};

use crate::{probe::*, server::*, world::*};

on_both_servers!(
    only_a_complete_pass_prunes_and_only_its_own_children,
    what_a_run_has_tried_to_write_is_kept,
    a_child_that_has_been_orphaned_meanwhile_is_not_pruned,
    a_pruned_job_takes_its_pods_along,
    a_password_is_made_once,
    a_password_that_the_selector_hides_is_made_once,
    an_object_that_exists_is_returned_as_it_is_unless_it_is_anothers,
);

const MAPS_BY_SIZE: Hook = hook!(|widget, cx, runs| {
    if widget.spec.size < 0 {
        runs.note("paused");
        return Ok(Action::done());
    }
    for number in 0..widget.spec.size {
        cx.apply_owned(map(&format!("{}{number}", cx.key().name())))
            .await?;
    }
    cx.prune::<ConfigMap>().await?;
});

async fn only_a_complete_pass_prunes_and_only_its_own_children(mut server: Server) {
    let maps = server.of::<ConfigMap>();
    let mode = server.mode;
    let owner = server.put("a", 3).await;
    server.put("b", 1).await;
    let owned = json!({"metadata": {"ownerReferences": [reference_to(&owner)]}});
    maps.apply_as("other-controller", "theirs", owned).await;
    maps.apply_as("probe", "unowned", json!({"data": {"a": "b"}}))
        .await;
    let (manager, _) = server
        .start_under_rbac(MAPS_BY_SIZE, IDLE, |it| owning::<_, ConfigMap>(mode, it))
        .await;
    maps.exists("a2").await;
    maps.exists("b0").await;

    drop(manager);
    server.put("a", -1).await;
    let (manager, runs) = server.start(MAPS_BY_SIZE, |it| it.owns::<ConfigMap>(None));
    runs.reach("paused", 1).await;
    server.settle().await;
    assert_eq!(maps.names().await.len(), 6);

    server.put("a", 1).await;
    maps.gone("a2").await;
    server.settle().await;
    assert_eq!(maps.names().await, ["a0", "b0", "theirs", "unowned"]);
    assert_eq!(manager.errors(), 0.0);
}

async fn what_a_run_has_tried_to_write_is_kept(server: Server) {
    let first = script!(Widget, |_, cx| {
        for name in ["created", "failed", "stale"] {
            cx.apply_owned(map(name)).await.unwrap();
        }
        let error = cx.prune::<Secret>().await.unwrap_err();
        assert!(
            error.to_string().contains("add it to `owns(..)`"),
            "{error}"
        );
    });
    server.inside(|controller| controller, first).await;
    let second = script!(Widget, |_, cx| {
        cx.create_owned(map("created")).await.unwrap();
        let invalid = named::<ConfigMap>("failed", json!({"data": {"not a key": ""}}));
        cx.apply_owned(invalid).await.unwrap_err();
        cx.prune::<ConfigMap>().await.unwrap();
    });
    server.inside(|controller| controller, second).await;
    assert_eq!(
        server.of::<ConfigMap>().names().await,
        ["created", "failed"]
    );
}

async fn a_child_that_has_been_orphaned_meanwhile_is_not_pruned(server: Server) {
    let first = script!(Widget, |_, cx| {
        cx.apply_owned(map("changed")).await.unwrap();
        cx.apply_owned(map("orphaned")).await.unwrap();
    });
    server.inside(|controller| controller, first).await;
    let second = script!(Widget, |server, cx| {
        server.link.lag("configmaps", HELD);
        let maps = server.of::<ConfigMap>();
        maps.patch("changed", json!({"data": {"by": "another"}}))
            .await;
        maps.patch("orphaned", json!({"metadata": {"ownerReferences": null}}))
            .await;
        cx.prune::<ConfigMap>().await.unwrap();
        assert_eq!(maps.names().await, ["orphaned"]);
        server.link.lag("configmaps", Duration::ZERO);
    });
    server.inside(|controller| controller, second).await;
}

async fn a_pruned_job_takes_its_pods_along(server: Server) {
    let mode = server.mode;
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
    let first = script!(Widget, |server, cx| {
        let job = named::<Job>("job", json!({"spec": {"template": {"spec": pod}}}));
        let job = json!(cx.create_owned(job).await.unwrap());
        let content = json!({"metadata": {"ownerReferences": [reference_to(&job)]}, "spec": pod});
        server.of::<Pod>().create("pod", content).await;
    });
    server.inside(|it| owning::<_, Job>(mode, it), first).await;
    let second = script!(Widget, |_, cx| { cx.prune::<Job>().await.unwrap() });
    server.inside(|it| owning::<_, Job>(mode, it), second).await;
    server.of::<Pod>().gone("pod").await;
}

const PASSWORD: Hook = hook!(|widget, cx, runs| {
    let fresh = named::<Secret>(
        "password",
        json!({"stringData": {"value": widget.spec.size.to_string()}}),
    );
    let secret = cx.create_owned(fresh).await?;
    runs.note(format!(
        "got {}",
        String::from_utf8(secret.data.unwrap()["value"].0.clone())?
    ));
    cx.prune::<Secret>().await?;
});

async fn check_made_once(mut server: Server, labels: &str) {
    let mode = server.mode;
    let adjust = |it| owning::<_, Secret>(mode, it).cache::<Secret>(|watch| watch.labels(labels));
    server.put("a", 1).await;
    let (manager, runs) = server.start_under_rbac(PASSWORD, IDLE, adjust).await;
    runs.reach("got 1", 1).await;

    drop(manager);
    server.put("a", 2).await;
    let server = server.as_admin();
    let (manager, runs) = server.start(PASSWORD, adjust);
    runs.reach("got 1", 1).await;
    server.link.take();
    server.put("a", 3).await;
    runs.reach("got 1", 2).await;
    assert!(
        server.link.writes().is_empty(),
        "{:?}",
        server.link.writes()
    );
    assert_eq!(
        server.of::<Secret>().get("password").await["data"]["value"],
        "MQ=="
    );
    assert_eq!(manager.errors(), 0.0);
}

async fn a_password_is_made_once(server: Server) {
    check_made_once(server, "").await;
}

async fn a_password_that_the_selector_hides_is_made_once(server: Server) {
    check_made_once(server, "shown").await;
}

async fn an_object_that_exists_is_returned_as_it_is_unless_it_is_anothers(server: Server) {
    let body = script!(Widget, |server, cx| {
        // The cache does not know of either.
        server.link.lag("configmaps", HELD);
        let maps = server.of::<ConfigMap>();
        let provided = maps
            .create("provided", json!({"data": {"by": "user"}}))
            .await;
        let found = cx.create_owned(named::<ConfigMap>(
            "provided",
            json!({"data": {"by": "us"}}),
        ));
        assert_eq!(json!(found.await.unwrap().data), provided["data"]);
        assert_eq!(maps.get("provided").await, provided);

        let other = server
            .of::<Gadget>()
            .create("other", json!({"spec": {}}))
            .await;
        maps.create(
            "taken",
            json!({"metadata": {"ownerReferences": [reference_to(&other)]}}),
        )
        .await;
        assert_eq!(
            cx.create_owned(map("taken")).await.unwrap_err().kind(),
            ErrorKind::NotOwner
        );
    });
    server.inside(|controller| controller, body).await;
}
