//! What an apply sends, and what it says about a refusal.

use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::CronJob,
    core::v1::{ConfigMap, Secret},
    rbac::v1::Role,
};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};
use trimtab::{ErrorKind, child_name, child_name_within};

use crate::{probe::*, server::*, world::*};

on_both_servers![
    none_is_left_out_and_an_explicit_null_is_sent,
    the_last_field_of_an_object_can_be_dropped,
    a_refused_apply_that_empties_a_field_stores_nothing,
    an_empty_list_of_a_built_in_kind_is_applied_once,
    a_key_that_is_dropped_from_string_data_goes,
    a_dropped_service_account_goes,
    a_copy_of_a_cached_object_is_refused_with_its_remedy,
    a_copy_of_an_uncached_object_is_refused_at_its_second_conflict,
    an_out_of_date_object_conflicts_quietly,
    a_refused_value_is_not_logged,
    every_line_of_a_refusal_is_kept,
    each_warning_of_the_server_is_logged_once,
    a_cron_job_takes_a_name_within_its_limit,
];

fn gadget(spec: Value) -> Gadget {
    Gadget::new("g", from_value(spec).unwrap())
}

fn deployment(pod_spec: Value) -> Deployment {
    let labels = json!({"app": "d"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    from_value(json!({"metadata": {"name": "d"}, "spec": spec})).unwrap()
}

/// A Gadget whose `spec` is any JSON.
#[derive(Clone, Debug, Deserialize, kube::Resource, Serialize)]
#[resource(inherit = Gadget)]
struct RawGadget {
    metadata: kube::core::ObjectMeta,
    spec: Value,
}

async fn none_is_left_out_and_an_explicit_null_is_sent(server: Server) {
    server
        .inside(
            |c| c.writes::<Gadget>(&[], None),
            script!(|server, cx| {
                let gadgets = server.of::<Gadget>();
                cx.apply(gadget(json!({"text": "one"}))).await.unwrap();
                gadgets.patch("g", json!({"spec": {"replicas": 7}})).await;
                cx.apply(gadget(json!({"text": "two"}))).await.unwrap();
                assert_eq!(
                    gadgets.get("g").await["spec"],
                    json!({"text": "two", "replicas": 7})
                );

                let spec = json!({"text": "two", "replicas": null});
                let raw = RawGadget {
                    metadata: map("g").metadata,
                    spec: spec.clone(),
                };
                cx.apply(raw).await.unwrap();
                assert_eq!(gadgets.get("g").await["spec"], spec);
            }),
        )
        .await;
}

async fn the_last_field_of_an_object_can_be_dropped(server: Server) {
    let slot = |part| json!({"slots": [{"name": "a", "part": {"label": "x"}}, {"name": "b", "part": part}]});
    let steps = [
        (json!({"replicas": 3}), json!({})),
        (json!({"part": {"label": "x"}}), json!({"part": {}})),
        (json!({"map": {"a/b": "x"}}), json!({"map": {}})),
        (slot(json!({"enabled": true})), slot(json!({}))),
    ];
    let adjust = |c: trimtab::Controller<_>| c.owns::<Gadget>(None).cache::<Gadget>(|watch| watch);
    server
        .inside(
            adjust,
            script!(|server, cx| {
                for is_owned in [false, true] {
                    for spec in steps
                        .iter()
                        .flat_map(|(full, emptied)| [full, emptied, emptied])
                    {
                        let applied = match is_owned {
                            false => cx.apply(gadget(spec.clone())).await,
                            true => cx.apply_owned(gadget(spec.clone())).await,
                        };
                        applied.unwrap_or_else(|error| panic!("{spec}: {error}"));
                        assert_eq!(server.of::<Gadget>().get("g").await["spec"], *spec);
                    }
                }
            }),
        )
        .await;
}

async fn a_refused_apply_that_empties_a_field_stores_nothing(server: Server) {
    server
        .inside(
            |c| c.writes::<Deployment>(&[], None),
            script!(|server, cx| {
                let with = |image: Option<&str>, env: Value| {
                    deployment(json!({"containers": [{"name": "c", "image": image, "env": env}]}))
                };
                cx.apply(with(Some("i"), json!([{"name": "A", "value": "a"}])))
                    .await
                    .unwrap();
                let before = server.of::<Deployment>().get("d").await;
                assert_mentions(
                    cx.apply(with(None, json!([]))).await.unwrap_err(),
                    &["image: Required"],
                );
                assert_eq!(
                    server.of::<Deployment>().get("d").await["spec"],
                    before["spec"]
                );
            }),
        )
        .await;
}

async fn an_empty_list_of_a_built_in_kind_is_applied_once(server: Server) {
    server
        .inside(
            |c| c.writes::<Role>(&[], None),
            script!(|server, cx| {
                let role = Role {
                    metadata: map("r").metadata,
                    rules: Some(Vec::new()),
                };
                cx.apply(role).await.unwrap();
                assert_eq!(server.link.requests().len(), 1);
            }),
        )
        .await;
}

async fn a_key_that_is_dropped_from_string_data_goes(server: Server) {
    server.inside(|c| c.writes::<Secret>(&[], None), script!(|server, cx| {
        let apply = async |strings: Value| {
            let secret = json!({"metadata": {"name": "s"}, "data": {"kept": "b2xk"}, "stringData": strings});
            cx.apply::<Secret>(from_value(secret).unwrap()).await.unwrap();
            server.of::<Secret>().get("s").await["data"].clone()
        };
        let both = apply(json!({"kept": "é", "revoked": "b"})).await;
        assert_eq!(both, json!({"kept": "w6k=", "revoked": "Yg=="}));
        assert_eq!(apply(json!({"kept": "é"})).await, json!({"kept": "w6k="}));
    })).await;
}

async fn a_dropped_service_account_goes(server: Server) {
    server.inside(|c| c.writes::<Deployment>(&[], None), script!(|_, cx| {
        for account in [Some("admin"), Some("other"), None] {
            let spec = json!({"serviceAccountName": account, "containers": [{"name": "c", "image": "i"}]});
            let stored = cx.apply(deployment(spec)).await.unwrap();
            let stored = stored.spec.template.spec.unwrap();
            assert_eq!(stored.service_account_name.as_deref(), account);
        }
    })).await;
}

async fn a_copy_of_a_cached_object_is_refused_with_its_remedy(server: Server) {
    let elsewhere = server.sibling().await.namespace;
    server.of::<ConfigMap>().create("original", json!({})).await;
    server.of::<ConfigMap>().create("existing", json!({})).await;
    server
        .inside(
            |c| c,
            script!(|_, cx| {
                let original = cx
                    .get::<ConfigMap>(cx.key().sibling("original"))
                    .await
                    .unwrap()
                    .unwrap();
                let copy = |name: &str, namespace: Option<String>| {
                    let mut copy = ConfigMap::clone(&original);
                    copy.metadata.name = Some(name.to_owned());
                    copy.metadata.namespace = namespace;
                    copy
                };
                let results = [
                    cx.apply(copy("renamed", None)).await,
                    cx.apply(copy("existing", None)).await,
                    cx.apply(copy("original", Some(elsewhere))).await,
                    cx.apply_owned(copy("renamed", None)).await,
                ];
                for result in results {
                    let error = result.unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::Config);
                    assert_mentions(
                        error,
                        &["/original, which it was copied from", "new `metadata`"],
                    );
                }
                cx.apply(ConfigMap::clone(&original)).await.unwrap();
            }),
        )
        .await;
}

async fn a_copy_of_an_uncached_object_is_refused_at_its_second_conflict(server: Server) {
    server.put("a", 1).await;
    server.of::<Secret>().create("original", json!({})).await;
    let reconcile: Hook = hook!(|_, cx, _| {
        let mut copy = cx.api::<Secret>().get("original").await?;
        copy.metadata.name = Some("renamed".to_owned());
        cx.apply(copy).await?
    });
    let (manager, runs) = server.start(reconcile, |c| c.writes::<Secret>(&[], None));
    runs.reach("a", 3).await;
    assert_eq!(manager.conflicts(), 1.0);
    assert!(manager.errors() > 0.0);
    assert_mentions(logs(), &["copied from another object", "new `metadata`"]);
}

async fn an_out_of_date_object_conflicts_quietly(server: Server) {
    server.of::<ConfigMap>().create("m", json!({})).await;
    server
        .inside(
            |c| c,
            script!(|server, cx| {
                let cached = cx
                    .get::<ConfigMap>(cx.key().sibling("m"))
                    .await
                    .unwrap()
                    .unwrap();
                server
                    .of::<ConfigMap>()
                    .patch("m", json!({"data": {"a": "b"}}))
                    .await;
                for _ in 0..2 {
                    let error = cx.apply(ConfigMap::clone(&cached)).await.unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::Conflict);
                }
            }),
        )
        .await;
}

