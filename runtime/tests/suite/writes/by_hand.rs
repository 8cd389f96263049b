//! Deletions, for programs that make their own owner references or keep their own finalizer.

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Resource, api::DeleteParams};
use serde_json::json;
use trimtab::prelude::*;

use super::deletion_policies::{OURS, Situation, is_orphan, keeps_its_orphan, restless};
use crate::{probe::*, server::*, world::*};

on_both_servers![
    an_owner_reference_that_was_made_by_hand_is_not_put_back,
    a_reference_by_hand_is_not_put_back_on_an_object_that_was_read,
    a_reference_by_hand_is_not_put_back_on_a_kind_that_is_not_owned,
    a_reference_by_hand_is_not_put_back_after_the_deletion,
    a_collected_dependent_that_has_no_controller_is_not_created_again,
    a_finalizer_that_is_kept_by_hand_can_create_what_it_once_deleted,
    a_finalizer_that_is_kept_by_hand_can_have_a_new_child,
    a_finalizer_that_is_kept_by_hand_can_replace_its_child_and_adopts_no_orphan,
];

fn secret_of(owner: &Widget, name: &str) -> Secret {
    let mut metadata = map(name).metadata;
    metadata.owner_references = Some(Vec::from_iter(owner.owner_ref(&())));
    Secret {
        metadata,
        ..Default::default()
    }
}

async fn an_owner_reference_that_was_made_by_hand_is_not_put_back(server: Server) {
    let reconcile: Hook = hook!(|widget, cx, _| {
        let mut child = map("child");
        child.metadata.owner_references = Some(Vec::from_iter(widget.controller_owner_ref(&())));
        cx.apply(child).await?
    });
    keeps_its_orphan(&server, reconcile).await;
}

async fn a_reference_by_hand_is_not_put_back_on_an_object_that_was_read(server: Server) {
    let with_version: Hook = hook!(|widget, cx, _| {
        let stored = cx.api::<ConfigMap>().get_opt("child").await?;
        let mut child = stored.unwrap_or_else(|| map("child"));
        child.metadata.owner_references = Some(Vec::from_iter(widget.controller_owner_ref(&())));
        cx.apply(child).await?
    });
    let with_uid: Hook = hook!(|widget, cx, _| {
        let stored = cx.api::<ConfigMap>().get_opt("child").await?;
        let mut child = stored.unwrap_or_else(|| map("child"));
        child.metadata.resource_version = None;
        child.metadata.owner_references = Some(Vec::from_iter(widget.owner_ref(&())));
        cx.apply(child).await?
    });
    keeps_its_orphan(&server, with_version).await;
    keeps_its_orphan(&server, with_uid).await;
}

async fn a_reference_by_hand_is_not_put_back_on_a_kind_that_is_not_owned(server: Server) {
    let reconcile: Hook = hook!(|widget, cx, _| { cx.apply(secret_of(&widget, "child")).await? });
    let play = async |verbs: &[&str], options: DeleteParams, stays: bool| {
        let server = server.sibling().await;
        let (widgets, secrets) = (server.of::<Widget>(), server.of::<Secret>());
        server.put("a", 1).await;
        let (manager, runs) =
            server.start(reconcile, |c| restless(c).writes::<Secret>(verbs, None));
        runs.reach("a", 5).await;
        assert!(!is_orphan(&secrets.exists("child").await));

        server.link.lag("widgets", HELD);
        widgets.delete_with("a", &options).await;
        widgets.gone("a").await;
        if !stays {
            secrets.gone("child").await;
        }
        runs.reach("a", runs.count("a") + 5).await;
        let child = secrets.find("child").await;
        assert_eq!(child.as_ref().map(is_orphan), stays.then_some(true));
        assert_eq!((server.link.count(201), manager.errors()), (1, 0.0));
    };
    for verbs in [&[][..], &["create", "patch"]] {
        join_all([
            play(verbs, DeleteParams::orphan(), true),
            play(verbs, DeleteParams::background(), false),
        ])
        .await;
    }
}

async fn a_reference_by_hand_is_not_put_back_after_the_deletion(server: Server) {
    let both: Hook = hook!(|widget, cx, runs| {
        cx.apply(secret_of(&widget, "child")).await?;
        runs.note("applied");
    });
    server.put("a", 1).await;
    let (manager, runs) = server.start_with_ending(both, both, |c| {
        c.writes::<Secret>(&[], None)
            .on_deleted()
            .predicate(Predicate::generation())
    });
    runs.reach("applied", 1).await;
    server
        .of::<Widget>()
        .delete_with("a", &DeleteParams::orphan())
        .await;
    server.of::<Widget>().gone("a").await;
    runs.reach("deleted a", 1).await;
    server.settle().await;
    assert!(is_orphan(&server.of::<Secret>().get("child").await));
    assert_eq!(manager.errors(), 0.0);
}

