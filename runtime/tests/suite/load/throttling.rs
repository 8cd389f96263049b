//! 429 and `Retry-After`.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, client::Body};
use serde_json::json;
use tokio::time::{Instant, sleep};
use trimtab::{LeaderElection, Manager};
use trimtab_testing::{Fault, TestManager};

use super::{millis, with_status, world_with};
use crate::{probe::*, world::*};

const WRITE_STATUS: Hook = hook!(|_, cx, _| { cx.set_status(noted("done")).await? });

#[tokio::test(start_paused = true)]
async fn the_whole_client_obeys_retry_after_and_is_done_soon_after() {
    for keys in [300, 3000] {
        let world = world_with(keys);
        world.link.intercept(|request| {
            let fault = if request.elapsed < seconds(5) {
                Fault::RetryAfter(429, seconds(8))
            } else {
                Fault::Delay(millis(5))
            };
            request.is_write().then_some(fault)
        });
        let (manager, _) = world.start(WRITE_STATUS, |c| c.workers(16)).await;
        assert_eq!(manager.metric("trimtab_client_waiting_requests", &[]), 16.0);
        wait(12).await;

        assert_eq!((with_status(&world), errors(&manager)), (keys, 0.0));
        let writes = world.requests(|request| request.is_write());
        let early = writes.iter().filter(|write| write.elapsed < seconds(8));
        let refused = early.count();
        assert!((1..=16).contains(&refused), "{refused} were sent early");
        assert_eq!(writes.len(), keys + refused);
        let throttled = manager.metric("trimtab_client_throttled_total", &[]);
        assert_eq!(throttled, refused as f64);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_keeps_its_lease_and_its_pace_on_three_seats() {
    for keys in [200, 2000] {
        let world = world_with(keys);
        world.link.limit_requests(3, millis(50));
        let (controller, _) = probe(Mode::Default, WRITE_STATUS, IDLE);
        let manager = world.link.manager().controller(controller.workers(64));
        let manager = TestManager::start(manager.leader_election(LeaderElection::new("lock")));
        // Three seats could do it in a 60th of a second for each key.
        wait(10 + keys as u64 / 25).await;

        assert_eq!((with_status(&world), errors(&manager)), (keys, 0.0));
        let refused = world.requests(|request| request.code == Some(429)).len();
        assert!(refused <= 64 + 20, "{refused} were refused");
        manager.stop().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn settle_waits_for_the_work_that_a_refused_election_holds_back() {
    let world = world_with(5);
    world.link.limit_requests(0, millis(1));
    let (controller, _) = probe(Mode::Default, WRITE_STATUS, IDLE);
    let manager = world.link.manager().controller(controller);
    let manager = TestManager::start(manager.leader_election(LeaderElection::new("lock")));
    sleep(millis(100)).await;
    let refused = world.requests(|request| request.code == Some(429));
    assert!(!refused.is_empty() && refused.iter().all(|it| it.resource == "leases"));

    world.link.clear_faults();
    world.cluster.settle().await.unwrap();
    assert_eq!(with_status(&world), 5);
    manager.stop().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_election_does_not_wait_and_a_held_write_is_fenced_again() {
    let world = world_with(0);
    let election = LeaderElection::new("lock");
    let manager = world.link.manager().leader_election(election);
    let maps = Api::<ConfigMap>::default_namespaced(manager.client());
    let manager = TestManager::start(manager);
    wait(1).await;
    world.fail(1, Fault::RetryAfter(429, seconds(40)), |request| {
        request.resource == "configmaps"
    });
    let write = tokio::spawn(async move { maps.create(&Default::default(), &map("late")).await });
    wait(20).await;
    assert_eq!(manager.metric("leader_election_master_status", &[]), 1.0);

    world.fail(usize::MAX, Fault::Hang, |it| it.resource == "leases");
    let refused = write.await.unwrap().unwrap_err();
    assert_mentions(refused, &["no longer holds the lease"]);
    assert!(world.cluster.list::<ConfigMap>().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_stops_throttling_fails_the_request_with_its_429() {
    let world = world_with(0);
    world.link.limit_requests(0, millis(1));
    let maps = Api::<ConfigMap>::default_namespaced(world.link.manager().client());
    let refused = maps.get("any").await.unwrap_err();
    assert!(matches!(refused, kube::Error::Api(status) if status.code == 429));
    assert!(world.cluster.requests().len() <= 46);
}

#[tokio::test(start_paused = true)]
async fn a_429_without_retry_after_or_for_a_starting_cache_holds_nothing_back() {
    let world = world_with(1);
    world.cluster.restart();
    sleep(millis(1500)).await;
    world.fail(1, Fault::Status(429), |request| request.is_write());
    let (manager, runs) = world.start(WRITE_STATUS, |c| c).await;
    wait(2).await;

    assert!(
        world
            .requests(|it| it.code == Some(429) && it.verb == "watch")
            .len()
            >= 2
    );
    assert_eq!(runs.gaps("w0")[0], 5);
    assert_eq!(manager.metric("trimtab_client_throttled_total", &[]), 0.0);
    assert!(!logs().contains("WARN"), "{}", logs());
}

#[tokio::test(start_paused = true)]
async fn another_refusal_with_retry_after_delays_only_its_key() {
    let world = world_with(2);
    world.fail(1, Fault::RetryAfter(503, seconds(8)), |it| it.is_write());
    let (_manager, runs) = world.start(WRITE_STATUS, |c| c).await;
    assert_eq!(with_status(&world), 1);
    world.settle().await;
    assert_eq!((with_status(&world), runs.gaps("w0")[0]), (2, 8000));
}

#[tokio::test(start_paused = true)]
async fn the_429_of_an_application_or_a_webhook_reaches_only_its_caller() {
    let refusal = json!({"code": 429, "message": "admission webhook \"a.b\" denied the request"});
    for (path, body) in [
        ("/api/v1/namespaces/a/services/b:80/proxy/jobs", json!({})),
        ("/api/v1/nodes/a/proxy", json!({})),
        ("/api/v1/namespaces/a/configmaps", refusal),
    ] {
        let calls = Runs::default();
        let seen = calls.clone();
        let serve = move |_: http::Request<Body>| {
            seen.note("call");
            let response = http::Response::builder()
                .status(429)
                .header("Retry-After", "20");
            std::future::ready(response.body(Body::from(body.to_string().into_bytes())))
        };
        let client = Manager::new(Client::new(tower::service_fn(serve), "a")).client();
        let began = Instant::now();
        for _ in 0..2 {
            let request = http::Request::post(path).body(Body::empty()).unwrap();
            assert_eq!(client.send(request).await.unwrap().status(), 429);
        }
        assert_eq!((calls.count("call"), began.elapsed()), (2, seconds(0)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_held_back_still_has_a_whole_minute_for_its_reply() {
    let world = world_with(1);
    world.fail(1, Fault::RetryAfter(429, seconds(40)), |it| it.is_write());
    world.fail(1, Fault::Delay(seconds(60)), |it| it.is_write());
    let (manager, _) = world.start(WRITE_STATUS, |c| c).await;
    wait(110).await;
    assert_eq!((with_status(&world), errors(&manager)), (1, 0.0));
}
