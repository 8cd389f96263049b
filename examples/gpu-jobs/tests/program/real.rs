//! The program on a real control plane, killed while it works.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use gpu_jobs::{Phase, TrainingJob, TrainingJobSpec, demo::gpu_node};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, Pod},
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, Preconditions},
};
use serde_json::json;
use tokio::task::JoinSet;
use trimtab::{InformerFactory, Object, Watch, informer::Event};
use trimtab_testing::{ControlPlane, Proxy};

use crate::{common, process::*};

const GPUS: i64 = 4;

struct Lab {
    jobs: Api<TrainingJob>,
    pods: Api<Pod>,
    breaches: Arc<Mutex<Vec<String>>>,
    _tasks: JoinSet<()>,
    plane: ControlPlane,
}

async fn set_phase(pods: &Api<Pod>, pod: &Pod, phase: &str) -> bool {
    let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": {"phase": phase}});
    pods.patch_status(&pod.name_any(), &Default::default(), &Patch::Merge(patch))
        .await
        .is_ok()
}

impl Lab {
    async fn start() -> Self {
        let plane = ControlPlane::builder()
            .scheduler(true)
            .start()
            .await
            .unwrap();
        plane.install::<TrainingJob>().await.unwrap();
        let nodes = Api::<Node>::all(plane.client());
        for name in ["a", "b"] {
            nodes
                .create(&Default::default(), &gpu_node(name, GPUS).unwrap())
                .await
                .unwrap();
            nodes
                .patch(
                    name,
                    &Default::default(),
                    &Patch::Merge(json!({"spec": {"taints": null}})),
                )
                .await
                .unwrap();
        }
        let (factory, pods) = (
            InformerFactory::new(plane.client()),
            Api::<Pod>::default_namespaced(plane.client()),
        );
        let (mut events, mut tasks) = (
            factory.informer(Watch::<Pod>::new()).unwrap().subscribe(),
            JoinSet::new(),
        );
        let (breaches, kubelet) = (Arc::<Mutex<Vec<String>>>::default(), pods.clone());
        let found = breaches.clone();
        tasks.spawn(async move { drop(factory.run().await) });
        // Audits every state of the pods, and plays their kubelet.
        tasks.spawn(async move {
            let mut known = BTreeMap::new();
            while let Some(event) = events.next().await {
                let pod = event.object().clone();
                if matches!(event, Event::Deleted { .. }) {
                    known.remove(&pod.key());
                    continue;
                }
                known.insert(pod.key(), pod.clone());
                let all: Vec<_> = known.values().cloned().collect();
                let verdict = common::no_gpu_promised_twice(&all, GPUS)
                    .and(common::no_overlapping_attempts(&all));
                found
                    .lock()
                    .unwrap()
                    .extend(verdict.err().map(|breach| breach.to_string()));
                if pod.is_terminating() {
                    let this_one = Preconditions {
                        uid: pod.uid(),
                        resource_version: None,
                    };
                    let _ = kubelet
                        .delete(
                            &pod.name_any(),
                            &DeleteParams::default()
                                .grace_period(0)
                                .preconditions(this_one),
                        )
                        .await;
                } else if common::phase(&pod) == "Pending"
                    && pod.spec.as_ref().unwrap().node_name.is_some()
                {
                    set_phase(&kubelet, &pod, "Running").await;
                }
            }
        });
        Self {
            jobs: Api::default_namespaced(plane.client()),
            pods,
            breaches,
            _tasks: tasks,
            plane,
        }
    }

    async fn submit(&self, name: &str, workers: i32, gpus: i32) {
        self.jobs
            .create(
                &Default::default(),
                &TrainingJob::new(name, TrainingJobSpec::new("train", workers, gpus)),
            )
            .await
            .unwrap();
    }

    async fn runs(&self, name: &str) {
        until(name, async || {
            self.jobs.get(name).await.unwrap().phase() == Phase::Running
        })
        .await;
    }
}

