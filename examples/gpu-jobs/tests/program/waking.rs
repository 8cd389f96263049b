//! A waiting job starts when it can, whatever has become of the jobs before it.

use gpu_jobs::{Phase::*, TrainingJob, demo::gpu_node};
use k8s_openapi::api::core::v1::Node;
use serde_json::json;
use trimtab_testing::Fault;

use crate::lab::{Lab, start, wait};

/// No nodes, two jobs that will never fit, and a younger one that will.
async fn queue() -> Lab {
    let lab = Lab::new(&[]);
    lab.submit("first", 1, 64).await;
    lab.submit("second", 1, 64).await;
    lab.submit("small", 1, 8).await;
    lab
}

async fn starts_when_a_node_joins(lab: &Lab) {
    assert_eq!(lab.state("small").0, Pending);
    lab.cluster.create(&gpu_node("a", 8).unwrap()).unwrap();
    wait(1).await;
    assert_eq!(lab.state("small").0, Running);
}

fn spoil(lab: &Lab, name: &str) {
    let spoiled = json!({"metadata": {"name": name}, "spec": {"gpus": "many"}});
    lab.cluster.insert_raw::<TrainingJob>(spoiled).unwrap();
}

#[tokio::test(start_paused = true)]
async fn however_the_older_jobs_leave_the_queue() {
    let ways: [fn(&Lab, &str); 4] = [
        spoil,
        |lab, name| lab.cluster.delete::<TrainingJob>("default", name).unwrap(),
        |lab, name| {
            let patch = json!({"spec": {"suspend": true}});
            let suspended = lab.cluster.patch::<TrainingJob>("default", name, patch);
            suspended.unwrap();
        },
        // With no finalizer, the controller sees no cleanup.
        |lab, name| {
            let patch = json!({"metadata": {"finalizers": null}});
            let stripped = lab.cluster.patch::<TrainingJob>("default", name, patch);
            stripped.unwrap();
            lab.cluster.delete::<TrainingJob>("default", name).unwrap();
        },
    ];
    let orders: [&[&str]; 4] = [
        &["first"],
        &["second"],
        &["first", "second"],
        &["second", "first"],
    ];
    for leave in ways {
        for order in orders {
            let lab = queue().await;
            for name in order {
                leave(&lab, name);
                wait(5).await;
            }
            starts_when_a_node_joins(&lab).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_of_the_controller() {
    let mut lab = queue().await;
    lab.manager = start(&lab.cluster);
    wait(5).await;
    starts_when_a_node_joins(&lab).await;
}

#[tokio::test(start_paused = true)]
async fn while_the_server_refuses_every_write_to_the_oldest() {
    let lab = queue().await;
    let link = lab.cluster.link("controller");
    link.intercept(|request| {
        (request.is_write() && request.name == "first").then_some(Fault::Status(403))
    });
    // This changes the numbers in its message, and by the end its backoff is minutes long.
    lab.cluster.create(&gpu_node("tiny", 1).unwrap()).unwrap();
    wait(600).await;
    let requests = lab.cluster.requests();
    assert!(requests.iter().any(|request| request.code == Some(403)));
    starts_when_a_node_joins(&lab).await;
}

#[tokio::test(start_paused = true)]
async fn when_a_node_gets_the_label_that_only_it_asks_for() {
    let lab = queue().await;
    lab.edit("small", json!({"nodeSelector": {"gpu": "h100"}}))
        .await;
    lab.cluster.create(&gpu_node("a", 8).unwrap()).unwrap();
    wait(5).await;
    assert_eq!(lab.state("small").0, Pending);
    let label = json!({"metadata": {"labels": {"gpu": "h100"}}});
    lab.cluster.patch::<Node>("", "a", label).unwrap();
    wait(1).await;
    assert_eq!(lab.state("small").0, Running);
}

#[tokio::test(start_paused = true)]
async fn when_an_older_job_gives_up_the_gpus_that_were_kept_for_it() {
    for stops_decoding in [false, true] {
        let mut lab = Lab::new(&[("a", 8)]);
        lab.submit("too-big", 1, 64).await;
        lab.submit("growing", 1, 4).await;
        // With no kubelet its old pod stays, and the other four GPUs are kept for it.
        lab.nodes = None;
        lab.edit("growing", json!({"gpus": 8})).await;
        lab.submit("small", 1, 4).await;
        assert_eq!(lab.state("small").0, Pending);
        if stops_decoding {
            spoil(&lab, "growing");
            wait(5).await;
        } else {
            lab.edit("growing", json!({"suspend": true})).await;
        }
        assert_eq!(lab.state("small").0, Starting);
    }
}

#[tokio::test(start_paused = true)]
async fn with_all_the_others_that_fit_at_once() {
    let lab = queue().await;
    for n in 0..40 {
        lab.submit(&format!("job-{n}"), 1, 1).await;
    }
    lab.cluster.create(&gpu_node("a", 47).unwrap()).unwrap();
    wait(1).await;
    let mut waiting = lab.cluster.list::<TrainingJob>();
    waiting.retain(|job| job.phase() != Running);
    let names = waiting
        .iter()
        .map(|job| job.metadata.name.as_ref().unwrap());
    assert_eq!(names.collect::<Vec<_>>(), ["first", "job-39", "second"]);
}

#[tokio::test(start_paused = true)]
async fn and_until_then_the_oldest_shows_current_numbers() {
    let lab = queue().await;
    lab.cluster.create(&gpu_node("a", 7).unwrap()).unwrap();
    wait(5).await;
    assert_eq!(
        lab.status("first").conditions[0].message,
        "Needs 1 x 64 GPUs. When this was written, 1 usable nodes had 7 free for it, \
         which is room for 0 workers"
    );
}