async fn a_refused_value_is_not_logged(server: Server) {
    server.put("a", 1).await;
    let reconcile: Hook = hook!(|_, cx, runs| {
        let mut bad = map("x");
        bad.labels_mut()
            .insert("password".into(), "hunter2!".into());
        match runs.count("a") {
            1 => drop(cx.apply(bad).await?),
            2 => drop(
                cx.api::<ConfigMap>()
                    .create(&Default::default(), &bad)
                    .await?,
            ),
            _ => {}
        }
    });
    let (_manager, runs) = server.start(reconcile, |c| c);
    runs.reach("a", 3).await;
    assert_eq!(logs().matches("metadata.labels").count(), 2, "{}", logs());
    assert!(!logs().contains("hunter2"), "{}", logs());
}

async fn every_line_of_a_refusal_is_kept(server: Server) {
    let adjust = |c: trimtab::Controller<_>| {
        c.writes::<Deployment>(&[], None)
            .writes::<Gadget>(&[], None)
    };
    server
        .inside(
            adjust,
            script!(|_, cx| {
                let env =
                    ["A", "A", "B", "B"].map(|name| json!({"name": name, "value": "hunter2"}));
                let spec = json!({"containers": [{"name": "c", "image": "i", "env": env}]});
                let duplicates = cx.apply(deployment(spec)).await.unwrap_err().to_string();
                assert_mentions(
                    &duplicates,
                    &[
                        r#"env: duplicate entries for key [name="A"]"#,
                        r#"env: duplicate entries for key [name="B"]"#,
                    ],
                );

                let spec = json!({"replicas": "hunter2\nhunter2", "ratio": "hunter2\nhunter2"});
                let raw = RawGadget {
                    metadata: map("g").metadata,
                    spec,
                };
                let wrong_types = cx.apply(raw).await.unwrap_err().to_string();
                assert_mentions(
                    &wrong_types,
                    &[".spec.replicas: expected", ".spec.ratio: expected"],
                );
                assert!(
                    !(duplicates + &wrong_types).contains("hunter2"),
                    "{wrong_types}"
                );
            }),
        )
        .await;
}

