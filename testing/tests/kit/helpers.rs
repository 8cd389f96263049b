//! Seeding and reading a cluster, its log, its hooks, and waiting for it to settle.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};
use trimtab_testing::{Error, FakeCluster, Fault};

use crate::{
    rest::*,
    widget::{Widget, WidgetStatus, widget},
};

fn with_widgets() -> FakeCluster {
    let cluster = FakeCluster::new();
    cluster.install::<Widget>().unwrap();
    cluster
}

#[test]
fn helpers_write_spec_and_status_without_a_runtime() {
    let cluster = with_widgets();
    let status = Some(WidgetStatus {
        phase: Some("Up".into()),
        ready: None,
    });
    let made = cluster
        .create(&Widget {
            status,
            ..widget("a", 1)
        })
        .unwrap();
    assert_eq!(
        (
            made.namespace().unwrap(),
            made.status.clone().unwrap().phase.unwrap()
        ),
        ("default".into(), "Up".into())
    );
    let patched: Widget = cluster
        .patch(
            "default",
            "a",
            json!({"spec": {"size": 2}, "status": {"ready": 1}}),
        )
        .unwrap();
    assert_eq!(
        (patched.metadata.generation, patched.status.unwrap().ready),
        (Some(2), Some(1))
    );
    cluster.delete::<Widget>("default", "a").unwrap();
    assert!(cluster.get::<Widget>("default", "a").is_none());
    assert_ne!(cluster.create(&made).unwrap().uid(), made.uid());
    assert!(cluster.get::<Namespace>("", "default").is_some());
    assert!(cluster.requests().is_empty());
}

#[test]
fn helpers_say_what_is_wrong() {
    let missing = FakeCluster::new().create(&widget("a", 1)).unwrap_err();
    assert!(
        missing
            .to_string()
            .contains("no kind Widget in kit.example.com/v1; install its CRD first"),
        "{missing}"
    );
    let cluster = with_widgets();
    assert!(matches!(
        cluster.create(&widget("a", 0)),
        Err(Error::Refused { code: 422, .. })
    ));
    assert!(matches!(
        cluster.delete::<Widget>("default", "a"),
        Err(Error::Refused { code: 404, .. })
    ));
}

#[test]
fn each_version_is_decoded_once() {
    let cluster = with_widgets();
    cluster.create(&widget("a", 1)).unwrap();
    let first = cluster.get::<Widget>("default", "a").unwrap();
    assert!(Arc::ptr_eq(&first, &cluster.list::<Widget>()[0]));
    cluster
        .patch::<Widget>("default", "a", json!({"spec": {"size": 2}}))
        .unwrap();
    assert_eq!(cluster.list::<Widget>()[0].spec.size, 2);
}

#[tokio::test(start_paused = true)]
async fn installing_again_disturbs_no_watch() {
    let cluster = with_widgets();
    let mut watch = Scope::new(cluster.client(), "default")
        .widgets()
        .watch("")
        .await;
    cluster.install::<Widget>().unwrap();
    cluster.create(&widget("a", 1)).unwrap();
    watch.expect("ADDED a").await;
}

#[tokio::test(start_paused = true)]
async fn raw_object_is_served_undecodable_and_can_be_fixed() {
    let cluster = with_widgets();
    let uid = cluster.create(&widget("a", 1)).unwrap().uid();
    cluster
        .insert_raw::<Widget>(json!({"metadata": {"name": "a"}, "spec": {"size": "huge"}}))
        .unwrap();
    let api = Api::<Widget>::default_namespaced(cluster.client());
    assert!(matches!(
        api.get("a").await,
        Err(kube::Error::SerdeError(_))
    ));
    assert!(cluster.list::<Widget>().is_empty());
    cluster
        .patch::<Widget>("default", "a", json!({"spec": {"size": 2}}))
        .unwrap();
    assert_eq!(api.get("a").await.unwrap().uid(), uid);
}

#[tokio::test(start_paused = true)]
async fn time_is_the_start_time_plus_the_paused_clock() {
    let cluster = FakeCluster::builder()
        .start_time("2030-05-01T12:00:00Z".parse().unwrap())
        .build();
    sleep(Duration::from_millis(90_500)).await;
    assert_eq!(cluster.now().to_string(), "2030-05-01T12:01:30.5Z");
    let made = Scope::new(cluster.client(), "default")
        .config_maps()
        .add("a", json!({}))
        .await;
    assert_eq!(
        made["metadata"]["creationTimestamp"],
        "2030-05-01T12:01:30Z"
    );
}

#[tokio::test(start_paused = true)]
async fn seed_decides_uids_and_names() {
    let run = async |seed| {
        let api = Scope::new(
            FakeCluster::builder().seed(seed).build().client(),
            "default",
        )
        .config_maps();
        let made = api
            .add("", json!({"metadata": {"generateName": "x-"}}))
            .await;
        format!("{} {}", made["metadata"]["name"], made["metadata"]["uid"])
    };
    assert_ne!(run(1).await, run(2).await);
    // Pinned, so that a difference between processes or machines shows too.
    assert_eq!(
        run(1).await,
        r#""x-4rlxn" "dd3e252b-8cf7-4561-aaf7-6395c66448cd""#
    );
}

