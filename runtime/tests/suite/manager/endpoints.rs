//! Metrics, probes and explanations.

use std::{collections::BTreeSet, future::pending};

use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use trimtab::{LeaderElection, prelude::*, prometheus::IntCounter};
use trimtab_testing::{Fault, TestManager};

use super::get;
use crate::{probe::*, world::*};

in_each_mode![
    readiness_names_each_problem_until_it_is_fixed,
    two_managers_in_one_process_have_separate_metrics,
    the_manual_the_rules_and_the_dashboard_name_the_metrics_that_exist,
    an_explanation_says_where_a_key_is_and_why,
];

async fn readiness_names_each_problem_until_it_is_fixed(world: World) {
    world.fail(usize::MAX, Fault::Status(404), |request| {
        request.resource == "widgets"
    });
    let cluster = world.cluster.clone();
    let manager = world
        .link
        .manager()
        .controller(probe(world.mode, IDLE, IDLE).0);
    let manager = manager.ready_check("database", move || {
        Ok(cluster
            .get::<Widget>("default", "a")
            .map(drop)
            .ok_or("it is down")?)
    });
    let endpoints = manager.endpoints();
    assert_mentions(get(&endpoints, "/readyz").await.1, &["has not started"]);
    assert_eq!(
        get(&endpoints, "/explain?key=a").await.0,
        404,
        "it is off unless asked for"
    );
    let _running = TestManager::start(manager);
    wait(1).await;
    let (code, text) = get(&endpoints, "/readyz").await;
    assert_mentions(
        format!("{code} {text}"),
        &[
            "503",
            "\"database\" failed: it is down",
            "widgets.example.com",
            "CRD",
        ],
    );
    assert_eq!(get(&endpoints, "/healthz").await.0, 200);

    world.link.clear_faults();
    world.put("a", 1);
    wait(5).await;
    assert_eq!(get(&endpoints, "/readyz").await, (200, "ok\n".to_owned()));

    let sick = Manager::without_cluster()
        .health_check("heart", || panic!("on purpose"))
        .endpoints();
    assert_eq!(
        get(&sick, "/healthz").await,
        (503, "check \"heart\" panicked\n".to_owned())
    );
}

async fn two_managers_in_one_process_have_separate_metrics(world: World) {
    world.put("a", 1);
    let (first, _) = world.start(IDLE, |c| c).await;
    world.put("a", 2);
    let (second, _) = world.start(IDLE, |c| c).await;
    assert_eq!(
        [first, second].map(|manager| manager.metric("controller_runtime_reconcile_total", &[])),
        [2.0, 1.0]
    );
}

#[tokio::test(start_paused = true)]
async fn ten_objects_and_ten_thousand_have_the_same_series() {
    let world = World::new(Mode::Default, Default::default());
    let manager = world
        .link
        .manager()
        .controller(probe(Mode::Default, IDLE, IDLE).0);
    let (registry, manager) = (manager.registry().clone(), TestManager::start(manager));
    let mut series = Vec::new();
    for range in [0..10, 10..10_000] {
        for n in range {
            world
                .cluster
                .insert_raw::<Widget>(
                    json!({"metadata": {"name": format!("w{n}"), "namespace": "default"}, "spec": {"size": n}}),
                )
                .unwrap();
            tokio::task::yield_now().await;
        }
        wait(5).await;
        series.push(exposition(&registry).lines().count());
    }
    assert_eq!(
        manager.metric("controller_runtime_reconcile_total", &[]),
        10_000.0
    );
    assert_eq!(series[0], series[1]);
}

async fn the_manual_the_rules_and_the_dashboard_name_the_metrics_that_exist(world: World) {
    let elected = world
        .link
        .manager()
        .leader_election(LeaderElection::new("x"));
    let sharded = world.link.manager().sharding(trimtab::Sharding::new("y"));
    let folder = tempfile::tempdir().unwrap();
    let serving = crate::webhooks::serving(world.link.client(), folder.path());
    let mut text = String::new();
    for manager in [elected, sharded, serving] {
        let manager = manager.controller(probe(world.mode, IDLE, IDLE).0.sharded());
        let endpoints = manager.endpoints();
        let _running = TestManager::start(manager);
        wait(1).await;
        text += &get(&endpoints, "/metrics").await.1;
    }
    let exported: BTreeSet<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();

    let prefixes = [
        "certwatcher_",
        "controller_runtime_",
        "workqueue_",
        "leader_election_",
        "rest_client_",
        "trimtab_",
    ];
    let named = |file: &str| {
        let text =
            std::fs::read_to_string(format!("{}/../docs/{file}", env!("CARGO_MANIFEST_DIR")))
                .unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let checked = |word: &&str| {
            prefixes.iter().any(|prefix| word.starts_with(prefix))
                || cfg!(target_os = "linux") && word.starts_with("process_")
        };
        let family = |word: &str| {
            ["_bucket", "_sum", "_count"]
                .iter()
                .find_map(|end| word.strip_suffix(end))
                .unwrap_or(word)
                .to_owned()
        };
        words
            .filter(checked)
            .filter(|word| !word.ends_with('_'))
            .map(family)
            .collect::<BTreeSet<_>>()
    };
    for file in [
        "metrics.md",
        "monitoring/alerts.yaml",
        "monitoring/dashboard.json",
    ] {
        let names = named(file);
        let unknown: Vec<_> = names
            .iter()
            .filter(|name| !exported.contains(name.as_str()))
            .collect();
        assert!(
            !names.is_empty() && unknown.is_empty(),
            "{file} names {unknown:?}"
        );
    }
    let manual = named("metrics.md");
    let undocumented: Vec<_> = exported
        .iter()
        .filter(|name| !name.starts_with("process_") && !manual.contains(**name))
        .collect();
    assert!(undocumented.is_empty(), "{undocumented:?}");
}

