//! The controller under seeded faults, with a user who submits, edits, breaks and deletes jobs at
//! random.

mod common;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use gpu_jobs::{Phase, TrainingJob, TrainingJobSpec, TrainingJobs, demo::gpu_node};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::json;
use trimtab::{Controller, Failure, LeaderElection, Object};
use trimtab_testing::{FakeCluster, Nodes, Scenario, Simulation};

const GPUS: i64 = 4;

/// For each job's uid, the attempts that the user broke.
type Broken = Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>;

#[test]
fn jobs_are_placed_and_restarted_correctly_under_faults() {
    Simulation::new(scenario).run();
}

#[test]
fn one_seed_gives_the_same_request_log_in_separate_processes() {
    let replay = |seed| {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        test.args([
            "--nocapture",
            "--exact",
            "jobs_are_placed_and_restarted_correctly_under_faults",
        ]);
        String::from_utf8(test.env("TRIMTAB_SEED", seed).output().unwrap().stderr).unwrap()
    };
    let logs = ["1", "2", "3", "4"].map(|seed| (replay(seed), replay(seed)));
    assert!(logs.iter().all(
        |(first, second)| first.contains("controller: patch trainingjobs") && first == second
    ));
    assert_ne!(logs[0], logs[1]);
}

fn scenario(scenario: &mut Scenario) -> Result<(), Failure> {
    let (mut random, broken) = (Rng::with_seed(scenario.seed()), Broken::default());
    scenario.cluster().install::<TrainingJob>()?;
    for name in ["node-0", "node-1"] {
        scenario.cluster().create(&gpu_node(name, GPUS)?)?;
    }
    let (nodes, elect) = (
        Arc::new(scenario.cluster().run_nodes()),
        random.u8(..4) == 0,
    );
    scenario.manager(move |manager| {
        let manager = manager.controller(Controller::new(TrainingJobs::default()).workers(8));
        if elect {
            manager.leader_election(LeaderElection::new("gpu-jobs"))
        } else {
            manager
        }
    });

    let (kubelets, breaks) = (nodes.clone(), broken.clone());
    scenario.script(async move |cluster| {
        for _ in 0..50 {
            act(&cluster, &kubelets, &breaks, &mut random)?;
            tokio::time::sleep(Duration::from_millis(
                random.u64(..if elect { 8000 } else { 2500 }),
            ))
            .await;
        }
        Ok(())
    });

    scenario.invariant("no GPU promised twice", |cluster| {
        common::no_gpu_promised_twice(&cluster.list(), GPUS)
    });
    scenario.invariant("no overlapping attempts", |cluster| {
        common::no_overlapping_attempts(&cluster.list())
    });
    let mut finished = BTreeMap::new();
    scenario.invariant("finished jobs never rerun", move |cluster| {
        for job in cluster.list::<TrainingJob>() {
            let pods = || {
                pods_of(cluster, &job)
                    .iter()
                    .map(|pod| pod.uid())
                    .collect::<BTreeSet<_>>()
            };
            if let Some((phase, had)) = finished.get(&job.uid()) {
                assert!(
                    *phase == job.phase() && pods().is_subset(had),
                    "{} ran again",
                    job.key()
                );
            } else if job.phase().is_final() {
                finished.insert(job.uid(), (job.phase(), pods()));
            }
        }
        Ok(())
    });
    scenario.invariant("no restart without a failure of its own", move |cluster| {
        for job in cluster.list::<TrainingJob>() {
            let failures = broken
                .lock()
                .unwrap()
                .get(&job.uid().unwrap())
                .map_or(0, BTreeSet::len);
            let counted = job.status.as_ref().map_or(0, |status| status.restarts) as usize;
            assert!(
                counted + usize::from(job.phase() == Phase::Failed) <= failures,
                "{} counted {counted}",
                job.key()
            );
        }
        Ok(())
    });
    scenario.eventually(
        "every job runs, is over, is suspended or does not fit",
        move |cluster| {
            // The kubelets must outlive the script.
            let _ = &nodes;
            cluster
                .list::<TrainingJob>()
                .iter()
                .all(|job| is_at_rest(cluster, job))
        },
    );
    Ok(())
}

fn pods_of(cluster: &FakeCluster, job: &TrainingJob) -> Vec<Arc<Pod>> {
    cluster
        .list::<Pod>()
        .into_iter()
        .filter(|pod| Some(common::job_uid(pod)) == job.metadata.uid.as_deref())
        .collect()
}

