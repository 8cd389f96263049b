//! Each rule of the manual, on the fake and the paused clock.

use std::time::Duration;

use gpu_jobs::{Phase::*, TrainingJob, demo::gpu_node};
use k8s_openapi::api::core::v1::{Event, Node, Pod, Service};
use kube::ResourceExt;
use serde_json::json;
use trimtab_testing::Fault;

use crate::{
    common,
    lab::{Lab, start, wait},
};

#[tokio::test(start_paused = true)]
async fn the_fullest_usable_node_wins_and_foreign_pods_count() {
    let lab = Lab::new(&[
        ("a", 4),
        ("b", 8),
        ("cordoned", 2),
        ("tainted", 2),
        ("unready", 2),
    ]);
    for (node, patch) in [
        (
            "b",
            json!({"spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}}),
        ),
        ("cordoned", json!({"spec": {"unschedulable": true}})),
        (
            "tainted",
            json!({"spec": {"taints": [{"key": "repair", "effect": "NoExecute"}]}}),
        ),
        (
            "unready",
            json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
        ),
    ] {
        lab.cluster.patch::<Node>("", node, patch).unwrap();
    }
    let hog = "{apiVersion: v1, kind: Pod, metadata: {name: hog, namespace: kube-system}, spec: {nodeName: b,
        containers: [{name: c, image: i}], initContainers: [{name: i, image: i, resources: {limits: {nvidia.com/gpu: 5000m}}}]}}";
    lab.cluster.load_yaml(hog).unwrap();
    lab.submit("job", 2, 2).await;
    assert_eq!(lab.status("job").placement.unwrap().nodes, ["b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_gang_waits_whole_and_the_oldest_that_fits_goes_first_also_after_a_resize() {
    let lab = Lab::new(&[("a", 8)]);
    for (name, workers) in [
        ("z-first", 2),
        ("too-big", 3),
        ("y-second", 2),
        ("a-third", 1),
    ] {
        lab.submit(name, workers, 4).await;
    }
    let scheduled = lab.status("y-second").conditions.remove(0);
    assert_eq!(
        (&*scheduled.reason, lab.pods("y-second").len()),
        ("InsufficientGPUs", 0)
    );
    assert!(
        scheduled.message.contains("2 x 4") && scheduled.message.contains("0 free"),
        "{}",
        scheduled.message
    );

    let old = lab.pods("z-first");
    lab.edit("z-first", json!({"image": "newer"})).await;
    assert!(
        lab.state("z-first") == (Running, 8, 0) && lab.pods("z-first")[0].uid() != old[0].uid()
    );
    lab.finish("z-first", true).await;
    assert_eq!(
        ["z-first", "y-second", "a-third"].map(|name| lab.state(name).0),
        [Succeeded, Running, Pending]
    );
    lab.cluster.create(&gpu_node("b", 4).unwrap()).unwrap();
    wait(5).await;
    assert_eq!(lab.state("a-third"), (Running, 4, 0));
}

#[tokio::test(start_paused = true)]
async fn workers_can_find_each_other_whatever_the_jobs_name() {
    let (lab, name) = (Lab::new(&[("a", 8)]), "3.".repeat(126) + "z");
    lab.submit(&name, 2, 1).await;
    let env = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}, {"name": "PET_MASTER_PORT", "value": "1"}]);
    lab.edit(&name, json!({"env": env})).await;
    let (service, spec) = (
        lab.cluster.list::<Service>().remove(0),
        lab.pods(&name)[1].spec.clone().unwrap(),
    );
    assert_eq!(
        (spec.hostname.as_deref(), spec.subdomain),
        (Some("worker-1"), Some(service.name_any()))
    );
    let env = spec.containers[0]
        .env
        .iter()
        .flatten()
        .map(|variable| format!("{}={}", variable.name, variable.value.clone().unwrap()));
    let expected = format!(
        "PET_NNODES=2 PET_NPROC_PER_NODE=1 PET_NODE_RANK=1 PET_MASTER_ADDR=worker-0.{} A=2 PET_MASTER_PORT=1",
        service.name_any()
    );
    assert_eq!(env.collect::<Vec<_>>().join(" "), expected);
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_failure_is_one_restart_until_the_limit_and_the_end_is_final() {
    let mut lab = Lab::new(&[("a", 4), ("b", 8)]);
    lab.cluster
        .link("controller")
        .lag("*", Duration::from_millis(200));
    lab.submit("job", 2, 2).await;
    lab.finish("job", false).await;
    assert_eq!(lab.state("job"), (Running, 4, 1));
    lab.cluster
        .delete::<Pod>("default", &lab.pods("job")[0].name_any())
        .unwrap();
    wait(5).await;
    lab.cluster.delete::<Node>("", "a").unwrap();
    wait(5).await;
    assert_eq!(lab.state("job"), (Running, 4, 3));

    lab.nodes
        .as_ref()
        .unwrap()
        .finish("default", &lab.pods("job")[0].name_any(), false)
        .unwrap();
    wait(5).await;
    lab.manager = start(&lab.cluster);
    lab.edit(
        "job",
        json!({"backoffLimit": 9, "gpus": 1, "suspend": true}),
    )
    .await;
    assert_eq!(lab.state("job"), (Failed, 0, 3));
    assert_eq!(
        lab.pods("job")
            .iter()
            .map(|pod| common::phase(pod))
            .collect::<Vec<_>>(),
        ["Failed"]
    );
    let recorded = |reason| {
        lab.cluster
            .list::<Event>()
            .iter()
            .any(|event| event.reason.as_deref() == Some(reason))
    };
    assert!(
        ["Pending", "Starting", "Running", "Failed"]
            .into_iter()
            .all(recorded)
    );
}

