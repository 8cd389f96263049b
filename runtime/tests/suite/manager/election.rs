//! Leader election between replicas.

use std::{future::pending, time::Duration};

use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::Api;
use serde_json::{from_value, json};
use trimtab::{ErrorKind, LeaderElection, prelude::*};
use trimtab_testing::{Fault, Link, TestManager};

use super::get;
use crate::{probe::*, world::*};

in_each_mode![
    a_new_leader_does_not_sit_out_the_backoff_of_its_informers,
    the_lease_is_left_to_expire_if_a_write_was_cancelled_on_its_way,
    a_slow_server_does_not_cost_the_lease,
    a_leader_whose_lease_calls_hang_stops_before_another_takes_over,
    a_shutdown_keeps_renewing_drains_and_then_releases,
    a_valid_lease_is_not_taken_whatever_its_length_and_clock,
    a_new_leader_whose_watch_brings_no_bookmark_lists_again_before_it_works,
    a_forbidden_lease_shows_in_readiness,
];

fn replica(world: &World, name: &str, reconcile: Hook) -> (Manager, Runs, Link) {
    let (link, (controller, runs)) = (world.cluster.link(name), probe(world.mode, reconcile, IDLE));
    (
        link.manager()
            .controller(controller)
            .leader_election(LeaderElection::new("lock").identity(name)),
        runs,
        link,
    )
}

fn holder(world: &World) -> String {
    world
        .cluster
        .get::<Lease>("default", "lock")
        .unwrap()
        .spec
        .clone()
        .unwrap()
        .holder_identity
        .unwrap_or_default()
}

fn leading(manager: &TestManager) -> f64 {
    manager.metric("leader_election_master_status", &[("name", "lock")])
}

