//! An apply that would change nothing is not sent.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    core::v1::{ConfigMap, Secret, Service},
    rbac::v1::RoleBinding,
};
use serde_json::{Value, json};
use trimtab_testing::Fault;

use crate::{probe::*, server::*, world::*};

on_both_servers!(
    nothing_is_written_at_rest_or_after_a_restart,
    what_the_server_rewrites_is_sent_once_whatever_becomes_of_the_status,
    a_dropped_field_and_a_change_by_another_are_applied,
    a_skip_on_a_stale_cache_is_made_up_for,
    a_transformed_cache_never_stands_for_the_reply,
);
in_each_mode!(a_lost_reply_is_not_taken_for_a_write_that_did_not_happen);

fn pod_that_the_server_respells() -> Value {
    let env = json!([
        {"name": "EMPTY", "value": ""},
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    ]);
    let container = json!({
        "name": "main", "image": "app:1", "env": env, "ports": [{"containerPort": 80}],
        "resources": {"requests": {"cpu": "0.5", "memory": "1024Mi"}},
    });
    json!({"serviceAccountName": "app", "containers": [container], "volumes": [{"name": "v", "emptyDir": {}}]})
}

const SEVEN_CHILDREN: Hook = hook!(|_, cx, _| {
    let name = cx.key().name();
    let mut spec = workload(name);
    spec["template"]["spec"] = pod_that_the_server_respells();
    cx.apply_owned(named::<Deployment>(name, json!({"spec": spec})))
        .await?;
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1.5Gi"}}});
    spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    cx.apply_owned(named::<StatefulSet>(name, json!({"spec": spec})))
        .await?;
    let ports = json!({"spec": {"ports": [{"port": 80}], "selector": {"app": name}}});
    let service = cx.apply_owned(named::<Service>(name, ports)).await?;
    let data = json!({"data": {"address": service.spec.unwrap().cluster_ip.unwrap()}});
    cx.apply_owned(named::<ConfigMap>(name, data)).await?;
    cx.apply_owned(named::<Secret>(name, json!({"stringData": {"user": name}})))
        .await?;
    let subjects =
        json!([{"kind": "User", "name": "u"}, {"kind": "ServiceAccount", "name": "app"}]);
    let binding =
        json!({"roleRef": {"apiGroup": "", "kind": "Role", "name": "r"}, "subjects": subjects});
    cx.apply_owned(named::<RoleBinding>(name, binding)).await?;
    let gadget = json!({"spec": {"parts": [{"label": "x"}], "slots": [{"name": "s", "part": {"enabled": true}}]}});
    cx.apply_owned(named::<Gadget>(name, gadget)).await?;
    cx.set_status(noted("done")).await?;
});

async fn nothing_is_written_at_rest_or_after_a_restart(server: Server) {
    let start = || {
        server.start(SEVEN_CHILDREN, |mut controller| {
            controller = owning::<_, Deployment>(server.mode, controller);
            controller = owning::<_, StatefulSet>(server.mode, controller);
            controller = owning::<_, Service>(server.mode, controller);
            controller = owning::<_, ConfigMap>(server.mode, controller);
            controller = owning::<_, Secret>(server.mode, controller);
            controller = owning::<_, RoleBinding>(server.mode, controller);
            owning::<_, Gadget>(server.mode, controller)
        })
    };
    let applies =
        |manager: &Running, result| manager.metric("trimtab_controller_applies_total", result);
    server.put("a", 1).await;
    let (manager, runs) = start();
    server
        .of::<Widget>()
        .when("a", |widget| widget["status"]["note"] == "done")
        .await;
    server.settle().await;
    runs.take();
    server.put("a", 2).await;
    runs.reach("a", 1).await;
    server.settle().await;
    assert_eq!(server.link.writes().len(), 8, "{:?}", server.link.writes());
    assert_eq!(applies(&manager, "sent"), 7.0);

    drop(manager);
    server.link.take();
    let (manager, runs) = start();
    runs.reach("a", 1).await;
    until("each child is looked at", async || {
        applies(&manager, "") >= 7.0
    })
    .await;
    server.settle().await;
    assert!(
        server.link.writes().is_empty(),
        "{:?}",
        server.link.writes()
    );
    assert_eq!((applies(&manager, "skipped"), manager.errors()), (7.0, 0.0));
}

