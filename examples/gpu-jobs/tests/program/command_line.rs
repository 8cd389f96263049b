//! The commands, against the fake or against nothing.

use std::path::PathBuf;

use gpu_jobs::{TrainingJob, TrainingJobSpec};
use k8s_openapi::api::apps::v1::Deployment;
use trimtab_testing::{ControlPlane, FakeCluster, Fault, Served};

use crate::process::*;

fn nowhere() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("kubeconfig");
    (folder, kubeconfig)
}

pub(crate) async fn served() -> (FakeCluster, PathBuf, (Served, tempfile::TempDir)) {
    let (cluster, (folder, kubeconfig)) = (FakeCluster::new(), nowhere());
    cluster.install::<TrainingJob>().unwrap();
    cluster
        .create(&TrainingJob::new(
            "job",
            TrainingJobSpec::new("train", 1, 1),
        ))
        .unwrap();
    let served = cluster.serve(0).await.unwrap();
    served.write_kubeconfig(&kubeconfig).unwrap();
    (cluster, kubeconfig, (served, folder))
}

#[test]
fn without_a_command_the_demo_runs_to_its_end() {
    assert!(output(&mut gpu_jobs(&nowhere().1, "")).ends_with("The cluster ended as expected.\n"));
}

#[test]
fn without_a_cluster_run_says_so_in_one_line() {
    let (_folder, kubeconfig) = nowhere();
    for content in [None, Some("users: [{user: {token: hunter2}\n}} not yaml")] {
        content.inspect(|content| std::fs::write(&kubeconfig, content).unwrap());
        let output = gpu_jobs(&kubeconfig, "run").output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && error.lines().count() == 1,
            "{error}"
        );
        assert!(
            error.contains("no cluster is configured") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_manifests_load_and_an_image_stays_text() {
    for image in ["example.com/gpu-jobs:1", "1.10", "no", "a:#b,{c}"] {
        let cluster = FakeCluster::new();
        cluster
            .load_yaml(&output(
                gpu_jobs(&nowhere().1, "manifests --image").arg(image),
            ))
            .unwrap();
        let pod = cluster.list::<Deployment>()[0]
            .spec
            .template
            .spec
            .clone()
            .unwrap();
        assert_eq!(pod.containers[0].image.as_deref(), Some(image));
    }
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_signal_ends_it_cleanly_and_a_second_does_not_wait_for_the_drain() {
    let (cluster, kubeconfig, _serving) = served().await;
    let start = || {
        Process::start(gpu_jobs(
            &kubeconfig,
            "run --metrics-addr 127.0.0.1:0 --log-format json",
        ))
    };
    cluster
        .link("served")
        .intercept(|request| request.is_write().then_some(Fault::Hang));
    let mut stuck = start();
    until("a write hangs", async || {
        cluster.requests().iter().any(|request| request.is_write())
    })
    .await;
    stuck.terminate();
    stuck.prints("shutting down").await;
    stuck.terminate();
    stuck.prints("a second signal").await;
    assert!(!stuck.succeeds().await);
    assert!(
        stuck
            .log()
            .lines()
            .all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
    );

    cluster.link("served").clear_faults();
    let mut healthy = start();
    until("the job has a status", async || {
        cluster.list::<TrainingJob>()[0].status.is_some()
    })
    .await;
    healthy.terminate();
    assert!(healthy.succeeds().await);
}

#[tokio::test]
#[ignore = "needs kubectl"]
async fn kubectl_drives_a_job_on_the_demo_cluster() {
    let mut demo = Process::start(gpu_jobs(&nowhere().1, "demo --stay"));
    let kubeconfig = PathBuf::from(demo.prints("export KUBECONFIG=").await);
    let kubectl = |arguments: &str| {
        command(
            ControlPlane::program("kubectl").unwrap(),
            &kubeconfig,
            arguments,
        )
    };
    let watch = Process::start(kubectl("get tj --watch"));
    watch.prints("bert").await;

    output(kubectl("apply -f").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/job.yaml")));
    output(&mut kubectl(
        "wait --for=condition=Ready tj/llama --timeout=120s",
    ));
    output(&mut kubectl(
        r#"patch tj llama --type merge -p {"spec":{"suspend":true}}"#,
    ));
    watch.prints("Suspended").await;
    assert!(
        output(&mut kubectl("get tj llama"))
            .starts_with("NAME    PHASE       WORKERS   GPUS   RESTARTS   AGE\nllama   Suspended")
    );
    output(&mut kubectl("delete tj llama"));
    assert!(!output(&mut kubectl("get tj")).contains("llama"));

    let address = demo.prints("curl http://").await;
    assert!(
        get(
            address.trim_end_matches("/metrics"),
            "/explain?key=default/bert"
        )
        .contains("\"outcome\": \"done\"")
    );
    demo.terminate();
    assert!(demo.succeeds().await && !kubeconfig.exists());
}
