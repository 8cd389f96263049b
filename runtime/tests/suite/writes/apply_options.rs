//! The options of an apply, and `takes_over`.

use k8s_openapi::api::{
    apps::v1::{Deployment, DeploymentSpec, StatefulSet},
    core::v1::{ConfigMap, Pod, Service},
};
use kube::api::{Patch, PatchParams, PostParams, PropagationPolicy};
use serde_json::{Value, json};
use trimtab::{ErrorKind, prelude::*};

use crate::{probe::*, server::*, world::*};

on_both_servers!(
    a_partial_apply_sends_only_what_was_set,
    parents_that_share_an_object_keep_each_others_keys,
    a_field_that_is_given_up_keeps_its_value,
    a_key_of_an_atomic_map_that_is_given_up_keeps_its_value,
    only_a_child_of_ours_is_created_again,
    a_patch_is_not_taken_over,
    a_default_is_removed_in_the_same_change,
    an_immutable_field_is_changed_by_creating_the_object_again,
    an_object_is_not_deleted_for_a_body_that_is_invalid_anyway,
    the_fields_of_an_old_controller_become_ours,
    a_wrong_field_is_an_error_that_names_it,
);

async fn a_partial_apply_sends_only_what_was_set(server: Server) {
    let body = script!(Widget, |server, cx| {
        let mut spec = workload("web");
        spec["replicas"] = json!(3);
        let before = server
            .of::<Deployment>()
            .create("web", json!({"spec": spec}))
            .await;
        let mut part = named::<Deployment>("web", json!({}));
        part.spec = DeploymentSpec {
            replicas: Some(0),
            ..Default::default()
        };
        assert!(
            cx.apply(part.clone())
                .await
                .unwrap_err()
                .to_string()
                .contains("422")
        );
        let mut after = json!(cx.apply(part).partial().await.unwrap());
        assert_eq!(after["spec"]["replicas"], 0);
        after["spec"]["replicas"] = json!(3);
        assert_eq!(after["spec"], before["spec"]);

        // Its `size` is no `Option`.
        server.put("other", 7).await;
        let mut labelled = Widget::new("other", WidgetSpec::default());
        labelled.metadata.labels = Some([("empty".to_owned(), String::new())].into());
        let widget = cx.apply(labelled).partial().await.unwrap();
        assert_eq!(
            (widget.spec.size, json!(widget.metadata.labels)),
            (7, json!({"empty": ""}))
        );
    });
    let adjust = |it: Controller<_>| {
        it.writes::<Deployment>(&["patch"], None)
            .writes::<Widget>(&["patch"], None)
    };
    server.inside(adjust, body).await;
}

async fn parents_that_share_an_object_keep_each_others_keys(mut server: Server) {
    let reconcile: Hook = hook!(|widget, cx, _| {
        if widget.spec.size > 0 {
            let data = json!({"data": {cx.key().name(): widget.spec.size.to_string()}});
            cx.apply_owned(named::<ConfigMap>("all", data))
                .shared()
                .await?;
        }
        cx.prune::<ConfigMap>().await?;
    });
    let maps = server.of::<ConfigMap>();
    let mode = server.mode;
    let has = async |data: Value| maps.when("all", |map| map["data"] == data).await;
    server.put("a", 1).await;
    server.put("b", 2).await;
    let (manager, _) = server
        .start_under_rbac(reconcile, IDLE, |it| owning::<_, ConfigMap>(mode, it))
        .await;
    let both = has(json!({"a": "1", "b": "2"})).await;
    let owners = both["metadata"]["ownerReferences"].as_array().unwrap();
    assert!(owners.len() == 2 && owners.iter().all(|owner| owner["controller"].is_null()));
    // Clusters store this.
    let manager_of_a = format!("probe/{}", child_name("a", &server.namespace));
    assert!(
        both["metadata"]["managedFields"]
            .as_array()
            .unwrap()
            .iter()
            .any(|entry| entry["manager"] == manager_of_a)
    );
    server.settle().await;
    server.link.take();
    server.put("a", 3).await;
    has(json!({"a": "3", "b": "2"})).await;
    server.settle().await;
    assert_eq!(server.link.writes().len(), 1, "{:?}", server.link.writes());

    maps.delete("all").await;
    has(json!({"a": "3", "b": "2"})).await;
    server.put("a", 0).await;
    let one = has(json!({"b": "2"})).await;
    assert_eq!(
        one["metadata"]["ownerReferences"].as_array().unwrap().len(),
        1
    );
    server.put("b", 0).await;
    maps.gone("all").await;
    assert_eq!(manager.errors(), 0.0);
}