async fn what_the_server_rewrites_is_sent_once_whatever_becomes_of_the_status(server: Server) {
    let mode = server.mode;
    let body = script!(Widget, |server, cx| {
        let mut spec = workload("web");
        // It is stored with defaults that might as well be an earlier body's.
        spec["strategy"] = json!({});
        let apply = || cx.apply_owned(named::<Deployment>("web", json!({"spec": spec})));
        apply().await.unwrap();
        server
            .of::<Deployment>()
            .patch_status("web", json!({"replicas": 1}))
            .await;
        let label = json!({"metadata": {"labels": {"by": "another"}}});
        let changed = server.of::<Deployment>().patch("web", label).await;
        caught_up::<Deployment>(cx, "web", &changed).await;
        let returned = apply().await.unwrap();
        assert_eq!(returned.status.unwrap().replicas, Some(1));
        assert_eq!(server.link.writes().len(), 1);
    });
    server
        .inside(|controller| owning::<_, Deployment>(mode, controller), body)
        .await;
}

const KEYS_BY_SIZE: Hook = hook!(|widget, cx, _| {
    let data = match widget.spec.size {
        1 => json!({"a": "1"}),
        _ => json!({"a": "1", "b": "2"}),
    };
    cx.apply_owned(named::<ConfigMap>("child", json!({"data": data})))
        .await?;
});

async fn a_dropped_field_and_a_change_by_another_are_applied(server: Server) {
    let maps = server.of::<ConfigMap>();
    server.put("a", 2).await;
    let (manager, _) = server.start(KEYS_BY_SIZE, |controller| {
        controller.owns::<ConfigMap>(None)
    });
    maps.exists("child").await;

    // Every value of the new body is stored already.
    drop(manager);
    server.put("a", 1).await;
    let _manager = server.start(KEYS_BY_SIZE, |controller| {
        controller.owns::<ConfigMap>(None)
    });
    maps.when("child", |map| map["data"] == json!({"a": "1"}))
        .await;
    for change in [json!("other"), Value::Null] {
        maps.patch("child", json!({"data": {"a": change}})).await;
        maps.when("child", |map| map["data"] == json!({"a": "1"}))
            .await;
    }
}

async fn a_skip_on_a_stale_cache_is_made_up_for(server: Server) {
    let reconcile: Hook = hook!(|_, cx, runs| {
        cx.apply(named::<ConfigMap>("unowned", json!({"data": {"a": "1"}})))
            .await?;
        runs.note("applied");
    });
    let maps = server.of::<ConfigMap>();
    server.put("a", 1).await;
    let (_manager, runs) = server.start(reconcile, |controller| controller);
    runs.reach("applied", 1).await;
    server.settle().await;

    server.link.lag("configmaps", HELD);
    maps.delete("unowned").await;
    server.put("a", 2).await;
    runs.reach("applied", 2).await;
    server.link.lag("configmaps", Duration::ZERO);
    maps.exists("unowned").await;
}

async fn a_transformed_cache_never_stands_for_the_reply(server: Server) {
    let body = script!(Widget, |_, cx| {
        for _ in 0..2 {
            let stored = cx.apply_owned(named::<ConfigMap>("child", json!({"data": {"a": "1"}})));
            assert!(stored.await.unwrap().data.is_some());
        }
    });
    let without_data = |watch: trimtab::Watch<ConfigMap>| watch.transform(|map| map.data = None);
    server
        .inside(|controller| controller.cache(without_data), body)
        .await;
}

async fn a_lost_reply_is_not_taken_for_a_write_that_did_not_happen(world: World) {
    let reconcile: Hook = hook!(|_, cx, runs| {
        let apply = |value| cx.apply(named::<ConfigMap>("map", json!({"data": {"a": value}})));
        if runs.count("a") == 1 {
            apply("first").await?;
        } else if runs.count("a") == 2 {
            assert!(apply("second").await.is_err());
            apply("first").await?;
        }
    });
    world.put("a", 1);
    let (manager, _) = world.start(reconcile, |controller| controller).await;
    world.link.hold("configmaps");
    world.fail(1, Fault::LoseReply, |request| request.is_write());
    world.put("a", 2);
    wait(1).await;
    let stored = world.cluster.get::<ConfigMap>("default", "map").unwrap();
    assert_eq!(
        (json!(stored.data), errors(&manager)),
        (json!({"a": "first"}), 0.0)
    );
}
