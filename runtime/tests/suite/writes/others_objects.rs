//! `patch`, kinds that are known only at run time, and rights for one name.

use std::sync::Arc;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::ConfigMap,
    rbac::v1::{ClusterRole, RoleBinding},
};
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta};
use serde_json::json;
use trimtab::{ErrorKind, Watch, prelude::*};

use crate::{probe::*, server::*, world::*};

on_both_servers!(
    a_patch_changes_only_its_part_of_only_that_object,
    a_patch_of_the_reconciled_object_leaves_its_status_writable,
    a_patch_is_sent_if_the_cache_has_only_a_part_of_the_object,
    a_cleanup_does_not_trust_the_cache,
    a_dynamic_object_is_applied_owned_and_deleted,
    a_dynamic_kind_with_a_cache_is_skipped_and_pruned,
    a_role_can_be_bound_by_name_and_no_other,
);

async fn a_patch_changes_only_its_part_of_only_that_object(server: Server) {
    let deployments = server.of::<Deployment>();
    deployments
        .create(
            "web",
            json!({"metadata": {"labels": {"a": "b"}}, "spec": workload("web")}),
        )
        .await;
    let body = script!(Widget, |server, cx| {
        let read = async || {
            cx.get::<Deployment>(cx.key().sibling("web"))
                .await
                .unwrap()
                .unwrap()
        };
        let change = json!({"metadata": {"labels": {"a": null}}, "spec": {"replicas": 4}});
        let first = read().await;
        let stored = cx.patch(&*first, &change).await.unwrap();
        assert_eq!(
            (stored.spec.replicas, stored.metadata.labels),
            (Some(4), None)
        );
        cx.patch(&*read().await, &change).await.unwrap();
        assert_eq!(server.link.writes().len(), 1);

        let error = cx
            .patch(&*first, json!({"spec": {"replicaz": 1}}))
            .await
            .unwrap_err();
        assert!(error.to_string().contains("replicaz"), "{error}");
        assert_eq!(
            cx.patch(&*first, json!([])).await.unwrap_err().kind(),
            ErrorKind::Config
        );

        let error = cx
            .patch(&*first, json!({"status": {"replicas": 9}}))
            .await
            .unwrap_err();
        assert_mentions(error, &["ignored the `status`"]);

        let pause = json!({"spec": {"paused": true}});
        deployments.delete("web").await;
        cx.patch(&*first, &pause).await.unwrap_err();
        let successor = deployments
            .create("web", json!({"spec": workload("web")}))
            .await;
        cx.patch(&*first, &pause).await.unwrap_err();
        assert_eq!(deployments.get("web").await, successor);
    });
    server
        .inside(
            |it| {
                it.cache::<Deployment>(|watch| watch)
                    .writes::<Deployment>(&["patch"], None)
            },
            body,
        )
        .await;
}

async fn a_patch_of_the_reconciled_object_leaves_its_status_writable(server: Server) {
    let body = script!(Widget, |_, cx| {
        let widget = cx.get::<Widget>(cx.key().clone()).await.unwrap().unwrap();
        cx.patch(&*widget, json!({"spec": {"size": 9}}))
            .await
            .unwrap();
        cx.set_status(noted("patched")).await.unwrap();
    });
    server
        .inside(|it| it.writes::<Widget>(&["patch"], None), body)
        .await;
    let widget = server.of::<Widget>().get("a").await;
    assert_eq!(
        (&widget["spec"]["size"], &widget["status"]["note"]),
        (&json!(9), &json!("patched"))
    );
}

async fn a_patch_is_sent_if_the_cache_has_only_a_part_of_the_object(server: Server) {
    type Meta = PartialObjectMeta<ConfigMap>;
    let maps = server.of::<ConfigMap>();
    maps.create("map", json!({"data": {"a": "1", "b": "2"}}))
        .await;
    let body = script!(Widget, |_, cx| {
        let meta = cx
            .get::<Meta>(cx.key().sibling("map"))
            .await
            .unwrap()
            .unwrap();
        cx.patch(&*meta, json!({"data": {"a": null}}))
            .await
            .unwrap();
    });
    server
        .inside(|it| it.cache::<Meta>(|watch| watch), body)
        .await;
    assert_eq!(maps.get("map").await["data"], json!({"b": "2"}));
}

async fn a_cleanup_does_not_trust_the_cache(server: Server) {
    let hook: Hook = hook!(|_, cx, runs| {
        cx.apply(named::<ConfigMap>("map", json!({"data": {"a": "ours"}})))
            .await?;
        runs.note("applied");
    });
    let (maps, mode) = (server.of::<ConfigMap>(), server.mode);
    server.put("a", 1).await;
    let adjust = |it| owning::<_, ConfigMap>(mode, it).finalizer("example.com/probe");
    let (_manager, runs) = server.start_with_ending(hook, hook, adjust);
    runs.reach("applied", 1).await;
    server.settle().await;
    server.link.lag("configmaps", HELD);
    maps.patch("map", json!({"data": {"a": "theirs"}})).await;
    server.of::<Widget>().delete("a").await;
    server.of::<Widget>().gone("a").await;
    assert_eq!(maps.get("map").await["data"]["a"], "ours");
}

fn dynamic(api_version: &str, kind: &str, name: &str) -> DynamicObject {
    named(
        name,
        json!({"apiVersion": api_version, "kind": kind, "spec": {}}),
    )
}