async fn a_field_that_is_given_up_keeps_its_value(server: Server) {
    let mode = server.mode;
    let body = script!(Widget, |server, cx| {
        let deployments = server.of::<Deployment>();
        let with = |name, replicas: i32, image: &str| {
            let mut spec = workload(name);
            spec["replicas"] = json!(replicas);
            spec["template"]["spec"]["containers"][0]["image"] = json!(image);
            cx.apply_owned(named::<Deployment>(name, json!({"spec": spec})))
        };
        let replicas = |stored: Deployment| stored.spec.replicas.unwrap();
        with("old", 5, "app:1").await.unwrap();
        assert_eq!(
            replicas(
                with("new", 5, "app:1")
                    .give_up("/spec/replicas")
                    .await
                    .unwrap()
            ),
            5
        );

        for name in ["old", "new"] {
            assert_eq!(
                replicas(
                    with(name, 2, "app:1")
                        .give_up("/spec/replicas")
                        .await
                        .unwrap()
                ),
                5
            );
            // Without force, which fails while the field is ours.
            let scale =
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 8}});
            deployments
                .api
                .patch(
                    name,
                    &PatchParams::apply("autoscaler"),
                    &Patch::Apply(scale),
                )
                .await
                .unwrap();
            assert_eq!(
                replicas(
                    with(name, 2, "app:2")
                        .give_up("/spec/replicas")
                        .await
                        .unwrap()
                ),
                8
            );
            server.link.take();
            with(name, 3, "app:2")
                .give_up("/spec/replicas")
                .await
                .unwrap();
            assert!(server.link.take().is_empty());
        }
    });
    server
        .inside(|it| owning::<_, Deployment>(mode, it), body)
        .await;
}

async fn a_default_is_removed_in_the_same_change(server: Server) {
    let mode = server.mode;
    let body = script!(Widget, |server, cx| {
        let with = |strategy: Value| {
            let mut spec = workload("web");
            spec["strategy"] = strategy;
            cx.apply_owned(named::<Deployment>("web", json!({"spec": spec})))
        };
        let recreate = || with(json!({"type": "Recreate"}));
        with(Value::Null).await.unwrap();
        assert!(
            recreate()
                .await
                .unwrap_err()
                .to_string()
                .contains("rollingUpdate")
        );
        let stored = json!(
            recreate()
                .remove("/spec/strategy/rollingUpdate")
                .await
                .unwrap()
        );
        assert_eq!(stored["spec"]["strategy"], json!({"type": "Recreate"}));

        server.link.take();
        recreate()
            .remove("/spec/strategy/rollingUpdate")
            .await
            .unwrap();
        assert!(server.link.take().is_empty());
        assert_eq!(
            json!(with(Value::Null).await.unwrap())["spec"]["strategy"]["type"],
            "RollingUpdate"
        );

        let labels = json!({"metadata": {"labels": {"a/b": "c", "d": "e"}}});
        let changed = server.of::<Deployment>().patch("web", labels).await;
        caught_up::<Deployment>(cx, "web", &changed).await;
        let stored = with(Value::Null)
            .remove("/metadata/labels/a~1b")
            .await
            .unwrap();
        assert_eq!(json!(stored.metadata.labels), json!({"d": "e"}));
    });
    server
        .inside(|it| owning::<_, Deployment>(mode, it), body)
        .await;
}

