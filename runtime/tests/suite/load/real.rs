//! Throttling and a takeover on a real server, whose priority level has three seats.

use k8s_openapi::api::{
    core::v1::{ConfigMap, Namespace},
    flowcontrol::v1::{FlowSchema, PriorityLevelConfiguration},
    rbac::v1::ClusterRoleBinding,
};
use kube::{Api, Config};
use serde_json::json;
use trimtab::{LeaderElection, prelude::*};
use trimtab_testing::TestManager;

use crate::{
    probe::*,
    server::{Server, control_plane},
    world::*,
};

/// The configuration of a new user, who may do anything.
async fn three_seats(server: &Server) -> Config {
    let user = &server.namespace;
    // The server's 600 seats are divided by about 245 shares.
    let limited = json!({
        "nominalConcurrencyShares": 1,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    });
    let level = json!({"spec": {"type": "Limited", "limited": limited}});
    server
        .of::<PriorityLevelConfiguration>()
        .create(user, level)
        .await;
    let everything = json!({
        "verbs": ["*"], "apiGroups": ["*"], "resources": ["*"],
        "namespaces": ["*"], "clusterScope": true,
    });
    let subjects = [json!({"kind": "User", "user": {"name": user}})];
    let schema = json!({"spec": {
        "matchingPrecedence": 50,
        "priorityLevelConfiguration": {"name": user},
        "rules": [{"subjects": subjects, "resourceRules": [everything]}],
    }});
    let schemas = server.of::<FlowSchema>();
    schemas.create(user, schema).await;
    schemas
        .when(user, |it| {
            it["status"]["conditions"][0]["status"] == "False"
        })
        .await;
    let seats = format!("flowcontrol_current_limit_seats{{priority_level=\"{user}\"}} 3\n");
    until("the level has three seats", async || {
        let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
        let metrics = server.admin.request_text(request).await.unwrap();
        metrics.contains(&seats)
    })
    .await;
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": user}],
    });
    server
        .of::<ClusterRoleBinding>()
        .create(user, binding)
        .await;
    let mut config = control_plane().config();
    config.auth_info.impersonate = Some(user.clone());
    config
}

fn replica(server: &Server, config: &Config, controller: Controller<Probe>) -> TestManager {
    let election = LeaderElection::new("lock").namespace(&server.namespace);
    let manager = Manager::from_config(config.clone()).unwrap();
    TestManager::start(manager.controller(controller).leader_election(election))
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn many_workers_lose_no_write_and_no_lease() {
    let server = Server::real().await;
    let config = three_seats(&server).await;
    let keys = 300;
    for number in 0..keys {
        let name = format!("w{number}");
        server
            .of::<Widget>()
            .create(&name, json!({"spec": {"size": 0}}))
            .await;
    }
    let reconcile: Hook = hook!(|widget, cx, runs| {
        if widget.status.is_none() {
            cx.set_status(noted("done")).await?;
            runs.note("done");
        }
    });
    let (controller, runs) = probe(Mode::Default, reconcile, IDLE);
    let manager = replica(
        &server,
        &config,
        controller.namespaces([&server.namespace]).workers(64),
    );
    runs.reach("done", keys).await;

    assert!(manager.metric("trimtab_client_throttled_total", &[]) > 0.0);
    assert_eq!(errors(&manager), 0.0);
    manager.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn readers_after_many_deletions_are_not_stalled() {
    let server = Server::real().await;
    let config = three_seats(&server).await;
    for number in 0..100 {
        let labelled = json!({"metadata": {"labels": {"cached": "yes"}}});
        server
            .of::<ConfigMap>()
            .create(&format!("m{number}"), labelled)
            .await;
    }
    server.put("sweeper", 0).await;
    let reconcile: Hook = hook!(|_, cx, runs| {
        let maps = cx.scan(Query::<ConfigMap>::all()).await?;
        for map in &maps {
            cx.delete(&**map).await?;
        }
        runs.note(if maps.is_empty() { "empty" } else { "swept" })
    });
    let (controller, runs) = probe(Mode::Default, reconcile, IDLE);
    let controller = controller.cache::<ConfigMap>(|watch| watch.labels("cached"));
    let manager = replica(&server, &config, controller.namespaces([&server.namespace]));
    runs.reach("swept", 1).await;
    for number in 0..4 {
        server.put(&format!("reader-{number}"), 0).await;
    }
    runs.reach("empty", 4).await;

    assert!(manager.metric("trimtab_informer_live_checks_total", &[]) <= 4.0);
    assert_eq!((runs.count("swept"), errors(&manager)), (1, 0.0));
    manager.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn a_standby_with_many_namespaces_takes_over_and_lists_only_on_an_old_etcd() {
    let server = Server::real().await;
    let config = three_seats(&server).await;
    let mut names = vec![server.namespace.clone()];
    for number in 1..20 {
        let name = format!("{}-{number}", server.namespace);
        server.of::<Namespace>().create(&name, json!({})).await;
        names.push(name);
    }
    server.put("w0", 0).await;
    let (controller, leader_runs) = probe(Mode::Default, IDLE, IDLE);
    let leader = replica(&server, &config, controller.namespaces(&names));
    leader_runs.reach("w0", 1).await;

    let report_size: Hook = hook!(|widget, _, runs| { runs.note(widget.spec.size) });
    let (controller, runs) = probe(Mode::Default, report_size, IDLE);
    let standby = replica(&server, &config, controller.namespaces(&names));
    wait(1).await;
    let synced = || standby.metric("trimtab_informer_synced", &[]);
    until("the standby has synced", async || synced() == 2.0).await;
    server.put("w0", 1).await;
    leader.stop().await.unwrap();
    runs.reach("w0", 1).await;

    assert_eq!(runs.take()[..2], ["w0", "1"]);
    let lists = |cause| standby.metric("trimtab_informer_lists_total", &[("cause", cause)]);
    let relists = if has_streaming_lists(&server).await {
        0
    } else {
        2 * names.len()
    };
    assert_eq!(
        (lists("requested"), lists("expired")),
        (relists as f64, 0.0)
    );
    standby.stop().await.unwrap();
}

async fn has_streaming_lists(server: &Server) -> bool {
    use futures::StreamExt;
    use kube::api::{WatchEvent, WatchParams};

    let namespaces = Api::<Namespace>::all(server.admin.clone());
    let events = namespaces.watch(&WatchParams::streaming_lists(), "0").await;
    let first = events.unwrap().boxed().next().await;
    matches!(first, Some(Ok(WatchEvent::Added(_))))
}
