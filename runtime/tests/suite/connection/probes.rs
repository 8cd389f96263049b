//! What `/healthz` makes of a 401 with a client of the user's, and the process's metrics.

use trimtab::LeaderElection;
use trimtab_testing::{Fault, TestManager};

use super::{create, healthz};
use crate::{
    probe::{IDLE, probe},
    world::*,
};

#[tokio::test(start_paused = true)]
async fn a_lasting_401_fails_the_liveness_probe_until_a_request_passes() {
    let world = World::new(Mode::Default, Default::default());
    let manager = world
        .link
        .manager()
        .controller(probe(Mode::Default, IDLE, IDLE).0);
    let manager = manager.leader_election(LeaderElection::new("lock"));
    let endpoints = manager.endpoints();
    let _manager = TestManager::start(manager);
    wait(20).await;

    // The election's credentials can outlive the others, and must not hide their end.
    let refuse = |request: &trimtab_testing::Request| request.resource != "leases";
    world.fail(usize::MAX, Fault::Status(401), refuse);
    world.link.drop_watches();
    wait(100).await;
    assert_eq!(healthz(&endpoints).await.0, 200);
    wait(100).await;
    let (code, reason) = healthz(&endpoints).await;
    assert_eq!(code, 503);
    assert_mentions(reason, &["accepted no credentials"]);

    world.link.clear_faults();
    wait(60).await;
    assert_eq!(healthz(&endpoints).await.0, 200);
}

#[tokio::test(start_paused = true)]
async fn a_401_now_and_then_does_not_fail_the_liveness_probe() {
    let world = World::new(Mode::Default, Default::default());
    let manager = world.link.manager();
    let client = manager.client();
    // First with nothing between them, and then close together with successes between them.
    for (gap, passes_between) in [(600, false), (30, true)] {
        for round in 0..10 {
            world.fail(1, Fault::Status(401), |_| true);
            create(&client, "refused").await.unwrap_err();
            assert_eq!(healthz(&manager.endpoints()).await.0, 200);
            if passes_between {
                create(&client, &format!("map-{round}")).await.unwrap();
            }
            wait(gap).await;
            assert_eq!(healthz(&manager.endpoints()).await.0, 200);
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn cpu_time_has_fractions_and_the_other_process_metrics_stay() {
    let manager = trimtab::Manager::without_cluster();
    let cpu_seconds = || -> f64 {
        let text = exposition(manager.registry());
        let mut lines = text.lines();
        let value = lines.find_map(|line| line.strip_prefix("process_cpu_seconds_total "));
        value.unwrap().parse().unwrap()
    };
    until("it has a fraction", async || cpu_seconds().fract() != 0.0).await;
    assert_mentions(
        exposition(manager.registry()),
        &[
            "# TYPE process_cpu_seconds_total counter",
            "\nprocess_max_fds ",
            "\nprocess_open_fds ",
            "\nprocess_resident_memory_bytes ",
            "\nprocess_start_time_seconds ",
            "\nprocess_threads ",
            "\nprocess_virtual_memory_bytes ",
        ],
    );
}
