//! What a new leader asks of the server before it works.

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Namespace},
};
use kube::api::ObjectMeta;
use trimtab::{LeaderElection, prelude::*};
use trimtab_testing::{Fault, Link, Request, StreamingLists, TestManager};

use super::{is_full_list, millis, world_with};
use crate::{probe::*, world::*};

const REPORT: Hook = hook!(|widget, cx, runs| {
    let maps = cx.scan(Query::<ConfigMap>::all()).await?;
    runs.note(format!(
        "size {} with {} maps",
        widget.spec.size,
        maps.len()
    ))
});

fn replica(link: &Link, namespaces: &[String]) -> (TestManager, Runs) {
    let (controller, runs) = probe(Mode::Default, REPORT, IDLE);
    let manager = link.manager().controller(controller.namespaces(namespaces));
    let manager = manager.leader_election(LeaderElection::new("lock"));
    (TestManager::start(manager), runs)
}

fn full_lists(world: &World) -> Vec<Request> {
    world.requests(|it| it.link == "controller" && is_full_list(it) && it.code == Some(200))
}

#[tokio::test(start_paused = true)]
async fn a_first_leader_lists_once_and_so_does_one_that_finds_the_lease_released() {
    let world = World::new(Mode::Default, StreamingLists::Refused);
    world.put("w0", 0);
    for _ in 0..2 {
        world.cluster.clear_requests();
        let (manager, runs) = replica(&world.link, &[]);
        tokio::time::sleep(millis(10)).await;
        assert_eq!((runs.count("w0"), full_lists(&world).len()), (1, 2));
        manager.stop().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_came_and_went_during_the_first_lists_is_caught_up_with() {
    let world = world_with(1);
    world.fail(1, Fault::Delay(seconds(5)), |it| {
        it.resource == "configmaps"
    });
    let (_late, runs) = replica(&world.link, &[]);
    wait(1).await;
    let (brief, _) = replica(&world.cluster.link("brief"), &[]);
    wait(1).await;
    world.link.silence_watches();
    world.put("w0", 1);
    brief.stop().await.unwrap();
    wait(10).await;
    assert_eq!(runs.take(), ["w0", "size 1 with 0 maps"]);
}

#[tokio::test(start_paused = true)]
async fn a_standby_catches_up_without_a_list_where_the_server_sends_bookmarks() {
    let servers = [
        (StreamingLists::Served, 0),
        (StreamingLists::Refused, 0),
        (StreamingLists::RefusedInStream, 2),
    ];
    for (lists, relists) in servers {
        let world = World::new(Mode::Default, lists);
        world.put("w0", 0);
        let (leader, _) = replica(&world.cluster.link("leader"), &[]);
        wait(1).await;
        let (_standby, runs) = replica(&world.link, &[]);
        wait(1).await;
        world.cluster.clear_requests();
        world.link.silence_watches();
        world.put("w0", 1);
        world.put_map("last", serde_json::json!({}));
        leader.stop().await.unwrap();
        wait(4).await;
        assert_eq!(runs.take(), ["w0", "size 1 with 1 maps"]);
        assert_eq!(full_lists(&world).len(), relists);

        wait(10).await;
        world.cluster.clear_requests();
        assert_eq!(world.caused_by(&runs, || world.put("w0", 2)).await.len(), 2);
        wait(100).await;
        let watches = world.requests(|request| request.verb == "watch");
        assert!(watches.len() <= relists, "the brief watches go on");
    }
}

#[tokio::test(start_paused = true)]
async fn settle_waits_for_a_new_leader_that_is_catching_up() {
    for lists in [StreamingLists::Served, StreamingLists::RefusedInStream] {
        let world = World::new(Mode::Default, lists);
        world.put("w0", 0);
        let (leader, _) = replica(&world.cluster.link("leader"), &[]);
        wait(1).await;
        let (standby, runs) = replica(&world.link, &[]);
        wait(1).await;
        leader.stop().await.unwrap();
        world.cluster.clear_requests();
        while world.requests(|it| it.changed).is_empty() {
            tokio::time::sleep(millis(1)).await;
        }
        world.settle().await;
        assert_eq!(runs.count("w0"), 1);
        standby.stop().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_whose_resource_version_has_expired_lists() {
    let world = world_with(1);
    let (leader, _) = replica(&world.cluster.link("leader"), &[]);
    wait(1).await;
    let (_standby, runs) = replica(&world.link, &[]);
    wait(1).await;
    world.link.silence_watches();
    world.put("w0", 1);
    world.cluster.compact();
    leader.stop().await.unwrap();
    wait(4).await;
    assert_eq!(runs.take(), ["w0", "size 1 with 0 maps"]);
}

#[tokio::test(start_paused = true)]
async fn lists_that_fail_during_a_takeover_keep_their_backoff() {
    let world = world_with(1);
    let (leader, _) = replica(&world.cluster.link("leader"), &[]);
    wait(1).await;
    let (_standby, runs) = replica(&world.link, &[]);
    wait(1).await;
    world.fail(usize::MAX, Fault::Status(503), is_full_list);
    world.link.expire_watches();
    world.put("w0", 1);
    leader.stop().await.unwrap();
    wait(30).await;
    let failed = world.requests(|request| request.code == Some(503)).len();
    assert!(failed <= 20, "{failed} lists failed");

    world.link.clear_faults();
    wait(60).await;
    assert_eq!(runs.take(), ["w0", "size 1 with 0 maps"]);
}

#[tokio::test(start_paused = true)]
async fn a_standby_catches_up_also_if_the_lease_was_missing_when_it_started_and_is_again() {
    let world = world_with(1);
    world.fail(1, Fault::Delay(seconds(2)), |it| {
        it.resource == "configmaps"
    });
    let (_standby, runs) = replica(&world.link, &[]);
    wait(1).await;
    let (leader, _) = replica(&world.cluster.link("leader"), &[]);
    wait(5).await;
    world.link.silence_watches();
    world.put("w0", 1);
    drop(leader);
    world.cluster.delete::<Lease>("default", "lock").unwrap();
    wait(30).await;
    assert_eq!(runs.take(), ["w0", "size 1 with 0 maps"]);
}

#[tokio::test(start_paused = true)]
async fn many_namespaces_are_listed_a_few_at_a_time_and_cost_no_lease() {
    for count in [20, 200] {
        for lists in [StreamingLists::Served, StreamingLists::RefusedInStream] {
            let world = World::new(Mode::Default, lists);
            world.put("w0", 0);
            let mut names = vec!["default".to_owned()];
            for number in 1..count {
                let name = format!("n{number}");
                let metadata = ObjectMeta {
                    name: Some(name.clone()),
                    ..Default::default()
                };
                let namespace = Namespace {
                    metadata,
                    ..Default::default()
                };
                world.cluster.create(&namespace).unwrap();
                names.push(name);
            }
            let (leader, _) = replica(&world.cluster.link("leader"), &[]);
            wait(1).await;
            world.link.limit_requests(3, millis(50));
            let (standby, runs) = replica(&world.link, &names);
            wait(30).await;
            leader.stop().await.unwrap();
            wait(30).await;

            assert_eq!(runs.count("w0"), 1);
            let refused = world.requests(|request| request.code == Some(429)).len();
            assert!(refused <= 15, "{refused} were refused");
            standby.stop().await.unwrap();
        }
    }
}
