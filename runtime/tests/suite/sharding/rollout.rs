//! Deployments in which the replicas differ.

use k8s_openapi::api::coordination::v1::Lease;
use serde_json::{Value, json};
use trimtab::LeaderElection;
use trimtab_testing::TestManager;

use super::team::*;
use crate::{probe::*, world::*};

fn world() -> World {
    World::new(Mode::Default, Default::default())
}

fn electing(world: &World, name: &str) -> (TestManager, Runs) {
    let (controller, runs) = probe(world.mode, BUSY, IDLE);
    let manager = world
        .cluster
        .link(name)
        .manager()
        .controller(controller.sharded());
    (
        TestManager::start(manager.leader_election(LeaderElection::new("team"))),
        runs,
    )
}

#[tokio::test(start_paused = true)]
async fn from_an_election_to_sharding_and_back() {
    let world = world();
    let names = tenants(&world, 4);
    let (leader, leader_runs) = electing(&world, "leader");
    wait(5).await;
    let [one, two] = ["a", "b"].map(|name| Replica::start(&world, name, BUSY));
    wait(60).await;
    // The rollout goes on only if they are ready.
    assert_eq!((one.buckets(), one.readiness().await.0), (0.0, 200));
    assert_mentions(logs(), &["an elected leader holds the lease"]);
    leader.stop().await.unwrap();
    wait(6).await;
    assert_eq!((one.buckets(), two.buckets()), (128.0, 128.0));

    let (_standby, standby_runs) = electing(&world, "standby");
    one.manager.stop().await.unwrap();
    wait(60).await;
    assert_eq!(standby_runs.take(), NONE);
    assert_mentions(logs(), &["sharded replicas hold the lease"]);
    two.manager.stop().await.unwrap();
    wait(6).await;
    for name in &names {
        let gap = longest_gap(name, &[&leader_runs, &one.runs, &two.runs, &standby_runs]);
        assert!(gap < seconds(6), "{gap:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_elections_lease_is_taken_again_if_it_is_deleted() {
    let world = world();
    tenants(&world, 4);
    let (leader, _) = electing(&world, "leader");
    wait(5).await;
    let replicas = ["a", "b"].map(|name| Replica::start(&world, name, IDLE));
    wait(5).await;
    leader.stop().await.unwrap();
    wait(20).await;
    world.cluster.delete::<Lease>("default", "team").unwrap();
    wait(11).await;
    let (_standby, standby_runs) = electing(&world, "standby");
    wait(60).await;
    assert_eq!(standby_runs.take(), NONE);
    assert_eq!(replicas.each_ref().map(Replica::buckets), [128.0; 2]);
}

#[tokio::test(start_paused = true)]
async fn sharded_replicas_stop_if_a_leader_is_elected_beside_them() {
    let world = world();
    let replica = Replica::start(&world, "a", IDLE);
    wait(5).await;
    world.cluster.delete::<Lease>("default", "team").unwrap();
    let _leader = electing(&world, "leader");
    wait(10).await;
    let error = replica.manager.stop().await.unwrap_err();
    assert_mentions(error.to_string(), &["an elected leader has it"]);
}

#[tokio::test(start_paused = true)]
async fn old_deletions_of_the_elected_leader_are_not_repeated() {
    let world = world();
    world.put("a", 1);
    let (leader, _) = electing(&world, "leader");
    wait(5).await;
    let new = Replica::with(&world, "new", IDLE, IDLE, |manager, it| {
        manager.controller(it.on_deleted())
    });
    wait(5).await;
    world.delete("a");
    wait(40).await;
    leader.stop().await.unwrap();
    wait(10).await;
    assert_eq!((new.buckets(), new.runs.count("deleted a")), (256.0, 0));
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_of_all_an_election_needs_the_lease_cleared() {
    let world = world();
    world.put("a", 1);
    let sharded = Replica::start(&world, "a", IDLE);
    wait(5).await;
    drop(sharded);
    let (_standby, runs) = electing(&world, "standby");
    wait(600).await;
    assert_eq!(runs.count("a"), 0);
    let clear = json!({"spec": {"holderIdentity": ""}});
    world
        .cluster
        .patch::<Lease>("default", "team", clear)
        .unwrap();
    runs.reach("a", 1).await;
}

#[tokio::test(start_paused = true)]
async fn replicas_that_shard_other_controllers_wait_for_the_last_old_one() {
    let world = world();
    let old = ["a", "b"].map(|name| Replica::start(&world, name, IDLE));
    wait(10).await;
    let new = Replica::with(&world, "new", IDLE, IDLE, |manager, it| {
        manager.controller(it.name("other"))
    });
    for replica in old {
        wait(30).await;
        assert_eq!((new.buckets(), new.readiness().await.0), (0.0, 200));
        replica.manager.stop().await.unwrap();
    }
    wait(5).await;
    assert_eq!(new.buckets(), 256.0);
    assert_mentions(logs(), &["1/256/probe", "1/256/other"]);
}

/// Later releases must work beside replicas that write this.
#[tokio::test(start_paused = true)]
async fn the_leases_have_their_stored_format() {
    let world = world();
    let _replica = Replica::start(&world, "a", IDLE);
    wait(5).await;
    let leases = json!(
        world
            .cluster
            .list::<Lease>()
            .iter()
            .map(|it| &**it)
            .collect::<Vec<_>>()
    );
    let (guard, own) = (&leases[0], &leases[1]);
    assert_eq!(guard["metadata"]["name"], "team");
    assert_eq!(guard["spec"]["holderIdentity"], "trimtab-sharding");
    assert_eq!(guard["spec"]["leaseDurationSeconds"], i32::MAX);
    assert_eq!(
        own["metadata"]["labels"],
        json!({"trimtab/sharding": "team"})
    );
    assert_eq!(own["spec"]["holderIdentity"], "a");
    let record = own["metadata"]["annotations"]["trimtab/shard"]
        .as_str()
        .unwrap();
    let claims: Vec<_> = (0..=256).collect();
    assert_eq!(
        serde_json::from_str::<Value>(record).unwrap(),
        json!({"layout": "1/256/probe", "available": true, "claims": claims, "wants": [], "finished": [], "view": 0})
    );
}
