//! The counters under faults.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use k8s_openapi::api::core::v1::ConfigMap;
use trimtab::{Failure, Sharding};
use trimtab_testing::{Scenario, Simulation};

use super::counters::*;
use crate::world::wait;

fn count(scenario: &mut Scenario) -> Result<(), Failure> {
    let started = AtomicUsize::new(0);
    scenario.manager(move |manager| {
        let replica = started.fetch_add(1, SeqCst);
        let counters = Counters {
            replica: replica.to_string(),
        };
        manager
            .sharding(Sharding::new("counters"))
            .controller(counters)
    });
    scenario.script(async |cluster| {
        for number in 0..6 {
            cluster.create(&counter(number, 40))?;
            wait(10).await;
        }
        Ok(())
    });
    let mut audit = Audit::default();
    scenario.invariant("each write adds one", move |cluster| {
        for counter in cluster.list::<ConfigMap>() {
            audit.check(&counter)?;
        }
        Ok(())
    });
    scenario.eventually("all have reached their goal", |cluster| {
        cluster
            .list::<ConfigMap>()
            .iter()
            .all(|counter| number(counter, "count") == 40)
    });
    Ok(())
}

#[test]
fn no_count_is_lost_or_written_twice() {
    let replicas = std::env::var("TRIMTAB_REPLICAS").map_or(3, |count| count.parse().unwrap());
    Simulation::new(count)
        .replicas(replicas)
        .rbac()
        .seeds(6)
        .run();
}

#[test]
fn the_simulation_notices_a_key_with_two_replicas() {
    let apart = |scenario: &mut Scenario| {
        let started = AtomicUsize::new(0);
        scenario.manager(move |manager| {
            let group = format!("group-{}", started.fetch_add(1, SeqCst));
            manager.sharding(Sharding::new(&group))
        });
        Ok(())
    };
    let error = Simulation::new(apart)
        .replicas(2)
        .seeds(1)
        .check()
        .unwrap_err();
    assert!(error.to_string().contains("both have bucket"), "{error}");
}