#[tokio::test(start_paused = true)]
async fn a_lost_node_that_the_cache_still_shows_is_one_restart() {
    let lab = Lab::new(&[("a", 4), ("b", 8)]);
    lab.submit("job", 1, 4).await;
    lab.cluster
        .link("controller")
        .lag("nodes", Duration::from_secs(3));
    lab.cluster.delete::<Node>("", "a").unwrap();
    wait(10).await;
    assert_eq!(
        (lab.state("job"), lab.status("job").attempts),
        ((Running, 4, 1), 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_crash_between_two_pods_creates_the_rest_and_is_no_restart() {
    let mut lab = Lab::new(&[("a", 8)]);
    let link = lab.cluster.link("controller");
    link.intercept(|request| {
        (request.resource == "pods" && request.name.ends_with("-1")).then_some(Fault::Hang)
    });
    lab.submit("job", 2, 4).await;
    lab.submit("next", 1, 4).await;
    assert_eq!((lab.pods("job").len(), lab.state("next").0), (1, Pending));
    link.clear_faults();
    lab.manager = start(&lab.cluster);
    wait(5).await;
    assert_eq!(
        (lab.state("job"), lab.status("job").attempts),
        ((Running, 8, 0), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_stays_unbound_queues_the_job_again_without_a_restart() {
    let mut lab = Lab::new(&[("a", 8)]);
    lab.nodes = None;
    lab.submit("job", 1, 4).await;
    wait(290).await;
    assert_eq!(lab.status("job").attempts, 1);
    wait(10).await;
    assert_eq!(
        (lab.state("job"), lab.status("job").attempts),
        ((Starting, 4, 0), 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_pods_are_refused_lets_others_have_its_gpus() {
    let lab = Lab::new(&[("a", 8)]);
    let link = lab.cluster.link("controller");
    link.intercept(|request| {
        (request.resource == "pods" && request.name.starts_with("refused"))
            .then_some(Fault::Status(403))
    });
    lab.submit("refused", 1, 8).await;
    lab.submit("young", 1, 8).await;
    wait(340).await;
    assert_eq!(
        [lab.state("refused"), lab.state("young")],
        [(Pending, 0, 0), (Running, 8, 0)]
    );
    assert!(
        lab.cluster
            .list::<Event>()
            .iter()
            .any(|event| event.reason.as_deref() == Some("FailedCreate"))
    );
    link.clear_faults();
    lab.finish("young", true).await;
    wait(300).await;
    assert_eq!(lab.state("refused"), (Running, 8, 0));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_gets_only_some_of_its_pods_gives_those_up_too() {
    let lab = Lab::new(&[("a", 8)]);
    let cluster = lab.cluster.clone();
    lab.cluster.link("controller").intercept(move |request| {
        let is_creation = request.resource == "pods" && request.verb == "patch";
        (is_creation && cluster.list::<Pod>().len() >= 3).then_some(Fault::Status(403))
    });
    lab.submit("refused", 4, 2).await;
    lab.submit("young", 1, 8).await;
    assert_eq!(lab.pods("refused").len(), 3);
    wait(340).await;
    assert_eq!(
        [lab.state("refused"), lab.state("young")],
        [(Pending, 0, 0), (Running, 8, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn the_service_that_an_earlier_job_left_is_taken_over() {
    let lab = Lab::new(&[("a", 8)]);
    lab.submit("job", 1, 1).await;
    let jobs = kube::Api::<TrainingJob>::default_namespaced(lab.cluster.client());
    jobs.delete("job", &kube::api::DeleteParams::orphan())
        .await
        .unwrap();
    wait(5).await;
    lab.submit("job", 1, 1).await;
    let selector = lab.cluster.list::<Service>()[0]
        .spec
        .clone()
        .unwrap()
        .selector
        .unwrap();
    assert_eq!(
        selector["training.example.com/job-uid"],
        common::job_uid(&lab.pods("job")[0])
    );
}

#[tokio::test(start_paused = true)]
async fn suspending_and_deleting_free_the_gpus_once_the_pods_are_gone() {
    let mut lab = Lab::new(&[("a", 8)]);
    lab.submit("first", 1, 8).await;
    lab.submit("second", 1, 8).await;
    lab.edit("first", json!({"suspend": true})).await;
    lab.edit("first", json!({"suspend": false})).await;
    assert_eq!(
        [lab.state("first"), lab.state("second")],
        [(Pending, 0, 0), (Running, 8, 0)]
    );

    lab.nodes = None;
    lab.cluster
        .delete::<TrainingJob>("default", "second")
        .unwrap();
    wait(60).await;
    assert_eq!(
        [lab.state("first").0, lab.state("second").0],
        [Pending, Running]
    );
    lab.nodes = Some(lab.cluster.run_nodes());
    wait(5).await;
    assert_eq!(
        (
            lab.state("first").0,
            lab.cluster.list::<TrainingJob>().len()
        ),
        (Running, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn neither_stuck_pods_nor_an_undecodable_job_hold_up_the_queue() {
    let mut lab = Lab::new(&[("a", 8)]);
    lab.submit("stuck", 1, 4).await;
    lab.submit("bad", 1, 8).await;
    lab.cluster
        .insert_raw::<TrainingJob>(
            json!({"metadata": {"name": "bad", "namespace": "default"}, "spec": {"gpus": "many"}}),
        )
        .unwrap();
    lab.nodes = None;
    lab.edit("stuck", json!({"gpus": 8})).await;
    lab.submit("young", 1, 4).await;
    assert_eq!(lab.state("young").0, Pending);
    wait(330).await;
    assert_eq!(lab.state("young").0, Starting);
}

#[tokio::test(start_paused = true)]
async fn a_running_job_that_stops_decoding_holds_its_gpus_only_while_its_pods_do() {
    let lab = Lab::new(&[("a", 8)]);
    lab.submit("bad", 1, 8).await;
    lab.cluster
        .insert_raw::<TrainingJob>(json!({"metadata": {"name": "bad"}, "spec": {"gpus": "many"}}))
        .unwrap();
    lab.submit("young", 1, 8).await;
    assert_eq!(lab.state("young").0, Pending);
    lab.finish("bad", true).await;
    assert_eq!(lab.state("young").0, Running);
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_a_worker_holds_its_own_gpus_and_is_no_worker() {
    let lab = Lab::new(&[("a", 8)]);
    lab.submit("job", 1, 4).await;
    let mut copy = Pod::clone(&lab.pods("job")[0]);
    (copy.metadata.name, copy.metadata.owner_references) = (Some("z-debug".into()), None);
    lab.cluster.create(&copy).unwrap();
    lab.submit("young", 1, 4).await;
    assert_eq!(lab.state("young").0, Pending);
    lab.cluster.delete::<Pod>("default", "z-debug").unwrap();
    wait(5).await;
    assert_eq!([lab.state("job"), lab.state("young")], [(Running, 4, 0); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_job_of_more_than_half_the_size_limit_runs() {
    let lab = Lab::new(&[("a", 8)]);
    lab.submit("job", 1, 4).await;
    lab.edit("job", json!({"command": ["x".repeat(800_000)]}))
        .await;
    assert_eq!(
        (lab.state("job"), lab.status("job").attempts),
        ((Running, 4, 0), 2)
    );
}

#[tokio::test(start_paused = true)]
async fn the_pods_that_a_quota_let_through_show_in_the_status() {
    let lab = Lab::new(&[("a", 8)]);
    let link = lab.cluster.link("controller");
    link.intercept(|request| {
        (request.resource == "pods" && request.name.ends_with("-3")).then_some(Fault::Status(403))
    });
    lab.submit("job", 4, 2).await;
    assert_eq!(lab.state("job"), (Starting, 6, 0));
}

#[tokio::test(start_paused = true)]
async fn at_rest_nothing_is_written_or_listed_and_one_pod_wakes_one_job() {
    let lab = Lab::new(&[("a", 8)]);
    for n in 0..10 {
        lab.submit(&format!("job-{n}"), 1, 1).await;
    }
    assert!(
        lab.cluster
            .requests()
            .iter()
            .all(|request| request.verb != "list")
    );
    lab.cluster.clear_requests();
    let (before, note) = (
        lab.reconciles(),
        json!({"metadata": {"annotations": {"note": "x"}}}),
    );
    lab.cluster
        .patch::<Pod>("default", &lab.pods("job-3")[0].name_any(), note.clone())
        .unwrap();
    lab.cluster.patch::<Node>("", "a", note).unwrap();
    wait(600).await;
    assert_eq!(
        (lab.reconciles() - before, lab.cluster.requests().len()),
        (1.0, 0)
    );
}
