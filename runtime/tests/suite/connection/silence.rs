//! Connections that go silent while new ones work, and a server that throttles the election.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Client;
use tokio::time::{self, timeout};
use trimtab::{LeaderElection, Manager};
use trimtab_testing::{Fault, TestManager};

use super::{create, gateway::Gateway, healthz, relay::Relay};
use crate::world::*;

const POOLED: usize = 8;

/// A manager whose pool is full of idle connections through the relay.
async fn with_a_full_pool() -> (Manager, Gateway, Relay) {
    let gateway = Gateway::start().await;
    let relay = Relay::start(gateway.address).await;
    let mut config = gateway.config();
    config.cluster_url = format!("https://{}", relay.address).parse().unwrap();
    let manager = Manager::from_config(config).unwrap();
    fill_pool(&manager.client(), &gateway).await;
    (manager, gateway, relay)
}

async fn fill_pool(client: &Client, gateway: &Gateway) {
    let link = gateway.cluster.link("gateway");
    link.intercept(|_| Some(Fault::Delay(Duration::from_millis(100))));
    until("the pool is full", async || {
        join_all((0..POOLED).map(|_| client.apiserver_version())).await;
        connections(gateway, "/version").len() >= POOLED
    })
    .await;
    link.clear_faults();
}

/// The ports of those that have carried a request with this in its path.
fn connections(gateway: &Gateway, path: &str) -> BTreeSet<u16> {
    let mut visits = gateway.visits();
    visits.retain(|visit| visit.path.contains(path));
    visits.iter().map(|visit| visit.connection.port()).collect()
}

#[tokio::test]
async fn a_leader_keeps_the_lease_when_its_connections_go_silent() {
    let (manager, gateway, relay) = with_a_full_pool().await;
    let endpoints = manager.endpoints();
    let manager = TestManager::start(manager.leader_election(LeaderElection::new("lock")));
    let lease = || gateway.cluster.get::<Lease>("default", "lock");
    until("it leads", async || lease().is_some()).await;

    relay.freeze();
    // Four renewals outlast the deadline of the last one before the silence.
    for _ in 0..4 {
        let before = lease();
        until("it has renewed or stopped", async || {
            lease() != before || healthz(&endpoints).await.0 != 200
        })
        .await;
    }
    manager.stop().await.unwrap();
    assert_eq!(relay.swallowed(), 1);
    assert!(connections(&gateway, "/leases").is_disjoint(&connections(&gateway, "/version")));
}

#[tokio::test]
async fn after_a_request_is_given_up_the_next_takes_a_new_connection() {
    let (manager, _gateway, relay) = with_a_full_pool().await;
    let client = manager.client();
    relay.freeze();
    timeout(seconds(3), create(&client, "a")).await.unwrap_err();
    let next = timeout(seconds(60), create(&client, "b")).await;
    next.expect("it took a dead connection").unwrap();
    assert_eq!(relay.swallowed(), 1);
}

#[tokio::test]
async fn while_a_request_hangs_the_next_takes_a_new_connection_and_the_first_is_not_repeated() {
    let (manager, gateway, relay) = with_a_full_pool().await;
    let client = manager.client();
    relay.freeze();
    let hanging = tokio::spawn(async move { create(&client, "a").await });
    until("it is sent", async || relay.swallowed() == 1).await;
    time::pause();
    wait(11).await;
    time::resume();

    let next = timeout(seconds(60), create(&manager.client(), "b")).await;
    next.expect("it took a dead connection").unwrap();
    assert!(!hanging.is_finished());
    let requests = gateway.cluster.requests();
    assert_eq!(requests.iter().filter(|it| it.is_write()).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_throttled_keeps_trying_until_its_deadline() {
    for retry in [2, 7] {
        let world = World::new(Mode::Default, Default::default());
        let election =
            LeaderElection::new("lock").timings(seconds(15), seconds(10), seconds(retry));
        let manager = TestManager::start(world.link.manager().leader_election(election.unwrap()));
        wait(1).await;
        let throttled = Fault::RetryAfter(429, seconds(60));
        world.fail(usize::MAX, throttled, |_| true);
        wait(8).await;
        world.link.clear_faults();
        let refused = world.requests(|request| request.code == Some(429)).len();
        assert!((1..=6).contains(&refused), "{refused}");
        wait(60).await;
        manager.stop().await.unwrap();
    }
}
