//! What a change costs in reconciles and requests, however many jobs wait.

use std::{collections::BTreeMap, time::Duration};

use gpu_jobs::{Phase::*, TrainingJob, TrainingJobSpec, demo::gpu_node};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::json;
use trimtab_testing::Fault;

use crate::lab::{Lab, start, wait};

#[derive(Debug, PartialEq)]
struct Cost {
    reconciles: usize,
    status_writes: usize,
    requests: usize,
}

/// What the controller does about `change`, until it is at rest again.
async fn cost_of(lab: &Lab, change: impl AsyncFnOnce()) -> Cost {
    let before = lab.reconciles();
    lab.cluster.clear_requests();
    change().await;
    lab.cluster.settle().await.unwrap();
    let mut requests = lab.cluster.requests();
    requests.retain(|request| request.verb != "watch");
    let status_writes = requests
        .iter()
        .filter(|request| request.is_write() && request.subresource == "status");
    Cost {
        reconciles: (lab.reconciles() - before) as usize,
        status_writes: status_writes.count(),
        requests: requests.len(),
    }
}

fn create(lab: &Lab, name: &str, workers: i32, gpus: i32) {
    let job = TrainingJob::new(name, TrainingJobSpec::new("train", workers, gpus));
    lab.cluster.create(&job).unwrap();
}

fn add_node(lab: &Lab, name: &str) {
    lab.cluster.create(&gpu_node(name, 8).unwrap()).unwrap();
}

fn add_foreign_pod(lab: &Lab, name: &str, node: &str) {
    let container =
        json!({"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": "8"}}});
    let pod =
        json!({"metadata": {"name": name}, "spec": {"nodeName": node, "containers": [container]}});
    let pod: Pod = serde_json::from_value(pod).unwrap();
    lab.cluster.create(&pod).unwrap();
}

/// Full nodes, and five waiting jobs for each. The odd ones fit any node that comes free. The even
/// ones never fit, and no two of them ask for the same.
async fn crowded(nodes: i32) -> Lab {
    let lab = Lab::new(&[("a", 8), ("b", 8), ("c", 8)]);
    create(&lab, "gang", 2, 8);
    create(&lab, "single", 1, 8);
    wait(5).await;
    for n in 0..nodes * 5 {
        let workers = if n % 2 == 1 { 1 } else { 20 + n };
        create(&lab, &format!("waiting-{n:04}"), workers, 8);
    }
    lab.cluster.settle().await.unwrap();
    // The other nodes join last, and full, because each first reconcile of a job counts them all.
    let link = lab.cluster.link("controller");
    link.hold("nodes");
    for n in 0..nodes - 3 {
        let node = format!("node-{n}");
        add_node(&lab, &node);
        add_foreign_pod(&lab, &node, &node);
    }
    lab.cluster.settle().await.unwrap();
    link.release("nodes");
    lab.cluster.settle().await.unwrap();
    lab
}

async fn costs_of_changes(nodes: i32) -> BTreeMap<&'static str, Cost> {
    let lab = crowded(nodes).await;
    let started = || {
        let mut jobs = lab.cluster.list::<TrainingJob>();
        jobs.retain(|job| job.phase() != Pending);
        let number = |name: &str| name.strip_prefix("waiting-")?.parse::<i32>().ok();
        jobs.iter()
            .filter_map(|job| number(job.metadata.name.as_ref()?))
            .collect::<Vec<_>>()
    };
    let mut costs = BTreeMap::new();

    let worker = lab.pods("gang")[0].metadata.name.clone().unwrap();
    let kubelets = lab.nodes.as_ref().unwrap();
    let fail = async || kubelets.finish("default", &worker, false).unwrap();
    costs.insert("a worker fails", cost_of(&lab, fail).await);
    assert_eq!(lab.state("gang"), (Running, 16, 1));
    assert_eq!(started(), [0; 0]);

    let complete = async || lab.finish("single", true).await;
    costs.insert("a job completes", cost_of(&lab, complete).await);
    assert_eq!(started(), [1]);

    let join = async || add_node(&lab, "new");
    costs.insert("a node joins", cost_of(&lab, join).await);
    assert_eq!(started(), [1, 3]);

    let come = async || add_foreign_pod(&lab, "intruder", "node-1");
    costs.insert("a foreign pod comes", cost_of(&lab, come).await);
    assert_eq!(started(), [1, 3]);

    let cancel = async || {
        let oldest = lab.cluster.delete::<TrainingJob>("default", "waiting-0000");
        oldest.unwrap();
    };
    costs.insert("the oldest is deleted", cost_of(&lab, cancel).await);

    let go = async || lab.cluster.delete::<Pod>("default", "node-0").unwrap();
    costs.insert("a foreign pod goes", cost_of(&lab, go).await);
    assert_eq!(started(), [1, 3, 5]);

    let cordon = async || {
        let patch = json!({"spec": {"unschedulable": true}});
        lab.cluster.patch::<Node>("", "node-2", patch).unwrap();
    };
    costs.insert("a node is cordoned", cost_of(&lab, cordon).await);
    for (change, cost) in &costs {
        println!("{} jobs wait, and {change}: {cost:?}", nodes * 5);
    }
    costs
}

#[tokio::test(start_paused = true)]
async fn a_change_costs_the_same_with_a_hundred_waiting_jobs_as_with_a_thousand() {
    let small = costs_of_changes(20).await;
    let large = costs_of_changes(200).await;
    for (change, cost) in &large {
        assert!(
            cost.reconciles <= 50 && cost.status_writes <= 20,
            "{change}: {cost:?}"
        );
    }
    assert_eq!(small, large);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_submitted_to_a_full_cluster_costs_a_few_reconciles() {
    for jobs in [15, 150] {
        let lab = Lab::new(&[("a", 8)]);
        lab.submit("running", 1, 8).await;
        let submit = async || {
            for n in 0..jobs {
                lab.submit(&format!("job-{n}"), 1, 8).await;
            }
        };
        let cost = cost_of(&lab, submit).await;
        println!("{jobs} submissions: {cost:?}");
        assert!(cost.reconciles <= 4 * jobs, "{cost:?}");
        assert_eq!(cost.status_writes, jobs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_of_the_controller_rewrites_no_waiting_job() {
    // Most of its nodes joined after the jobs had stored their numbers.
    let mut lab = crowded(20).await;
    lab.cluster.clear_requests();
    lab.manager = start(&lab.cluster);
    wait(5).await;
    assert!(lab.reconciles() >= 100.0);
    for request in lab.cluster.requests() {
        assert!(!request.is_write(), "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn events_that_hang_delay_no_placement() {
    let lab = Lab::new(&[("a", 50)]);
    let link = lab.cluster.link("controller");
    link.intercept(|request| (request.resource == "events").then_some(Fault::Hang));
    let began = tokio::time::Instant::now();
    for n in 0..50 {
        create(&lab, &format!("job-{n}"), 1, 1);
    }
    let all_run = || {
        let jobs = lab.cluster.list::<TrainingJob>();
        jobs.iter().all(|job| job.phase() == Running)
    };
    while !all_run() && began.elapsed() < Duration::from_secs(600) {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    let requests = lab.cluster.requests();
    assert!(
        requests
            .iter()
            .any(|request| request.fault == Some(Fault::Hang))
    );
    // The simulated scheduler and kubelet take 110 ms.
    assert_eq!(began.elapsed(), Duration::from_millis(250));
}