async fn an_immutable_field_is_changed_by_creating_the_object_again(mut server: Server) {
    let reconcile: Hook = hook!(|widget, cx, _| {
        let size = widget.spec.size.to_string();
        let frozen =
            named::<ConfigMap>("frozen", json!({"immutable": true, "data": {"size": size}}));
        cx.apply_owned(frozen)
            .recreate(PropagationPolicy::Background)
            .await?;
        let mut spec = workload("db");
        spec["serviceName"] = json!(format!("service-{size}"));
        cx.apply_owned(named::<StatefulSet>("db", json!({"spec": spec})))
            .recreate(PropagationPolicy::Orphan)
            .await?;
    });
    let sets = server.of::<StatefulSet>();
    let mode = server.mode;
    server.put("a", 1).await;
    let adjust = |it| owning::<_, StatefulSet>(mode, owning::<_, ConfigMap>(mode, it));
    let (manager, _) = server.start_under_rbac(reconcile, IDLE, adjust).await;
    let set = sets.exists("db").await;
    let mut pod = workload("db")["template"].take();
    pod["metadata"]["ownerReferences"] = json!([reference_to(&set)]);
    server.of::<Pod>().create("db-0", pod).await;
    // The garbage collector must know of the pod before it orphans it.
    server.settle().await;

    server.put("a", 2).await;
    sets.when("db", |set| set["spec"]["serviceName"] == "service-2")
        .await;
    assert_eq!(
        server.of::<ConfigMap>().get("frozen").await["data"]["size"],
        "2"
    );
    assert!(server.of::<Pod>().get("db-0").await["metadata"]["ownerReferences"].is_null());
    assert_eq!(manager.errors(), 0.0);
}

async fn an_object_is_not_deleted_for_a_body_that_is_invalid_anyway(server: Server) {
    let body = script!(Widget, |server, cx| {
        let before = cx
            .apply_owned(named::<ConfigMap>("map", json!({"immutable": true})))
            .await
            .unwrap();
        let invalid = named::<ConfigMap>("map", json!({"data": {"not a key": ""}}));
        let error = cx
            .apply_owned(invalid)
            .recreate(PropagationPolicy::Background)
            .await
            .unwrap_err();
        assert!(error.to_string().contains("422"), "{error}");
        let error = cx
            .apply(map("map"))
            .partial()
            .recreate(PropagationPolicy::Background)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_eq!(server.of::<ConfigMap>().get("map").await, json!(before));
    });
    server.inside(|controller| controller, body).await;
}

async fn the_fields_of_an_old_controller_become_ours(mut server: Server) {
    let reconcile: Hook = hook!(|_, cx, runs| {
        let ports = json!({"spec": {"ports": [{"name": "web", "port": 81}]}});
        cx.apply_owned(named::<Service>("web", ports)).await?;
        cx.prune::<Service>().await?;
        for name in ["updated", "applied"] {
            cx.apply(named::<ConfigMap>(name, json!({"data": {"a": "1"}})))
                .await?;
        }
        runs.note("done");
    });
    let services = server.of::<Service>();
    let maps = server.of::<ConfigMap>();
    let owner = server.put("a", 1).await;
    let by = |manager: &str| PostParams {
        field_manager: Some(manager.to_owned()),
        dry_run: false,
    };
    let old = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"ownerReferences": [reference_to(&owner)]},
        "spec": {"ports": [{"name": "web", "port": 80}]},
    });
    services
        .api
        .create(&by("old"), &named("web", old.clone()))
        .await
        .unwrap();
    services
        .api
        .create(&by("old"), &named("unwanted", old))
        .await
        .unwrap();
    let before = services
        .patch("web", json!({"metadata": {"labels": {"by": "user"}}}))
        .await;
    let data = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "1", "b": "2"}});
    maps.api
        .create(&by("probe"), &named("updated", data.clone()))
        .await
        .unwrap();
    maps.apply_as("old", "applied", data).await;

    let mode = server.mode;
    let wire = |it| owning::<_, Service>(mode, it).writes::<ConfigMap>(&["patch"], None);
    let (manager, runs) = server.start(reconcile, wire);
    runs.reach("a", 1).await;
    until("the ports clash", async || manager.errors() > 0.0).await;
    drop(manager);

    let adjust = |it| wire(it).takes_over("old").takes_over("probe");
    let (manager, runs) = server.start_under_rbac(reconcile, IDLE, adjust).await;
    runs.reach("done", 1).await;
    let after = services.get("web").await;
    assert_eq!(
        after["spec"]["ports"],
        json!([{"name": "web", "port": 81, "protocol": "TCP", "targetPort": 81}])
    );
    assert_eq!(after["spec"]["clusterIP"], before["spec"]["clusterIP"]);
    assert_eq!(after["metadata"]["labels"]["by"], "user");
    assert_eq!(services.names().await, ["web"]);
    for name in ["updated", "applied"] {
        assert_eq!(maps.get(name).await["data"], json!({"a": "1"}));
    }

    // Only the kind that is not cached is sent again, and nothing is read first.
    server.settle().await;
    server.link.take();
    runs.take();
    server.put("a", 2).await;
    runs.reach("done", 1).await;
    assert_eq!((server.link.take().len(), manager.errors()), (2, 0.0));
}