async fn each_warning_of_the_server_is_logged_once(server: Server) {
    server
        .inside(
            |c| c,
            script!(|_, cx| {
                cx.apply(map("m")).await.unwrap();
                for field in ["first", "second", "first"] {
                    let patch = kube::api::Patch::Merge(json!({field: 1}));
                    cx.api::<ConfigMap>()
                        .patch("m", &Default::default(), &patch)
                        .await
                        .unwrap();
                }
            }),
        )
        .await;
    let logs = logs();
    let warnings: Vec<_> = logs
        .lines()
        .filter(|line| line.contains("sent a warning"))
        .collect();
    assert_eq!(warnings.len(), 2, "{logs}");
    assert_mentions(
        warnings[0],
        &["WARN", r#"warning="unknown field \"first\"""#],
    );
    assert_mentions(warnings[1], &["second"]);
}

async fn a_cron_job_takes_a_name_within_its_limit(server: Server) {
    server.inside(|c| c.writes::<CronJob>(&[], None), script!(|_, cx| {
        let cron_job = |name: String| -> CronJob {
            let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
            let spec = json!({"schedule": "0 0 * * *", "jobTemplate": {"spec": {"template": {"spec": pod}}}});
            from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
        };
        let parent = "a".repeat(100);
        let too_long = cx.apply(cron_job(child_name(&parent, "backup"))).await;
        assert_mentions(too_long.unwrap_err(), &["52"]);
        cx.apply(cron_job(child_name_within(&parent, "backup", 52))).await.unwrap();
    })).await;
}
