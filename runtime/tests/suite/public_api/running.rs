//! The promised names that are gathered from running managers.

use std::{future::pending, time::Duration};

use serde_json::Value;
use tower::ServiceExt;
use trimtab::{Action, Endpoints, LeaderElection, Sharding, prometheus::Registry, queue::Retry};
use trimtab_testing::TestManager;

use crate::{
    probe::{Hook, IDLE, hook, probe},
    world::{World, noted, seconds, wait},
};

/// The labels whose values come from the program or its cluster. The others have a fixed set.
const OPEN_LABELS: [&str; 7] = [
    "code",
    "controller",
    "host",
    "informer",
    "method",
    "name",
    "webhook",
];

/// Each Widget's name decides the state that it comes to.
const RECONCILE: Hook = hook!(|_, cx, runs| {
    match cx.key().name() {
        "failing" => Err("on purpose")?,
        "hanging" => pending().await,
        "looping" => {
            cx.set_status(noted(runs.count("looping"))).await?;
        }
        "requeued" => return Ok(Action::requeue_after(seconds(3600))),
        _ => {}
    }
});

/// Those of `routes` that are served, the metrics, and the states and fields of `/explain`.
pub(super) async fn names(routes: &[String]) -> Vec<String> {
    let world = World::new(crate::world::Mode::Default, Default::default());
    let replica = || {
        let (controller, _) = probe(crate::world::Mode::Default, RECONCILE, IDLE);
        let controller = controller
            .workers(1)
            .retry(Retry::schedule([seconds(3600)]));
        let manager = world.link.manager().controller(controller);
        manager.leader_election(LeaderElection::new("names"))
    };
    for name in ["done", "failing", "looping", "requeued"] {
        world.put(name, 1);
    }
    world.corrupt("corrupt");

    let manager = replica();
    let registry = manager.registry().clone();
    let leader = manager.endpoints();
    let _leader = TestManager::start(manager);
    wait(30).await;
    let manager = replica();
    let standby = manager.endpoints();
    let _standby = TestManager::start(manager);
    wait(1).await;

    let mut lines = metrics(&registry);
    for route in routes {
        if get(&leader, route).await.status().is_success() {
            lines.push(format!("http: route {route}"));
        }
    }
    for name in [
        "absent", "corrupt", "done", "failing", "looping", "requeued",
    ] {
        lines.extend(explanation(&leader, name).await);
    }
    lines.extend(explanation(&standby, "done").await);

    // The first takes the only worker, so the second has to wait.
    for name in ["hanging", "behind"] {
        world.put(name, 1);
        tokio::time::sleep(Duration::from_millis(100)).await;
        lines.extend(explanation(&leader, name).await);
    }
    lines.extend(fields("/explain", &get_json(&leader, "/explain").await));
    lines.extend(names_of_sharding().await);
    lines.extend(names_of_webhooks().await);
    lines
}

async fn names_of_sharding() -> Vec<String> {
    let world = World::new(crate::world::Mode::Default, Default::default());
    world.put("done", 1);
    let replicas = ["a", "b"].map(|name| {
        let (controller, _) = probe(world.mode, IDLE, IDLE);
        let manager = world.cluster.link(name).manager();
        let manager = manager
            .sharding(Sharding::new("names"))
            .controller(controller.sharded());
        (
            manager.registry().clone(),
            manager.endpoints(),
            TestManager::start(manager),
        )
    });
    wait(10).await;
    let mut lines = Vec::new();
    for (registry, endpoints, _) in &replicas {
        lines.extend(metrics(registry));
        lines.extend(explanation(endpoints, "done").await);
        lines.extend(fields("/explain", &get_json(endpoints, "/explain").await));
    }
    lines
}

async fn names_of_webhooks() -> Vec<String> {
    let cluster = trimtab_testing::FakeCluster::new();
    let folder = tempfile::tempdir().unwrap();
    let manager = crate::webhooks::serving(cluster.client(), folder.path());
    let registry = manager.registry().clone();
    let _manager = TestManager::start(manager);
    wait(1).await;
    metrics(&registry)
}

fn metrics(registry: &Registry) -> Vec<String> {
    let mut lines = Vec::new();
    // The `prometheus` crate names the metrics of the process, and has them only on Linux.
    let mut has_process_metrics = !cfg!(target_os = "linux");
    for family in registry.gather() {
        let name = family.name();
        if name.starts_with("process_") {
            has_process_metrics = true;
            continue;
        }
        let kind = format!("{:?}", family.get_field_type()).to_lowercase();
        for series in family.get_metric() {
            let mut labels = Vec::new();
            for label in series.get_label() {
                if OPEN_LABELS.contains(&label.name()) {
                    labels.push(label.name().to_owned());
                } else {
                    labels.push(format!("{}={:?}", label.name(), label.value()));
                }
            }
            labels.sort();
            lines.push(format!("metric: {name} {kind} {{{}}}", labels.join(", ")));
        }
    }
    if has_process_metrics {
        lines.push("metric: process_* on Linux".to_owned());
    }
    lines
}

async fn explanation(endpoints: &Endpoints, name: &str) -> Vec<String> {
    let uri = format!("/explain?controller=probe&key=default/{name}");
    let answer = get_json(endpoints, &uri).await;
    let mut lines = fields("/explain?key", &answer);
    lines.push(format!(
        "http: /explain?key has the state {}",
        answer["state"]
    ));
    lines
}

/// A line for each field of a JSON object, and of the objects in it.
fn fields(route: &str, answer: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, value) in answer.as_object().unwrap() {
        lines.push(format!("http: {route} has the field {name}"));
        for (inner, _) in value.as_object().into_iter().flatten() {
            lines.push(format!("http: {route} has the field {name}.{inner}"));
        }
    }
    lines
}

async fn get(endpoints: &Endpoints, uri: &str) -> http::Response<String> {
    let request = http::Request::get(uri).body(()).unwrap();
    let Ok(response) = endpoints.clone().oneshot(request).await;
    response
}

async fn get_json(endpoints: &Endpoints, uri: &str) -> Value {
    let body = get(endpoints, uri).await.into_body();
    serde_json::from_str(&body).unwrap_or_else(|_| panic!("{uri} answers: {body}"))
}