async fn a_dynamic_object_is_applied_owned_and_deleted(mut server: Server) {
    let reconcile: Hook = hook!(|widget, cx, runs| {
        let namespace = cx.key().namespace().unwrap();
        // Neither the plural nor the scope of these can be guessed.
        let mut endpoints = dynamic("v1", "Endpoints", "peers");
        endpoints.data = json!({});
        let endpoints = cx.apply_owned(endpoints).await?;
        let region = cx
            .apply(dynamic("example.com/v1", "Region", namespace))
            .await?;
        if widget.spec.size == 0 {
            cx.delete(&endpoints).await?;
            cx.delete(&region).await?;
        }
        for (api_version, kind) in [
            ("example.com/v1", "Nothing"),
            ("none.example.com/v1", "Gadget"),
            ("../..", "Pod"),
            ("", ""),
        ] {
            let error = cx.apply(dynamic(api_version, kind, "x")).await.unwrap_err();
            assert!(error.to_string().contains("has no kind"), "{error}");
        }
        let untyped = named::<DynamicObject>("x", json!({}));
        assert_eq!(
            cx.apply(untyped).await.unwrap_err().kind(),
            ErrorKind::Config
        );
        runs.note(format!("size {}", widget.spec.size));
    });
    type Endpoints = k8s_openapi::api::core::v1::Endpoints;
    let adjust = |it: Controller<_>| {
        it.writes_dynamic(ApiResource::erase::<Endpoints>(&()), &[], None)
            .writes_dynamic(ApiResource::erase::<Region>(&()), &[], Some(&[]))
    };
    let owner = server.put("a", 1).await;
    let (manager, runs) = server.start_under_rbac(reconcile, IDLE, adjust).await;
    runs.reach("size 1", 1).await;
    let child = server.of::<Endpoints>().get("peers").await;
    assert_eq!(
        child["metadata"]["ownerReferences"][0]["uid"],
        owner["metadata"]["uid"]
    );
    server.of::<Region>().get(&server.namespace).await;

    server.put("a", 0).await;
    runs.reach("size 0", 1).await;
    assert_eq!(server.of::<Endpoints>().names().await, NONE);
    assert_eq!(
        (
            server.of::<Region>().find(&server.namespace).await,
            manager.errors()
        ),
        (None, 0.0)
    );
}

async fn a_dynamic_kind_with_a_cache_is_skipped_and_pruned(server: Server) {
    let adjust = |it: Controller<_>| {
        it.owns::<DynamicObject>(None)
            .source(Watch::dynamic(ApiResource::erase::<Gadget>(&())))
    };
    let first = script!(Widget, |_, cx| {
        for name in ["failed", "kept", "pruned"] {
            cx.apply_owned(dynamic("example.com/v1", "Gadget", name))
                .await
                .unwrap();
        }
    });
    server.inside(adjust, first).await;
    let second = script!(Widget, |server, cx| {
        cx.apply_owned(dynamic("example.com/v1", "Gadget", "kept"))
            .await
            .unwrap();
        assert!(server.link.writes().is_empty());
        cx.apply_owned(dynamic("example.com/v9", "Gadget", "failed"))
            .await
            .unwrap_err();
        cx.prune::<DynamicObject>().await.unwrap();
    });
    server.inside(adjust, second).await;
    assert_eq!(server.of::<Gadget>().names().await, ["failed", "kept"]);
}

#[derive(Reconciler)]
#[reconciler(kind = Widget, owns(RoleBinding), writes(ClusterRole, verbs("bind"), names("view")))]
#[reconciler(writes(ConfigMap, names("only")))]
struct Viewers;

impl Reconcile<Widget> for Viewers {
    async fn reconcile(&self, _: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        let bind = |role| {
            let reference = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
            cx.apply_owned(named::<RoleBinding>(role, json!({"roleRef": reference})))
        };
        bind("view").await?;
        cx.apply(map("only")).await?;
        let refusals = [
            bind("cluster-admin").await.unwrap_err(),
            cx.apply(map("other")).await.unwrap_err(),
        ];
        cx.set_status(noted(format!("{refusals:?}"))).await?;
        Ok(Action::done())
    }
}

async fn a_role_can_be_bound_by_name_and_no_other(server: Server) {
    let server = server.under_rbac(Viewers).await;
    server.put("a", 1).await;
    let _manager = server.run(Viewers);
    let widget = server
        .of::<Widget>()
        .when("a", |widget| widget["status"].is_object())
        .await;
    let refusals = widget["status"]["note"].as_str().unwrap();
    assert!(
        refusals.contains("403") && refusals.contains("add its name to `names(..)`"),
        "{refusals}"
    );
    assert_eq!(
        server.of::<RoleBinding>().get("view").await["roleRef"]["name"],
        "view"
    );
}

#[test]
fn resource_names_limit_only_a_write_of_their_own() {
    #[derive(Reconciler)]
    #[reconciler(kind = Widget, writes(ConfigMap))]
    struct Derived;

    impl Reconcile<Widget> for Derived {
        async fn reconcile(&self, _: std::sync::Arc<Widget>, _: &Context<Widget>) -> Outcome {
            Ok(Action::done())
        }
    }

    let rbac = |adjust: fn(Controller<Derived>) -> Controller<Derived>| {
        let controller = adjust(Controller::new(Derived));
        let manager = Manager::without_cluster().controller(controller);
        manager.rbac("a", "b")
    };
    let limited = rbac(|it| it.writes::<ConfigMap>(&[], None).resource_names(&["x"]));
    assert!(
        json!(limited.unwrap())
            .to_string()
            .contains(r#""resourceNames":["x"]"#)
    );
    let alone = rbac(|it| it.resource_names(&["x"]));
    let twice = rbac(|it| {
        let once = it.writes::<ConfigMap>(&[], None).resource_names(&["x"]);
        once.resource_names(&["y"])
    });
    for error in [alone.unwrap_err(), twice.unwrap_err()] {
        assert!(error.to_string().contains("must follow"), "{error}");
    }
}
