//! `apply_owned` while the owner lives.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{
    Resource,
    core::{ApiResource, DynamicObject, PartialObjectMeta},
};
use serde_json::{Value, json};
use trimtab::{Watch, prelude::*};

use crate::{probe::*, server::*, world::*};

on_both_servers![
    apply_owned_forces_its_fields_and_removes_those_it_dropped,
    apply_owned_refuses_another_owners_child_even_unseen_and_takes_it_when_it_goes,
    a_reference_by_hand_moves_a_child_to_another_owner,
    a_uid_by_hand_does_not_make_a_stale_cache_a_conflict,
    a_dependent_is_read_by_get_only_where_that_is_granted,
    a_child_that_cannot_be_right_is_refused_before_any_request,
    a_child_that_is_deleted_or_disowned_is_repaired,
    a_change_that_the_cache_has_not_seen_does_not_stand_in_the_way,
    a_child_outside_the_selector_is_reported_once,
    a_child_in_a_terminating_namespace_is_a_quiet_wait,
    a_kind_that_is_known_only_at_run_time_is_reconciled,
    an_idle_owner_costs_no_record,
];

fn owner_name(child: &Value) -> &Value {
    &child["metadata"]["ownerReferences"][0]["name"]
}

async fn apply_owned_forces_its_fields_and_removes_those_it_dropped(server: Server) {
    let owner = server.put("a", 1).await;
    let maps = server.of::<ConfigMap>();
    maps.create("child", json!({"data": {"k1": "theirs", "other": "stays"}}))
        .await;
    let reconcile: Hook = hook!(|widget, cx, _| {
        let data = Some([(format!("k{}", widget.spec.size), "ours".into())].into());
        cx.apply_owned(ConfigMap {
            data,
            ..map("child")
        })
        .await?
    });
    let _running = server.start(reconcile, |c| {
        c.owns::<PartialObjectMeta<ConfigMap>>(None)
            .cache::<PartialObjectMeta<ConfigMap>>(|watch| watch)
    });
    let child = maps
        .when("child", |child| child["data"]["k1"] == "ours")
        .await;
    assert_eq!(child["data"], json!({"k1": "ours", "other": "stays"}));
    assert_eq!(
        child["metadata"]["ownerReferences"][0]["uid"],
        owner["metadata"]["uid"]
    );
    let managers = child["metadata"]["managedFields"].as_array().unwrap();
    assert!(managers.iter().any(|entry| entry["manager"] == "probe"));

    server.put("a", 2).await;
    let child = maps
        .when("child", |child| child["data"]["k2"] == "ours")
        .await;
    assert_eq!(child["data"], json!({"k2": "ours", "other": "stays"}));
}

async fn apply_owned_refuses_another_owners_child_even_unseen_and_takes_it_when_it_goes(
    server: Server,
) {
    let reconcile: Hook = hook!(|_, cx, runs| {
        if let Err(error) = cx.apply_owned(map("shared")).await {
            runs.note(format!("{:?}", error.kind()));
        }
    });
    for selector in ["", "hides=the-child"] {
        let server = server.sibling().await;
        let maps = server.of::<ConfigMap>();
        server.put("a", 1).await;
        let (_manager, runs) = server.start(reconcile, |c| {
            c.owns::<ConfigMap>(None)
                .cache::<ConfigMap>(|watch| watch.labels(selector))
        });
        maps.exists("shared").await;
        runs.reach("a", if selector.is_empty() { 2 } else { 1 })
            .await;
        server.settle().await;
        runs.take();

        server.put("b", 1).await;
        runs.reach("NotOwner", 1).await;
        server.settle().await;
        assert_eq!(runs.take(), ["b", "NotOwner"]);
        assert_eq!(owner_name(&maps.get("shared").await), "a");

        server.of::<Widget>().delete("a").await;
        if selector.is_empty() {
            maps.when("shared", |child| owner_name(child) == "b").await;
        }
    }
}

async fn a_reference_by_hand_moves_a_child_to_another_owner(server: Server) {
    let reconcile: Hook = hook!(|widget, cx, _| {
        if widget.spec.size > 0 {
            let mut child = map("shared");
            child.metadata.owner_references =
                Some(Vec::from_iter(widget.controller_owner_ref(&())));
            cx.apply(child).await?;
        }
    });
    let maps = server.of::<ConfigMap>();
    let (manager, _) = server.start(reconcile, |c| c.owns::<ConfigMap>(None));
    for owner in ["a", "b"] {
        server.put(owner, 1).await;
        maps.when("shared", |child| owner_name(child) == owner)
            .await;
        server.put(owner, 0).await;
    }
    assert_eq!(manager.errors(), 0.0);
}