fn controller(proxy: &Proxy, flags: &str) -> Process {
    Process::start(gpu_jobs(
        proxy.kubeconfig(),
        &format!("run --metrics-addr 127.0.0.1:0 --concurrency 8 {flags}"),
    ))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a real control plane"]
async fn under_lag_and_kills_no_gpu_is_promised_twice_and_no_restart_is_miscounted() {
    let lab = Lab::start().await;
    let proxy = lab.plane.proxy(Duration::from_secs(1)).await.unwrap();
    // Job `n` is made to fail `n % 3` times, and then to succeed.
    for n in 0..9 {
        lab.submit(&format!("job-{n}"), 1 + n % 2, 1 + n % 4).await;
    }
    let failures = |job: &TrainingJob| job.name_any()[4..].parse::<i32>().unwrap() % 3;
    let play = async || {
        let jobs = lab.jobs.list(&Default::default()).await.unwrap().items;
        for pod in lab
            .pods
            .list(&Default::default())
            .await
            .unwrap()
            .iter()
            .filter(|pod| common::phase(pod) == "Running")
        {
            let job = jobs
                .iter()
                .find(|job| job.uid().unwrap() == common::job_uid(pod))
                .unwrap();
            let attempt: i32 = pod.labels()["training.example.com/attempt"]
                .parse()
                .unwrap();
            if job.phase() == Phase::Running {
                set_phase(
                    &lab.pods,
                    pod,
                    if attempt <= failures(job) {
                        "Failed"
                    } else {
                        "Succeeded"
                    },
                )
                .await;
            }
        }
        jobs.iter().filter(|job| job.phase().is_final()).count()
    };
    // Each job has a deadline of its own, so that only a standstill fails this, and not a slow
    // machine.
    let work = async {
        for over in 1..=9 {
            until("one more job is over", async || play().await >= over).await;
        }
    };
    let mut kills = 0;
    let killing = async {
        let mut random = fastrand::Rng::with_seed(1);
        loop {
            let (_process, more) = (
                controller(&proxy, ""),
                proxy.writes().len() + random.usize(1..12),
            );
            while proxy.writes().len() < more {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            kills += 1;
        }
    };
    tokio::select! {
        biased;
        () = work => {}
        () = killing => {}
    }
    println!("the controller was killed {kills} times");
    assert!(kills >= 10);
    assert_eq!(*lab.breaches.lock().unwrap(), [""; 0]);
    for job in lab.jobs.list(&Default::default()).await.unwrap() {
        let status = job.status.as_ref().unwrap();
        assert_eq!(
            (status.phase, status.restarts, status.attempts),
            (
                Phase::Succeeded,
                failures(&job),
                i64::from(failures(&job)) + 1
            )
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a real control plane"]
async fn after_a_kill_the_standby_takes_over_when_the_lease_expires() {
    let lab = Lab::start().await;
    let (first, second) = (
        lab.plane.proxy(Duration::ZERO).await.unwrap(),
        lab.plane.proxy(Duration::ZERO).await.unwrap(),
    );
    let leader = controller(&first, "--leader-elect");
    leader.prints("this replica is the leader").await;
    let standby = controller(&second, "--leader-elect");
    standby.prints("waiting to become the leader").await;
    lab.submit("before", 1, 4).await;
    lab.runs("before").await;

    drop(leader);
    let leases = Api::<Lease>::default_namespaced(lab.plane.client());
    let renewed = leases
        .get("gpu-jobs")
        .await
        .unwrap()
        .spec
        .unwrap()
        .renew_time
        .unwrap()
        .0;
    lab.submit("after", 1, 4).await;
    lab.runs("after").await;
    let acquired = leases
        .get("gpu-jobs")
        .await
        .unwrap()
        .spec
        .unwrap()
        .acquire_time
        .unwrap()
        .0;
    println!(
        "the standby took over {:?} after the last renewal",
        acquired.duration_since(renewed)
    );
    assert!(acquired.duration_since(renewed).as_secs() >= 15);
    assert!(
        first.writes().last().unwrap().at < second.writes()[0].at,
        "their writes interleave"
    );
    assert_eq!(*lab.breaches.lock().unwrap(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a real control plane"]
async fn kubectl_applies_the_crd_and_the_sample_and_a_bad_value_is_refused_or_reported() {
    let lab = Lab::start().await;
    let proxy = lab.plane.proxy(Duration::ZERO).await.unwrap();
    let _controller = controller(&proxy, "");
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("object.yaml");
    let apply = |text: &str| {
        std::fs::write(&file, text).unwrap();
        let kubectl = ControlPlane::program("kubectl").unwrap();
        let mut kubectl = command(kubectl, lab.plane.kubeconfig(), "apply -f");
        kubectl.arg(&file);
        kubectl
    };
    // Without `--server-side`, all of it must fit into an annotation.
    output(&mut apply(&gpu_jobs::crd().unwrap()));
    output(&mut apply(include_str!("../../job.yaml")));
    lab.runs("llama").await;
    let pod = lab
        .pods
        .list(&Default::default())
        .await
        .unwrap()
        .items
        .remove(0);
    let pod = json!(pod.spec);
    assert_eq!(pod["volumes"][1]["emptyDir"]["medium"], "Memory");
    assert_eq!(
        pod["containers"][0]["volumeMounts"][1]["mountPath"],
        "/dev/shm"
    );
    assert_eq!(
        pod["containers"][0]["resources"]["requests"],
        json!({"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": "2"})
    );

    let job = |fields: &str| {
        format!(
            "{{apiVersion: training.example.com/v1, kind: TrainingJob, metadata: {{name: bad}}, \
             spec: {{image: train, gpus: 1, {fields}}}}}"
        )
    };
    for (fields, field) in [
        ("resources: {requests: {cpu: 0.5}}", "requests.cpu"),
        ("volumes: [{emptyDir: {}}]", "volumes[0].name"),
        (
            "volumes: [{name: a, secret: {defaultMode: 9999999999}}]",
            "defaultMode",
        ),
        ("backoffLimit: 9999999999", "backoffLimit"),
    ] {
        let refusal = apply(&job(fields)).output().unwrap();
        let error = String::from_utf8_lossy(&refusal.stderr);
        assert!(
            !refusal.status.success() && error.contains(field),
            "{fields}: {error}"
        );
    }
    output(&mut apply(&job("volumes: [{name: Upper, emptyDir: {}}]")));
    until("a condition names the field", async || {
        let status = lab.jobs.get("bad").await.unwrap().status;
        let mut conditions = status.unwrap_or_default().conditions.into_iter();
        conditions.any(|condition| condition.message.contains("spec.volumes[0].name"))
    })
    .await;
}
