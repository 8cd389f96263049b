//! Sharded replicas on the fake.

use std::time::Duration;

use serde_json::Value;
use trimtab::{Endpoints, Sharding, prelude::*};
use trimtab_testing::{Link, TestManager};

use crate::{manager::get, probe::*, world::*};

pub(super) struct Replica {
    pub(super) manager: TestManager,
    pub(super) runs: Runs,
    pub(super) link: Link,
    endpoints: Endpoints,
}

impl Replica {
    pub(super) fn start(world: &World, name: &str, reconcile: Hook) -> Self {
        Self::with(world, name, reconcile, IDLE, |manager, it| {
            manager.controller(it)
        })
    }

    /// `add` gets a manager with sharding, and the sharded controller.
    pub(super) fn with(
        world: &World,
        name: &str,
        reconcile: Hook,
        ending: Hook,
        add: impl FnOnce(Manager, Controller<Probe>) -> Manager,
    ) -> Self {
        let link = world.cluster.link(name);
        let (controller, runs) = probe(world.mode, reconcile, ending);
        let manager = link
            .manager()
            .sharding(Sharding::new("team").identity(name));
        let manager = add(manager, controller.sharded().workers(64));
        Self {
            endpoints: manager.endpoints(),
            manager: TestManager::start(manager),
            runs,
            link,
        }
    }

    pub(super) fn buckets(&self) -> f64 {
        self.manager.metric("trimtab_shard_buckets", &[])
    }

    pub(super) async fn explain(&self, name: &str) -> Value {
        let uri = format!("/explain?controller=probe&key=default/{name}");
        serde_json::from_str(&get(&self.endpoints, &uri).await.1).unwrap()
    }

    pub(super) async fn readiness(&self) -> (u16, String) {
        get(&self.endpoints, "/readyz").await
    }
}

/// Creates the Widgets, and returns their names.
pub(super) fn tenants(world: &World, count: usize) -> Vec<String> {
    let names: Vec<_> = (0..count)
        .map(|number| format!("tenant-{number:03}"))
        .collect();
    for name in &names {
        world.put(name, 1);
    }
    names
}

/// Runs again and again.
pub(super) const BUSY: Hook = hook!(|_, _, _| {
    tokio::time::sleep(Duration::from_millis(200)).await;
    return Ok(Action::requeue_after(Duration::from_millis(50)));
});

/// The longest time in which none of the replicas ran the key. No two of its runs may overlap.
pub(super) fn longest_gap(name: &str, replicas: &[&Runs]) -> Duration {
    let mut starts: Vec<_> = replicas.iter().flat_map(|runs| runs.times(name)).collect();
    starts.sort();
    starts.push(tokio::time::Instant::now() + Duration::from_millis(200));
    let gaps = starts.windows(2).map(|pair| pair[1] - pair[0]);
    assert!(
        gaps.clone().all(|gap| gap.as_millis() >= 200),
        "{name} ran twice at a time"
    );
    gaps.max().unwrap()
}