async fn an_explanation_says_where_a_key_is_and_why(world: World) {
    ["failing", "fine", "running", "waiting"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    world.corrupt("bad");
    world.put_map("settings", json!({"data": {"password": "hunter2"}}));
    let reconcile: Hook = hook!(|_, cx, _| {
        cx.get::<ConfigMap>(key("settings")).await?;
        match cx.key().name() {
            "failing" => Err("x".repeat(100_000))?,
            "running" => pending().await,
            _ => {}
        }
    });
    let controller = probe(world.mode, reconcile, IDLE)
        .0
        .workers(1)
        .retry(trimtab::queue::Retry::schedule([seconds(60)]));
    let manager = world.link.manager().controller(controller).explain();
    let (endpoints, _running) = (manager.endpoints(), TestManager::start(manager));
    wait(10).await;
    let explain = async |name: &str| {
        let text = get(
            &endpoints,
            &format!("/explain?controller=probe&key=default%2F{name}"),
        )
        .await
        .1;
        assert!(text.len() < 1000 && !text.contains("hunter2"), "{text}");
        serde_json::from_str::<Value>(&text).unwrap()
    };
    let states = [
        ("fine", "idle"),
        ("running", "running"),
        ("waiting", "queued"),
        ("bad", "undecodable"),
        ("none", "not cached"),
    ];
    for (name, state) in states {
        assert_eq!(explain(name).await["state"], state);
    }
    let failing = explain("failing").await;
    assert_eq!(
        (&failing["state"], &failing["nextRunInSeconds"]),
        (&json!("backing off"), &json!(50.0))
    );
    assert_eq!(
        (
            &failing["lastRun"]["trigger"],
            &failing["lastRun"]["outcome"]
        ),
        (&json!("start"), &json!("error"))
    );
    assert_eq!(failing["reads"], json!(["configmaps: default/settings"]));
    assert_mentions(
        format!("{:?}", get(&endpoints, "/explain?controller=other").await),
        &["400", "are: probe"],
    );
}

#[tokio::test]
async fn idle_and_slow_clients_do_not_block_a_scrape() {
    let manager = Manager::without_cluster().serve("127.0.0.1:0").unwrap();
    let (address, own) = (
        manager.address().unwrap(),
        IntCounter::new("own_total", "A user's.").unwrap(),
    );
    manager.registry().register(Box::new(own.clone())).unwrap();
    own.inc();
    assert_mentions(
        Manager::without_cluster().serve(address).unwrap_err(),
        &["cannot listen on 127.0.0.1"],
    );
    let _running = TestManager::start(manager);

    let mut idle = Vec::new();
    for _ in 0..200 {
        idle.push(TcpStream::connect(address).await.unwrap());
        idle.last_mut()
            .unwrap()
            .write_all(b"GET /metr")
            .await
            .unwrap();
    }
    let (mut scrape, mut text) = (TcpStream::connect(address).await.unwrap(), String::new());
    scrape
        .write_all(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n")
        .await
        .unwrap();
    scrape.read_to_string(&mut text).await.unwrap();
    assert_mentions(text, &["200 OK", "own_total 1"]);
    let still_open = idle[199].try_read(&mut [0]).unwrap_err();
    assert_eq!(
        still_open.kind(),
        std::io::ErrorKind::WouldBlock,
        "the scrape did not wait for them to time out"
    );
}

#[tokio::test]
async fn the_routes_can_be_mounted_in_another_server() {
    let app: axum::Router =
        axum::Router::new().nest_service("/controller", Manager::without_cluster().endpoints());
    let request = http::Request::get("/controller/healthz")
        .body(axum::body::Body::empty())
        .unwrap();
    let response = tower::ServiceExt::oneshot(app, request).await.unwrap();
    assert_eq!(
        response.into_body().collect().await.unwrap().to_bytes(),
        "ok\n"
    );
}
