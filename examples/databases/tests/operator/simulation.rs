//! The operator under faults and crashes, while users edit and delete Databases.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::Duration,
};

use databases::{Backup, Database, NAME, Phase, ServiceMonitor, operator, v1alpha1};
use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod, Secret},
    rbac::v1::ClusterRoleBinding,
};
use kube::{Api, ResourceExt, api::Patch};
use serde_json::json;
use tokio::time::sleep;
use trimtab::{Failure, Sharding};
use trimtab_testing::{FakeCluster, Scenario, Simulation};

use crate::{ORDERS, image, is_ready, is_up};

/// The scripts never scale below this, so these instances must stay up.
const LASTING: [&str; 3] = ["orders-0", "orders-1", "orders-2"];

#[test]
fn under_faults() {
    Simulation::new(scenario)
        .seeds(30)
        .rbac()
        .late_writes()
        .lagging_garbage_collector()
        .run();
}

#[test]
fn sharded_under_faults() {
    let sharded = |run: &mut Scenario| {
        scenario(run)?;
        run.manager(|manager| operator(manager).sharding(Sharding::new(NAME)));
        Ok(())
    };
    Simulation::new(sharded)
        .replicas(3)
        .seeds(2)
        .rbac()
        .late_writes()
        .lagging_garbage_collector()
        .run();
}

fn scenario(scenario: &mut Scenario) -> Result<(), Failure> {
    let cluster = scenario.cluster().clone();
    let nodes = cluster.run_workloads();
    scenario.manager(operator);

    let mut dice = fastrand::Rng::with_seed(scenario.seed());
    scenario.keep(nodes);
    scenario.script(async move |cluster| {
        cluster.load_yaml(ORDERS)?;
        for round in 0..6 {
            sleep(Duration::from_millis(dice.u64(..8_000))).await;
            let spec = match dice.u8(..5) {
                0 => json!({"instances": dice.i32(3..=5)}),
                1 => json!({"storage": format!("{}Gi", round + 2)}),
                2 => json!({"backups": {"everyMinutes": 1, "keep": 1}}),
                _ => json!({"image": format!("postgres:{round}")}),
            };
            cluster.patch::<Database>("default", "orders", json!({"spec": spec}))?;
        }
        // A schedule would never come to rest.
        cluster.patch::<Database>("default", "orders", json!({"spec": {"backups": null}}))?;
        Ok(())
    });
    let mut dice = fastrand::Rng::with_seed(!scenario.seed());
    scenario.script(async move |cluster| {
        cluster.load_yaml(&ORDERS.replace("orders", "brief"))?;
        sleep(Duration::from_millis(dice.u64(..10_000))).await;
        cluster.install::<ServiceMonitor>()?;
        sleep(Duration::from_millis(dice.u64(..10_000))).await;
        Ok(cluster.delete::<Database>("default", "brief")?)
    });

    // Through a client, so that the webhooks are called. The write fails while the operator is down.
    scenario.script(async move |cluster| {
        let api = Api::<v1alpha1::Database>::default_namespaced(cluster.client());
        for _ in 0..10 {
            sleep(Duration::from_secs(2)).await;
            let shrink = Patch::Merge(json!({"spec": {"storage": "1Mi"}}));
            if api
                .patch("orders", &Default::default(), &shrink)
                .await
                .is_ok()
            {
                return Err("the storage has shrunk".into());
            }
        }
        Ok(())
    });

    let passwords = Mutex::new(BTreeMap::new());
    scenario.invariant("the password never changes", move |cluster| {
        let mut first = passwords.lock().unwrap();
        for secret in cluster.list::<Secret>() {
            // A creation that timed out can be stored after the Database has gone. Nothing reads
            // that Secret, and the end state shows that it is collected.
            let owner = &secret.owner_references()[0].name;
            if cluster.get::<Database>("default", owner).is_none() {
                continue;
            }
            let password = first
                .entry(secret.name_any())
                .or_insert_with(|| secret.data.clone());
            if *password != secret.data {
                return Err(format!("{} is another", secret.name_any()).into());
            }
        }
        Ok(())
    });
    let have_been_up = Mutex::new(BTreeSet::new());
    scenario.invariant("at most one instance is down", move |cluster| {
        let mut have_been_up = have_been_up.lock().unwrap();
        let is_running = |name: &&str| {
            cluster
                .get::<Pod>("default", name)
                .is_some_and(|pod| is_up(&pod))
        };
        have_been_up.extend(LASTING.into_iter().filter(is_running));
        match have_been_up.iter().filter(|name| !is_running(name)).count() {
            0 | 1 => Ok(()),
            down => Err(format!("{down} are down").into()),
        }
    });

    scenario.eventually("it is ready, as its spec says", is_as_specified);
    scenario.eventually("nothing is left of the deleted one", |cluster| {
        cluster.list::<Database>().len() == 1
            && cluster
                .get::<ClusterRoleBinding>("", "databases:default:brief")
                .is_none()
            && cluster.list::<Secret>().len() == 1
            && cluster.list::<ServiceMonitor>().len() == 1
    });
    scenario.eventually("every backup has its Job", |cluster| {
        cluster
            .list::<Backup>()
            .iter()
            .all(|backup| backup.phase() == Phase::Running)
    });
    Ok(())
}

fn is_as_specified(cluster: &FakeCluster) -> bool {
    let Some(database) = cluster.get::<Database>("default", "orders") else {
        return false;
    };
    let wanted = database.spec.image.as_deref().unwrap_or("postgres:17");
    let is_current = |instance| {
        let pod = cluster.get::<Pod>("default", &format!("orders-{instance}"));
        pod.is_some_and(|pod| is_up(&pod) && image(&pod) == wanted)
    };
    let instances = database.spec.instances;
    is_ready(&database)
        && (0..instances).all(is_current)
        && cluster.list::<ConfigMap>().len() == instances as usize
}