async fn a_uid_by_hand_does_not_make_a_stale_cache_a_conflict(server: Server) {
    server
        .inside(
            |c| c,
            script!(|server, cx| {
                let mut child = cx.apply_owned(map("child")).await.unwrap();
                cx.get::<ConfigMap>(cx.key().sibling("child"))
                    .await
                    .unwrap();
                server.link.lag("configmaps", HELD);
                server
                    .of::<ConfigMap>()
                    .patch("child", json!({"data": {"theirs": ""}}))
                    .await;
                child.metadata.resource_version = None;
                cx.apply(child).await.unwrap();
                assert_eq!(server.link.count(409), 1);
            }),
        )
        .await;
}

async fn a_dependent_is_read_by_get_only_where_that_is_granted(server: Server) {
    let adjust = |c: Controller<_>| {
        c.writes::<Secret>(&["create", "patch"], None)
            .writes::<Secret>(&["get"], Some(&["elsewhere"]))
    };
    server
        .inside(
            adjust,
            script!(|server, cx| {
                let owner = reference_to(&server.of::<Widget>().get("a").await);
                let secret = json!({"metadata": {"name": "s", "ownerReferences": [owner]}});
                cx.apply::<Secret>(serde_json::from_value(secret).unwrap())
                    .await
                    .unwrap();
                let methods: Vec<_> = server
                    .link
                    .requests()
                    .into_iter()
                    .map(|request| request.method)
                    .collect();
                // The dry run, the question about the owner, and the apply.
                assert_eq!(methods, ["PATCH", "GET", "PATCH"]);
            }),
        )
        .await;
}

async fn a_child_that_cannot_be_right_is_refused_before_any_request(server: Server) {
    server
        .inside(
            |c| c,
            script!(|server, cx| {
                let mut elsewhere = map("x");
                elsewhere.metadata.namespace = Some("kube-system".into());
                let secret = Secret {
                    metadata: map("x").metadata,
                    ..Default::default()
                };
                assert_mentions(
                    cx.apply_owned(elsewhere).await.unwrap_err(),
                    &["outside its namespace"],
                );
                assert_mentions(
                    cx.apply_owned(secret.clone()).await.unwrap_err(),
                    &["`owns(..)`"],
                );
                assert_mentions(
                    cx.delete(&secret).await.unwrap_err(),
                    &["cannot delete a Secret"],
                );
                assert_mentions(
                    cx.apply(secret).await.unwrap_err(),
                    &["cannot patch a Secret; add it to `writes(..)`"],
                );
                assert_mentions(
                    cx.apply(ConfigMap::default()).await.unwrap_err(),
                    &["needs a name"],
                );
                assert_mentions(
                    cx.apply(map("../secrets/x")).await.unwrap_err(),
                    &["not a valid name"],
                );

                cx.apply(map("x?dryRun=All")).await.unwrap_err();
                let writes = server.link.writes();
                assert_eq!(writes.len(), 1);
                assert!(writes[0].path.ends_with("/configmaps/x%3FdryRun%3DAll"));
            }),
        )
        .await;
}

async fn a_child_that_is_deleted_or_disowned_is_repaired(server: Server) {
    server.put("a", 1).await;
    let reconcile: Hook = hook!(|_, cx, _| { cx.apply_owned(map("child")).await? });
    let (manager, _) = server.start(reconcile, |c| {
        c.owns::<ConfigMap>(Some(Predicate::labels()))
    });
    let maps = server.of::<ConfigMap>();
    let first = maps.exists("child").await;
    maps.delete("child").await;
    assert_ne!(
        maps.exists("child").await["metadata"]["uid"],
        first["metadata"]["uid"]
    );

    maps.patch("child", json!({"metadata": {"ownerReferences": null}}))
        .await;
    let adopted = maps.when("child", |child| owner_name(child) == "a").await;
    assert_eq!(
        adopted["metadata"]["ownerReferences"],
        first["metadata"]["ownerReferences"]
    );
    assert_eq!(manager.errors(), 0.0);
}

async fn a_change_that_the_cache_has_not_seen_does_not_stand_in_the_way(server: Server) {
    server
        .inside(
            |c| c,
            script!(|server, cx| {
                cx.apply_owned(map("child")).await.unwrap();
                cx.get::<ConfigMap>(cx.key().sibling("child"))
                    .await
                    .unwrap()
                    .unwrap();
                server.link.lag("configmaps", HELD);
                server
                    .of::<ConfigMap>()
                    .patch("child", json!({"data": {"theirs": ""}}))
                    .await;
                let data = Some([("ours".into(), String::new())].into());
                let stored = cx
                    .apply_owned(ConfigMap {
                        data,
                        ..map("child")
                    })
                    .await
                    .unwrap();
                assert_eq!(json!(stored.data), json!({"theirs": "", "ours": ""}));
            }),
        )
        .await;
}