async fn a_leader_whose_lease_calls_hang_stops_before_another_takes_over(world: World) {
    world.put("a", 1);
    let busy: Hook = hook!(|_, _, runs| {
        loop {
            runs.note("tick");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    let ((one, first, link), (two, second, _)) =
        (replica(&world, "one", busy), replica(&world, "two", busy));
    let (client, one) = (one.client(), TestManager::start(one));
    wait(1).await;
    let two = TestManager::start(two);
    wait(100).await;
    assert_eq!(
        (leading(&one), leading(&two), second.count("a")),
        (1.0, 0.0, 0)
    );

    link.intercept(|request| (request.resource == "leases").then_some(Fault::Hang));
    wait(21).await;
    assert!(*first.times("tick").last().unwrap() + seconds(4) < second.times("tick")[0]);
    assert_eq!((leading(&one), leading(&two)), (0.0, 1.0));
    assert_eq!(one.stop().await.unwrap_err().kind(), ErrorKind::LeaseLost);

    let refused = Api::default_namespaced(client)
        .create(&Default::default(), &map("late"))
        .await
        .unwrap_err();
    assert_mentions(refused, &["no longer holds the lease"]);
    assert!(world.cluster.list::<ConfigMap>().is_empty());
}

async fn a_shutdown_keeps_renewing_drains_and_then_releases(world: World) {
    ["a", "b", "c", "d", "never"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    let slow: Hook = hook!(|_, cx, runs| {
        wait(60).await;
        cx.set_status(noted("finished")).await?;
        runs.note("finished")
    });
    let ((one, first, _), (two, second, _)) =
        (replica(&world, "one", slow), replica(&world, "two", IDLE));
    let one = TestManager::start(one.shutdown_timeout(seconds(100)));
    wait(1).await;
    let _two = TestManager::start(two);
    one.stop().await.unwrap();
    assert_eq!(
        (
            first.count("finished"),
            first.count("never"),
            second.take().len()
        ),
        (4, 0, 0)
    );
    assert_eq!(holder(&world), "");
    wait(3).await;
    assert_eq!(
        (holder(&world), second.count("never")),
        ("two".to_owned(), 1)
    );
}

async fn a_valid_lease_is_not_taken_whatever_its_length_and_clock(world: World) {
    let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 120, "renewTime": "1999-01-01T00:00:00.000000Z"});
    world
        .cluster
        .create::<Lease>(&from_value(json!({"metadata": {"name": "lock"}, "spec": spec})).unwrap())
        .unwrap();
    let _manager = TestManager::start(replica(&world, "us", IDLE).0);
    wait(119).await;
    assert_eq!(holder(&world), "other");
    wait(4).await;
    assert_eq!(holder(&world), "us");
}

async fn a_new_leader_whose_watch_brings_no_bookmark_lists_again_before_it_works(world: World) {
    world.put("a", 1);
    let report: Hook = hook!(|widget, _, runs| { runs.note(widget.spec.size) });
    let ((one, ..), (two, runs, link)) =
        (replica(&world, "one", IDLE), replica(&world, "two", report));
    let one = TestManager::start(one);
    wait(1).await;
    let (endpoints, _two) = (two.endpoints(), TestManager::start(two));
    wait(1).await;
    assert_eq!(
        get(&endpoints, "/readyz").await.0,
        200,
        "a synced standby is ready"
    );

    link.hold("*");
    world.put("a", 2);
    drop(one);
    wait(20).await;
    assert_eq!(runs.take(), ["a", "2"]);
}

async fn a_forbidden_lease_shows_in_readiness(world: World) {
    let (manager, _, link) = replica(&world, "us", IDLE);
    link.intercept(|request| (request.resource == "leases").then_some(Fault::Status(403)));
    let endpoints = manager.endpoints();
    tokio::spawn(manager.run_until(pending()));
    wait(5).await;
    let (code, text) = get(&endpoints, "/readyz").await;
    assert_mentions(
        format!("{code} {text}"),
        &["503", "cannot get the lease default/lock", "Forbidden"],
    );
    link.clear_faults();
    wait(5).await;
    assert_eq!(get(&endpoints, "/readyz").await.0, 200);
}

#[test]
fn timings_that_contradict_each_other_are_refused() {
    for timings in [[10, 10, 2], [15, 10, 9], [15, 10, 0], [u64::MAX, 10, 2]] {
        let [lease, renew, retry] = timings.map(seconds);
        assert_eq!(
            LeaderElection::new("lock")
                .timings(lease, renew, retry)
                .unwrap_err()
                .kind(),
            ErrorKind::Config
        );
    }
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn it_contends_with_kube_scheduler_in_both_directions() {
    struct Scheduler(std::process::Child);
    impl Drop for Scheduler {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }
    let plane = trimtab_testing::ControlPlane::start().await.unwrap();
    let leases = Api::<Lease>::namespaced(plane.client(), "kube-system");
    let record = async || {
        leases
            .get_opt("kube-scheduler")
            .await
            .unwrap()
            .and_then(|lease| lease.spec)
            .unwrap_or_default()
    };
    let ours = async || record().await.holder_identity.as_deref() == Some("trimtab");
    // Watches for longer than the lease lasts, so a contender that misjudged it would have taken
    // it.
    let holds = async || {
        let first = record().await;
        let renewed_for = async || {
            Some(
                record()
                    .await
                    .renew_time?
                    .0
                    .duration_since(first.renew_time.clone()?.0)
                    .as_secs(),
            )
        };
        until("the holder has renewed past one lease", async || {
            renewed_for().await >= Some(12)
        })
        .await;
        assert_eq!(
            (
                record().await.holder_identity,
                record().await.lease_transitions
            ),
            (first.holder_identity, first.lease_transitions)
        );
    };
    let contend = || {
        let election = LeaderElection::new("kube-scheduler")
            .namespace("kube-system")
            .identity("trimtab");
        let election = election
            .timings(seconds(8), seconds(6), seconds(1))
            .unwrap();
        TestManager::start(
            Manager::from_config(plane.config())
                .unwrap()
                .leader_election(election),
        )
    };

    let manager = contend();
    until("we lead", ours).await;
    let mut command = std::process::Command::new(
        trimtab_testing::ControlPlane::program("kube-scheduler").unwrap(),
    );
    command
        .arg("--kubeconfig")
        .arg(plane.kubeconfig())
        .stderr(std::process::Stdio::null());
    command.args([
        "--secure-port=0",
        "--leader-elect",
        "--leader-elect-lease-duration=8s",
    ]);
    let scheduler = Scheduler(
        command
            .args([
                "--leader-elect-renew-deadline=6s",
                "--leader-elect-retry-period=1s",
            ])
            .spawn()
            .unwrap(),
    );
    holds().await;

    drop(manager);
    until("client-go takes over", async || !ours().await).await;
    let manager = contend();
    holds().await;
    assert_eq!(
        manager.metric(
            "leader_election_master_status",
            &[("name", "kube-scheduler")]
        ),
        0.0
    );

    drop(scheduler);
    until("we take over", ours).await;
    assert_eq!(record().await.lease_transitions, Some(2));
    manager.stop().await.unwrap();
}

async fn a_slow_server_does_not_cost_the_lease(world: World) {
    let (manager, _, link) = replica(&world, "us", IDLE);
    let manager = TestManager::start(manager);
    wait(5).await;
    link.intercept(|request| (request.resource == "leases").then_some(Fault::Delay(seconds(4))));
    wait(300).await;
    assert_eq!(leading(&manager), 1.0);
}

async fn the_lease_is_left_to_expire_if_a_write_was_cancelled_on_its_way(world: World) {
    world.put("a", 1);
    let (manager, _, link) = replica(
        &world,
        "us",
        hook!(|_, cx, _| { cx.set_status(noted("x")).await? }),
    );
    link.intercept(|request| (request.subresource == "status").then_some(Fault::Hang));
    manager.run_until(wait(5)).await.unwrap();
    assert_eq!(holder(&world), "us");
}

async fn a_new_leader_does_not_sit_out_the_backoff_of_its_informers(world: World) {
    world.put("a", 1);
    for outage in [100, 110, 120] {
        let (manager, runs, link) = replica(&world, &format!("standby-{outage}"), IDLE);
        let leader = TestManager::start(replica(&world, "leader", IDLE).0);
        wait(5).await;
        let standby = TestManager::start(manager);
        wait(5).await;
        link.partition();
        wait(outage).await;
        leader.stop().await.unwrap();
        link.heal();
        wait(4).await;
        assert_eq!(runs.take(), ["a"]);
        standby.stop().await.unwrap();
    }
}