async fn a_wrong_field_is_an_error_that_names_it(server: Server) {
    let body = script!(Widget, |server, cx| {
        for field in [
            "",
            "/",
            "data.a",
            "/metadata/name",
            "/metadata",
            "/metadata/ownerReferences/0",
            "/kind",
        ] {
            let error = cx.apply_owned(map("map")).give_up(field).await.unwrap_err();
            assert!(error.to_string().contains(&format!("{field:?}")), "{error}");
        }
        let deployment = named::<Deployment>("web", json!({"spec": workload("web")}));
        let error = cx
            .apply(deployment)
            .remove("/spec/template/spec/containers/0/image")
            .await
            .unwrap_err();
        assert!(error.to_string().contains("inside a list"), "{error}");
        assert!(server.link.take().is_empty());
    });
    server
        .inside(|it| it.writes::<Deployment>(&[], None), body)
        .await;
}

async fn a_key_of_an_atomic_map_that_is_given_up_keeps_its_value(server: Server) {
    let mode = server.mode;
    let body = script!(Widget, |server, cx| {
        let selector = async |app: &str| {
            let spec = json!({"ports": [{"port": 80}], "selector": {"app": app, "colour": "blue"}});
            let service = named::<Service>("web", json!({"spec": spec}));
            let stored = cx
                .apply_owned(service)
                .give_up("/spec/selector/colour")
                .await
                .unwrap();
            json!(stored)["spec"]["selector"].take()
        };
        for _ in 0..2 {
            assert_eq!(selector("a").await, json!({"app": "a", "colour": "blue"}));
        }
        let green = json!({"spec": {"selector": {"colour": "green"}}});
        let changed = server.of::<Service>().patch("web", green).await;
        caught_up::<Service>(cx, "web", &changed).await;
        assert_eq!(selector("b").await, json!({"app": "b", "colour": "green"}));
    });
    server
        .inside(|it| owning::<_, Service>(mode, it), body)
        .await;
}

async fn only_a_child_of_ours_is_created_again(server: Server) {
    let body = script!(Widget, |server, cx| {
        let theirs = server
            .of::<ConfigMap>()
            .create("map", json!({"immutable": true}))
            .await;
        let ours = named::<ConfigMap>("map", json!({"data": {"a": "b"}}));
        let error = cx
            .apply_owned(ours)
            .recreate(PropagationPolicy::Background)
            .await
            .unwrap_err();
        assert_mentions(error, &["422"]);
        assert_eq!(server.of::<ConfigMap>().get("map").await, theirs);

        let service = named::<Service>("web", json!({}));
        let error = cx
            .apply(service)
            .recreate(PropagationPolicy::Background)
            .await
            .unwrap_err();
        assert_mentions(error, &["`create` without `names(..)`"]);
    });
    server
        .inside(
            |it| it.writes::<Service>(&[], None).resource_names(&["web"]),
            body,
        )
        .await;
}

async fn a_patch_is_not_taken_over(server: Server) {
    let body = script!(Widget, |server, cx| {
        for _ in 0..3 {
            let stored = cx.apply_owned(map("map")).await.unwrap();
            cx.patch(&stored, json!({"metadata": {"labels": {"a": "b"}}}))
                .await
                .unwrap();
        }
        assert_eq!(server.link.writes().len(), 2);
    });
    let mode = server.mode;
    server
        .inside(
            |it| owning::<_, ConfigMap>(mode, it).takes_over("probe"),
            body,
        )
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_mistyped_field_is_reported_once() {
    capture_logs();
    let body = script!(Widget, |_, cx| {
        for _ in 0..3 {
            cx.apply(map("map")).give_up("/data/typo").await.unwrap();
        }
    });
    Server::fake(Mode::Default)
        .await
        .inside(|it| it, body)
        .await;
    assert_eq!(logs().matches("`give_up` names a field").count(), 1);
}