#[tokio::test(start_paused = true)]
async fn log_has_one_readable_line_for_each_request() {
    let cluster = with_widgets();
    let link = cluster.link("operator");
    link.intercept(|request| (request.verb == "delete").then_some(Fault::LoseReply));
    let api = Scope::new(link.client(), "default").widgets();
    api.add("a", json!({"spec": {"note": "private"}})).await;
    sleep(Duration::from_millis(1250)).await;
    api.merge("/a/status", json!({})).await.is(200);
    api.get("?limit=5").await.is(200);
    assert!(api.open("DELETE", "/a", JSON, Vec::new()).await.is_err());

    let log = cluster.requests();
    let expected = [
        "0.000s operator: create widgets default/a -> 201",
        "1.250s operator: patch widgets/status default/a -> 200, no change",
        "1.250s operator: list widgets in default -> 200",
        "1.250s operator: delete widgets default/a -> no reply, but stored [LoseReply]",
    ];
    assert_eq!(
        log.iter().map(ToString::to_string).collect::<Vec<_>>(),
        expected
    );
    assert_eq!(
        log.iter()
            .map(|request| request.is_write())
            .collect::<Vec<_>>(),
        [true, true, false, true]
    );
    assert_eq!(
        log[2].path,
        "/apis/kit.example.com/v1/namespaces/default/widgets?limit=5"
    );
    cluster.clear_requests();
    assert!(cluster.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn write_hook_sees_each_change_with_its_request() {
    let (cluster, seen) = (FakeCluster::new(), Arc::new(Mutex::new(Vec::new())));
    let record = seen.clone();
    cluster.on_write(move |cluster| {
        record
            .lock()
            .push((cluster.list::<ConfigMap>().len(), cluster.requests().len()))
    });
    let api = Scope::new(cluster.client(), "default").config_maps();
    api.add("a", json!({})).await;
    api.merge("/a", json!({})).await.is(200);
    cluster.delete::<ConfigMap>("default", "a").unwrap();
    assert_eq!(*seen.lock(), [(1, 1), (0, 2)]);
}

#[tokio::test(start_paused = true)]
async fn settle_waits_for_late_events_and_what_they_cause_but_not_for_leases() {
    let cluster = with_widgets();
    let link = cluster.link("operator");
    link.lag("*", Duration::from_secs(20));
    link.intercept(|request| {
        (request.resource == "configmaps").then_some(Fault::Delay(Duration::from_secs(5)))
    });
    let scope = Scope::new(link.client(), "default");
    let (mut watch, maps, leases) = (
        scope.widgets().watch("").await,
        scope.config_maps(),
        scope.of("coordination.k8s.io/v1", "Lease"),
    );
    tokio::spawn(async move {
        watch.expect("ADDED a").await;
        maps.add("child", json!({})).await;
    });
    tokio::spawn(async move {
        for round in 0.. {
            leases
                .apply(
                    "?fieldManager=one",
                    json!({"spec": {"leaseTransitions": round}}),
                )
                .await;
            sleep(Duration::from_millis(300)).await;
        }
    });
    let start = Instant::now();
    cluster.create(&widget("a", 1)).unwrap();
    cluster.settle().await.unwrap();
    assert!(cluster.get::<ConfigMap>("default", "child").is_some());
    assert_eq!(start.elapsed(), Duration::from_secs(26));
}

#[tokio::test(start_paused = true)]
async fn settle_names_the_requests_of_a_loop_whether_or_not_it_sleeps() {
    for pause in [Some(Duration::from_millis(500)), None] {
        let cluster = FakeCluster::new();
        let api = Scope::new(cluster.link("busy").client(), "default").config_maps();
        let task = tokio::spawn(async move {
            loop {
                api.get("/a").await;
                if let Some(pause) = pause {
                    sleep(pause).await;
                }
            }
        });
        let error = cluster.settle().await.unwrap_err().to_string();
        assert!(
            error.contains("busy: get configmaps default/a -> 404"),
            "{error}"
        );
        task.abort();
    }
}

#[tokio::test(start_paused = true)]
async fn settle_reports_an_unread_watch_unless_it_is_held() {
    let cluster = with_widgets();
    let link = cluster.link("idle");
    let _watch = Scope::new(link.client(), "default")
        .widgets()
        .watch("")
        .await;
    cluster.create(&widget("a", 1)).unwrap();
    let error = cluster.settle().await.unwrap_err().to_string();
    assert!(
        error.contains("a watch of widgets on link \"idle\" has unread events"),
        "{error}"
    );
    link.hold("widgets");
    cluster.settle().await.unwrap();
}