async fn a_collected_dependent_that_has_no_controller_is_not_created_again(server: Server) {
    let reconcile: Hook = hook!(|widget, cx, _| {
        let mut child = map("child");
        child.metadata.owner_references = Some(Vec::from_iter(widget.owner_ref(&())));
        cx.apply(child).await?
    });
    let situation = Situation {
        has_foreign_finalizer: false,
        held_watches: &["widgets"],
        child_selector: "",
    };
    situation
        .play(&server, reconcile, &DeleteParams::background())
        .await;
    server.of::<ConfigMap>().gone("child").await;
}

async fn a_finalizer_that_is_kept_by_hand_can_create_what_it_once_deleted(server: Server) {
    let reconcile: Hook = hook!(|widget, cx, _| {
        if widget.is_terminating() || widget.spec.size == 1 {
            cx.apply_owned(map("backup")).await?;
        } else if let Some(backup) = cx.get::<ConfigMap>(cx.key().sibling("backup")).await? {
            cx.delete(&*backup).await?;
        }
    });
    let (widgets, maps) = (server.of::<Widget>(), server.of::<ConfigMap>());
    server.put("a", 1).await;
    widgets.set_finalizers("a", &[OURS]).await;
    let _running = server.start(reconcile, |c| c.owns::<ConfigMap>(None));
    maps.exists("backup").await;
    server.put("a", 2).await;
    maps.gone("backup").await;
    server.settle().await;
    widgets.delete("a").await;
    maps.exists("backup").await;
}

async fn a_finalizer_that_is_kept_by_hand_can_have_a_new_child(server: Server) {
    let reconcile: Hook = hook!(|widget, cx, _| {
        let name = if widget.is_terminating() {
            "backup"
        } else {
            "child"
        };
        cx.apply_owned(map(name)).await?
    });
    for options in [DeleteParams::background(), DeleteParams::foreground()] {
        let server = server.sibling().await;
        let (widgets, maps) = (server.of::<Widget>(), server.of::<ConfigMap>());
        server.put("a", 1).await;
        widgets.set_finalizers("a", &[OURS]).await;
        let _running = server.start(reconcile, |c| c.owns::<ConfigMap>(None));
        maps.exists("child").await;
        widgets.delete_with("a", &options).await;
        assert!(!is_orphan(&maps.exists("backup").await));
    }
}

async fn a_finalizer_that_is_kept_by_hand_can_replace_its_child_and_adopts_no_orphan(
    server: Server,
) {
    let reconcile: Hook = hook!(|widget, cx, _| {
        cx.apply_owned(map("child")).await?;
        if widget.is_terminating() {
            cx.apply(secret_of(&widget, "key")).await?;
            let backup = cx.apply_owned(map("backup")).await?;
            if backup.data.is_some() {
                cx.delete(&backup).await?;
            }
        }
    });
    let (widgets, maps) = (server.of::<Widget>(), server.of::<ConfigMap>());
    let start = async |name: &str, options: DeleteParams| {
        server.put(name, 1).await;
        widgets.set_finalizers(name, &[OURS]).await;
        let (manager, _) = server.start(reconcile, |c| {
            c.owns::<ConfigMap>(None).writes::<Secret>(&[], None)
        });
        maps.when("child", |child| !is_orphan(child)).await;
        server.settle().await;
        widgets.delete_with(name, &options).await;
        manager
    };
    let manager = start("a", DeleteParams::orphan()).await;
    let first = maps.exists("backup").await;
    maps.patch("backup", json!({"data": {"failed": ""}})).await;
    maps.when("backup", |backup| {
        backup["metadata"]["uid"] != first["metadata"]["uid"]
    })
    .await;
    assert!(!is_orphan(&server.of::<Secret>().get("key").await));
    assert!(is_orphan(&maps.get("child").await));
    manager.stop().await;
    widgets.set_finalizers("a", &[]).await;
    widgets.gone("a").await;

    // A collected child stays away, so this `reconcile` never gets as far as its finalizer.
    let _manager = start("b", DeleteParams::foreground()).await;
    until("it is logged", async || {
        logs().contains("keeps a finalizer by hand")
    })
    .await;
    assert_eq!(maps.find("child").await, None);
}