async fn a_child_outside_the_selector_is_reported_once(server: Server) {
    let adjust = |c: Controller<_>| c.cache::<ConfigMap>(|watch| watch.labels("app=shop"));
    server
        .inside(
            adjust,
            script!(|_, cx| {
                let warnings = || logs().matches("will not be repaired").count();
                let mut labelled = map("labelled");
                labelled.metadata.labels = Some([("app".into(), "shop".into())].into());
                cx.apply_owned(labelled).await.unwrap();
                assert_eq!(warnings(), 0);
                for name in ["bare", "bare", "other"] {
                    cx.apply_owned(map(name)).await.unwrap();
                }
                assert_eq!(warnings(), 1);
                assert_mentions(logs(), &["/bare", "app=shop"]);
            }),
        )
        .await;
}

async fn a_child_in_a_terminating_namespace_is_a_quiet_wait(server: Server) {
    // The owner is in another namespace, so that it is not being deleted itself.
    let doomed = server.sibling().await;
    doomed
        .of::<ConfigMap>()
        .create(
            "hold",
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        )
        .await;
    doomed.of::<Namespace>().delete(&doomed.namespace).await;
    // The server's admission learns of the deletion from a cache of its own.
    doomed
        .of::<ConfigMap>()
        .when("hold", |map| {
            map["metadata"]["deletionTimestamp"].is_string()
        })
        .await;
    server.put(&doomed.namespace, 1).await;
    let reconcile: Hook = hook!(|_, cx, _| {
        let mut child = map("child");
        child.metadata.namespace = Some(cx.key().name().to_owned());
        cx.apply(child).await?
    });
    let (manager, runs) = server.start(reconcile, |c| c);
    runs.reach(&doomed.namespace, 2).await;
    assert!(runs.gaps(&doomed.namespace)[0] >= 5000);
    assert!(server.link.count(403) > 0);
    assert_eq!((manager.errors(), manager.conflicts()), (0.0, 0.0));
    assert!(
        !logs().contains("WARN") && !logs().contains("ERROR"),
        "{}",
        logs()
    );
}

#[derive(Reconciler)]
#[reconciler(kind = DynamicObject, source = Watch::dynamic(self.0.clone()), owns(ConfigMap))]
pub(crate) struct AnyKind(pub(crate) ApiResource);

impl Reconcile<DynamicObject> for AnyKind {
    async fn reconcile(&self, object: Arc<DynamicObject>, cx: &Context<DynamicObject>) -> Outcome {
        cx.apply_owned(map("child")).await?;
        cx.set_status(noted(&object.data["spec"]["size"])).await?;
        Ok(Action::done())
    }
}

async fn a_kind_that_is_known_only_at_run_time_is_reconciled(server: Server) {
    assert_eq!(AnyKind::NAME, "any-kind");
    server.put("a", 5).await;
    let _manager = server.run(AnyKind(ApiResource::erase::<Widget>(&())));
    server
        .of::<Widget>()
        .when("a", |widget| widget["status"]["note"] == "5")
        .await;
    let maps = server.of::<ConfigMap>();
    maps.delete("child").await;
    maps.exists("child").await;
    assert_eq!(maps.list().await.len(), 1);
}

async fn an_idle_owner_costs_no_record(server: Server) {
    server.put("a", 1).await;
    let reconcile: Hook = hook!(|_, cx, _| {
        if cx.scan(Query::<ConfigMap>::all()).await?.is_empty() {
            cx.apply_owned(map("child")).await?;
        }
    });
    let (manager, _) = server.start(reconcile, |c| c.owns::<ConfigMap>(None));
    let maps = server.of::<ConfigMap>();
    for _ in 0..2 {
        maps.exists("child").await;
        let records = || manager.metric("trimtab_controller_key_records", "");
        until("no record is left", async || records() == 0.0).await;
        maps.delete("child").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_that_comes_and_goes_between_two_lists_is_repaired() {
    let reconcile: Hook = hook!(|widget, cx, _| {
        match widget.spec.size {
            1 => drop(cx.apply_owned(map("child")).await?),
            2 => drop(cx.apply_owned(map("child")).shared().await?),
            _ => {}
        }
    });
    for size in [1, 2] {
        let world = World::new(Mode::Default, trimtab_testing::StreamingLists::Served);
        world.put("a", 0);
        let (_manager, _) = world
            .start(reconcile, |it| it.owns::<ConfigMap>(None))
            .await;
        world.link.hold("configmaps");
        world.put("a", size);
        wait(1).await;
        world
            .while_disconnected(|| {
                world
                    .cluster
                    .delete::<ConfigMap>("default", "child")
                    .unwrap()
            })
            .await;
        world.link.release("configmaps");
        wait(60).await;
        assert_eq!(world.cluster.list::<ConfigMap>().len(), 1, "{size}");
    }
}