fn act(
    cluster: &FakeCluster,
    nodes: &Nodes,
    broken: &Broken,
    random: &mut Rng,
) -> Result<(), Failure> {
    let name = format!("job-{}", random.u8(..12));
    let Some(job) = cluster.get::<TrainingJob>("default", &name) else {
        let spec = TrainingJobSpec {
            backoff_limit: random.i32(0..3),
            ..TrainingJobSpec::new("train", random.i32(1..4), random.i32(1..4))
        };
        return Ok(cluster.create(&TrainingJob::new(&name, spec)).map(drop)?);
    };
    let edit = |spec| {
        cluster
            .patch::<TrainingJob>("default", &name, json!({"spec": spec}))
            .map(drop)
    };
    let blame = |pod: &Pod| {
        let attempt = pod.labels()["training.example.com/attempt"].clone();
        broken
            .lock()
            .unwrap()
            .entry(common::job_uid(pod).to_owned())
            .or_default()
            .insert(attempt);
    };
    let running: Vec<_> = pods_of(cluster, &job)
        .into_iter()
        .filter(|pod| common::phase(pod) == "Running")
        .collect();
    match (random.u8(..10), random.choice(&running)) {
        (0, _) => edit(json!({"gpus": random.i32(1..5), "workers": random.i32(1..4)}))?,
        (1, _) => edit(json!({"suspend": !job.spec.suspend}))?,
        (2, _) => cluster.delete::<TrainingJob>("default", &name)?,
        (3 | 4, _) => running
            .iter()
            .try_for_each(|pod| nodes.finish("default", &pod.name_any(), true))?,
        (5, Some(pod)) => nodes.finish("default", &pod.name_any(), true)?,
        (6, Some(pod)) => {
            blame(pod);
            cluster.delete::<Pod>("default", &pod.name_any())?;
        }
        (7, Some(pod)) => {
            let node_of = |pod: &Pod| {
                pod.spec
                    .as_ref()
                    .and_then(|spec| spec.node_name.clone())
                    .unwrap_or_default()
            };
            let node = node_of(pod);
            cluster
                .list::<Pod>()
                .iter()
                .filter(|pod| node_of(pod) == node)
                .for_each(|pod| blame(pod));
            // Its pods run on for a moment, so the node may be gone already.
            if cluster.delete::<Node>("", &node).is_err() {
                return Ok(());
            }
            cluster.create(&gpu_node(&format!("node-{}", random.u32(2..)), GPUS)?)?;
        }
        (_, Some(pod)) => {
            blame(pod);
            nodes.finish("default", &pod.name_any(), false)?;
        }
        (_, None) => {}
    }
    Ok(())
}

fn is_at_rest(cluster: &FakeCluster, job: &TrainingJob) -> bool {
    let (pods, status) = (
        pods_of(cluster, job),
        job.status.clone().unwrap_or_default(),
    );
    let running = pods
        .iter()
        .filter(|pod| common::phase(pod) == "Running")
        .count();
    let room = |node: &Arc<Node>| {
        let jobs = cluster.list::<TrainingJob>();
        let held = |other: &Arc<TrainingJob>| {
            let here = |pod: &&Arc<Pod>| {
                common::is_live(pod)
                    && pod
                        .spec
                        .as_ref()
                        .is_some_and(|spec| spec.node_name == node.metadata.name)
            };
            pods_of(cluster, other).iter().filter(here).count() as i64 * i64::from(other.spec.gpus)
        };
        (GPUS - jobs.iter().map(held).sum::<i64>()) / i64::from(job.spec.gpus)
    };
    let current = !job.is_terminating() && status.observed_generation == job.metadata.generation;
    current
        && status.gpus == running as i64 * i64::from(job.spec.gpus)
        && match status.phase {
            Phase::Running => {
                running > 0
                    && pods
                        .iter()
                        .all(|pod| matches!(common::phase(pod), "Running" | "Succeeded"))
            }
            Phase::Succeeded | Phase::Failed => !pods.iter().any(|pod| common::is_live(pod)),
            Phase::Suspended => job.spec.suspend && pods.is_empty(),
            Phase::Pending => {
                pods.is_empty()
                    && cluster.list::<Node>().iter().map(room).sum::<i64>()
                        < job.spec.workers.into()
            }
            Phase::Starting => false,
        }
}
