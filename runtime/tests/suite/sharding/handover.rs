//! Replicas that come and go.

use std::time::Duration;

use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use serde_json::json;
use tokio::time::Instant;
use trimtab::{ErrorKind, Sharding, prelude::*};
use trimtab_testing::{Fault, TestManager};

use super::team::*;
use crate::{probe::*, world::*};

in_each_mode![
    each_key_is_with_one_replica_which_explain_names,
    a_new_holder_sees_the_last_write_through_a_lagging_watch,
    a_bucket_waits_for_its_running_key_and_the_others_do_not,
    a_write_that_timed_out_lands_before_its_key_moves,
    a_replica_that_is_cut_off_stops_before_its_keys_move,
    what_is_not_sharded_runs_on_one_replica,
];

fn world() -> World {
    World::new(Mode::Default, Default::default())
}

async fn each_key_is_with_one_replica_which_explain_names(world: World) {
    let names = tenants(&world, 100);
    let identities = ["a", "b", "c", "d"];
    let replicas = identities.map(|name| Replica::start(&world, name, IDLE));
    wait(10).await;
    for replica in &replicas {
        assert_eq!(replica.buckets(), 64.0);
        assert_eq!(replica.manager.metric("trimtab_shard_replicas", &[]), 4.0);
        replica.runs.take();
    }
    for name in &names {
        world.put(name, 2);
    }
    world.settle().await;
    for name in &names {
        let counts = replicas.each_ref().map(|replica| replica.runs.count(name));
        assert_eq!(counts.iter().sum::<usize>(), 1);
        let holder = counts.iter().position(|count| *count == 1).unwrap();
        for (index, replica) in replicas.iter().enumerate() {
            let answer = replica.explain(name).await;
            assert_eq!(answer["replica"], identities[holder]);
            assert_eq!(
                answer["state"],
                if index == holder { "idle" } else { "elsewhere" }
            );
        }
    }

    // A replica remembers nothing of the others' keys.
    let records = |replica: &Replica| {
        replica
            .manager
            .metric("trimtab_controller_key_records", &[])
    };
    assert_eq!(replicas.iter().map(records).sum::<f64>(), 100.0);
    world.cluster.clear_requests();
    wait(20).await;
    for name in identities {
        let writes = world.requests(|request| request.link == name && request.is_write());
        assert_eq!(writes.len(), 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_departure_takes_under_5_s_and_a_crash_under_20_and_other_keys_go_on() {
    for (leaver, crashes) in [(0, false), (1, false), (0, true), (1, true)] {
        let world = world();
        let names = tenants(&world, 30);
        // The first is the leader.
        let mut replicas = Vec::new();
        for name in ["a", "b", "c"] {
            replicas.push(Replica::start(&world, name, BUSY));
            wait(7).await;
        }
        let runs: Vec<_> = replicas
            .iter()
            .map(|replica| replica.runs.clone())
            .collect();
        for runs in &runs {
            runs.take();
        }
        wait(1).await;
        let manager = replicas.remove(leaver).manager;
        if crashes {
            drop(manager);
        } else {
            manager.stop().await.unwrap();
        }
        wait(40).await;
        for name in &names {
            let limit = match (runs[leaver].count(name), crashes) {
                (0, _) => Duration::from_millis(500),
                (_, false) => seconds(5),
                (_, true) => seconds(20),
            };
            let gap = longest_gap(name, &runs.iter().collect::<Vec<_>>());
            assert!(gap < limit, "{name} waited {gap:?}");
        }
        // Those of the two that are left, and the guard.
        assert_eq!(world.cluster.list::<Lease>().len(), 3);
    }
}

async fn a_new_holder_sees_the_last_write_through_a_lagging_watch(world: World) {
    let note_size: Hook = hook!(|widget, _, runs| {
        runs.note(format!("size {}", widget.spec.size));
    });
    let names = tenants(&world, 20);
    let [old, new] = ["a", "b"].map(|name| Replica::start(&world, name, note_size));
    wait(10).await;
    new.runs.take();
    new.link.hold("widgets");
    for name in &names {
        world.put(name, 2);
    }
    old.manager.stop().await.unwrap();
    wait(8).await;
    new.link.release("widgets");
    wait(8).await;
    assert_eq!(
        (new.runs.count("size 1"), new.runs.count("size 2")),
        (0, 20)
    );
}

async fn a_bucket_waits_for_its_running_key_and_the_others_do_not(world: World) {
    let slow: Hook = hook!(|widget, _, _| {
        wait(widget.spec.size.unsigned_abs()).await;
    });
    let names = tenants(&world, 10);
    world.put("slow", 20);
    let old = Replica::start(&world, "a", slow);
    old.runs.reach("slow", 1).await;
    let new = Replica::start(&world, "b", slow);
    let stopped = tokio::spawn(old.manager.stop());
    wait(8).await;
    assert!(names.iter().all(|name| new.runs.count(name) > 0));
    assert_eq!((new.buckets(), new.runs.count("slow")), (255.0, 0));
    stopped.await.unwrap().unwrap();
    new.runs.reach("slow", 1).await;
    assert!(new.runs.times("slow")[0] >= old.runs.times("slow")[0] + seconds(20));
}

async fn a_write_that_timed_out_lands_before_its_key_moves(world: World) {
    let write_once: Hook = hook!(|widget, cx, runs| {
        let found = cx.get::<ConfigMap>(key("late")).await?;
        runs.note(if found.is_some() { "found" } else { "absent" });
        if widget.spec.size == 2 && found.is_none() {
            cx.api::<ConfigMap>()
                .create(&Default::default(), &map("late"))
                .await?;
        }
    });
    world.put("a", 1);
    let old = Replica::start(&world, "old", write_once);
    wait(5).await;
    let late = Fault::StatusThenAct(504, Duration::from_millis(4_900));
    old.link.intercept(move |request| {
        (request.resource == "configmaps" && request.is_write()).then_some(late)
    });
    world.put("a", 2);
    tokio::time::sleep(Duration::from_millis(1)).await;
    let new = Replica::start(&world, "new", write_once);
    old.manager.stop().await.unwrap();
    wait(10).await;
    assert_eq!((new.runs.count("absent"), new.runs.count("found")), (0, 1));
}

async fn a_replica_that_is_cut_off_stops_before_its_keys_move(world: World) {
    let names = tenants(&world, 10);
    let [cut, other] = ["a", "b"].map(|name| Replica::start(&world, name, BUSY));
    wait(10).await;
    cut.link
        .intercept(|request| (request.resource == "leases").then_some(Fault::Hang));
    let cut_at = Instant::now();
    other.runs.take();
    wait(25).await;
    for name in &names {
        if let Some(&last) = cut.runs.times(name).last().filter(|last| **last > cut_at) {
            assert!(last + seconds(5) <= other.runs.times(name)[0]);
        }
    }
    assert_eq!(other.buckets(), 256.0);
    assert_eq!(
        cut.manager.stop().await.unwrap_err().kind(),
        ErrorKind::LeaseLost
    );
}

async fn what_is_not_sharded_runs_on_one_replica(world: World) {
    world.put("a", 1);
    let (tasks, mode) = (Runs::default(), world.mode);
    let start = |name: &'static str| {
        let tasks = tasks.clone();
        let (whole, runs) = probe(mode, IDLE, IDLE);
        let replica = Replica::with(&world, name, IDLE, IDLE, |manager, sharded| {
            manager
                .controller(sharded)
                .controller(whole.name("whole"))
                .leader_task("task", async move |_| {
                    tasks.note(name);
                    Ok(())
                })
        });
        (replica, runs)
    };
    let (first, first_runs) = start("first");
    wait(5).await;
    let (second, second_runs) = start("second");
    wait(10).await;
    assert_eq!((first_runs.count("a"), second_runs.count("a")), (1, 0));
    assert_eq!(
        second.manager.metric("leader_election_master_status", &[]),
        0.0
    );
    first.manager.stop().await.unwrap();
    wait(5).await;
    assert_eq!(second_runs.count("a"), 1);
    assert_eq!(tasks.take(), ["first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn twenty_replicas_settle_and_their_traffic_grows_with_their_number() {
    // Requests, and the Leases that they carry, in 20 s.
    let traffic = async |count: usize| {
        let world = world();
        let start = |number: usize| Replica::start(&world, &number.to_string(), IDLE);
        let replicas: Vec<_> = (0..count).map(start).collect();
        wait(15).await;
        let share = (256 / count) as f64;
        assert!(
            replicas
                .iter()
                .all(|it| (share..=share + 1.0).contains(&it.buckets()))
        );
        assert_eq!(replicas.iter().map(Replica::buckets).sum::<f64>(), 256.0);
        world.cluster.clear_requests();
        wait(20).await;
        let requests = world.requests(|request| request.resource == "leases");
        let size = |verb| if verb == "list" { count } else { 1 };
        (
            requests.len(),
            requests
                .iter()
                .map(|request| size(request.verb))
                .sum::<usize>(),
        )
    };
    let (few, many) = (traffic(5).await, traffic(20).await);
    // 10 renewals, 40 looks and 2 checks of the election's Lease.
    assert_eq!((few.0, many.0), (5 * 52, 20 * 52));
    // Each replica also has one Lease in each of the leader's 40 lists.
    assert!(few.1 <= 5 * 92 && many.1 <= 20 * 92, "{few:?} {many:?}");
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_deleted_or_unreadable_is_waited_out() {
    let world = world();
    let names = tenants(&world, 10);
    let [one, two] = ["a", "b"].map(|name| Replica::start(&world, name, BUSY));
    wait(10).await;
    let leases = world.cluster.list::<Lease>();
    let of_two = leases
        .iter()
        .find(|it| json!(it.spec)["holderIdentity"] == "b")
        .unwrap();
    world
        .cluster
        .delete::<Lease>("default", of_two.metadata.name.as_ref().unwrap())
        .unwrap();
    wait(14).await;
    assert_eq!(one.buckets(), 128.0);
    wait(6).await;
    assert_eq!(one.buckets(), 256.0);
    for name in &names {
        longest_gap(name, &[&one.runs, &two.runs]);
    }
    assert_mentions(two.manager.stop().await.unwrap_err(), &["it was deleted"]);

    one.manager.stop().await.unwrap();
    let unknown = "{apiVersion: coordination.k8s.io/v1, kind: Lease, \
        metadata: {name: x, labels: {trimtab/sharding: team}, annotations: {trimtab/shard: '?'}}, \
        spec: {holderIdentity: x, leaseDurationSeconds: 60}}";
    world.cluster.load_yaml(unknown).unwrap();
    let three = Replica::start(&world, "c", IDLE);
    wait(59).await;
    assert_eq!(three.buckets(), 0.0);
    wait(6).await;
    assert_eq!(three.buckets(), 256.0);
}

#[tokio::test(start_paused = true)]
async fn mistakes_are_named() {
    let world = world();
    for (manager, name, words) in [
        (world.link.manager(), "Not a label", "small letters"),
        (Manager::without_cluster(), "team", "needs a cluster"),
    ] {
        let manager = TestManager::start(manager.sharding(Sharding::new(name)));
        assert_mentions(manager.stop().await.unwrap_err(), &[words]);
    }

    let replica = Replica::start(&world, "a", IDLE);
    let is_list =
        |request: &trimtab_testing::Request| request.resource == "leases" && request.verb == "list";
    replica
        .link
        .intercept(move |request| is_list(request).then_some(Fault::Status(403)));
    for _ in 0..10 {
        wait(3).await;
        assert_mentions(
            replica.readiness().await.1,
            &["cannot list the leases", "403"],
        );
    }
    replica.link.clear_faults();
    wait(5).await;
    assert_eq!(
        (replica.readiness().await.0, replica.buckets()),
        (200, 256.0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_server_delays_the_start_and_no_more() {
    for (read, write) in [(800, 0), (0, 3_000), (1_000, 2_500)] {
        let world = world();
        let replicas = ["a", "b"].map(|name| Replica::start(&world, name, IDLE));
        for replica in &replicas {
            replica.link.intercept(move |request| {
                let delay = if request.is_write() { write } else { read };
                (request.resource == "leases").then_some(Fault::Delay(Duration::from_millis(delay)))
            });
        }
        wait(90).await;
        assert_eq!(
            replicas.each_ref().map(Replica::buckets),
            [128.0; 2],
            "{read} {write}"
        );
    }
}
