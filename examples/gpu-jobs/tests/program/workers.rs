//! The volumes, the shared memory and the resources of workers.

use gpu_jobs::{Phase::*, TrainingJob};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::lab::{Lab, wait};

/// A node of 8 GPUs, and a job of one worker with 2 of them and these other fields.
async fn with_job(mut spec: Value) -> Lab {
    let lab = Lab::new(&[("a", 8)]);
    spec["image"] = json!("train");
    spec["gpus"] = json!(2);
    let job = TrainingJob::new("job", serde_json::from_value(spec).unwrap());
    lab.cluster.create(&job).unwrap();
    wait(5).await;
    lab
}

fn pod_spec(lab: &Lab) -> Value {
    assert_eq!(lab.state("job"), (Running, 2, 0));
    json!(lab.pods("job")[0].spec)
}

fn in_memory(name: &str) -> Value {
    json!({"name": name, "emptyDir": {"medium": "Memory"}})
}

fn mount(name: &str, path: &str) -> Value {
    json!({"name": name, "mountPath": path})
}

#[tokio::test(start_paused = true)]
async fn a_plain_job_gets_shared_memory() {
    let pod = pod_spec(&with_job(json!({})).await);
    assert_eq!(pod["volumes"], json!([in_memory("shm")]));
    assert_eq!(
        pod["containers"][0]["volumeMounts"],
        json!([mount("shm", "/dev/shm")])
    );
}

#[tokio::test(start_paused = true)]
async fn a_jobs_volumes_reach_the_pod_and_keep_their_names() {
    let claim = json!({"name": "shm", "persistentVolumeClaim": {"claimName": "data"}});
    let scratch = json!({"name": "shm-1", "emptyDir": {}});
    let spec = json!({"volumes": [claim, scratch], "volumeMounts": [mount("shm", "/data")]});
    let pod = pod_spec(&with_job(spec).await);
    assert_eq!(pod["volumes"], json!([claim, scratch, in_memory("shm-2")]));
    assert_eq!(
        pod["containers"][0]["volumeMounts"],
        json!([mount("shm", "/data"), mount("shm-2", "/dev/shm")])
    );
}

#[tokio::test(start_paused = true)]
async fn a_jobs_own_shared_memory_replaces_ours_however_its_path_is_spelled() {
    let own = json!([{"name": "own", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}]);
    for path in ["/dev/shm", "/dev/shm/", "/dev//shm", "dev/shm"] {
        let mounts = json!([mount("own", path)]);
        let pod = pod_spec(&with_job(json!({"volumes": own, "volumeMounts": mounts})).await);
        assert_eq!(pod["volumes"], own);
        assert_eq!(pod["containers"][0]["volumeMounts"], mounts);
    }
}

#[tokio::test(start_paused = true)]
async fn resources_go_with_the_gpus_and_may_repeat_them() {
    let expected = json!({
        "requests": {"cpu": "4", "memory": "8Gi", "nvidia.com/gpu": "2"},
        "limits": {"memory": "8Gi", "nvidia.com/gpu": "2"},
    });
    for resources in [
        json!({"requests": {"cpu": 4}, "limits": {"memory": "8Gi"}}),
        json!({"requests": {"cpu": 4, "nvidia.com/gpu": "2000m"}, "limits": {"memory": "8Gi"}}),
        expected.clone(),
    ] {
        let pod = pod_spec(&with_job(json!({"resources": resources})).await);
        assert_eq!(pod["containers"][0]["resources"], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_of_each_field_replaces_the_pods_and_an_empty_one_is_no_change() {
    let lab = with_job(json!({})).await;
    let uid = || lab.pods("job")[0].uid();
    let first = uid();
    let empty = json!({"volumes": [], "volumeMounts": [], "resources": {"limits": {}}});
    lab.edit("job", empty).await;
    assert_eq!(uid(), first);
    for change in [
        json!({"resources": {"requests": {"cpu": "1"}}}),
        json!({"resources": {"limits": {"cpu": "2"}}}),
        json!({"volumes": [{"name": "data", "emptyDir": {}}]}),
        json!({"volumeMounts": [mount("data", "/data")]}),
        json!({"volumes": [in_memory("data")]}),
        json!({"image": "newer"}),
        json!({"volumes": null, "volumeMounts": null, "resources": null}),
    ] {
        let before = uid();
        lab.edit("job", change.clone()).await;
        assert_ne!(uid(), before, "{change}");
        assert_eq!(lab.state("job"), (Running, 2, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_mistake_is_named_and_holds_no_gpus_until_it_is_fixed() {
    let twice = json!([mount("a", "/a"), mount("a", "/a")]);
    for (spec, message) in [
        (
            json!({"resources": {"limits": {"nvidia.com/gpu": 8}}}),
            "spec.resources.limits[nvidia.com/gpu] differs from spec.gpus",
        ),
        (
            json!({"resources": {"requests": {"nvidia.com/gpu": 0}}}),
            "spec.resources.requests[nvidia.com/gpu] differs from spec.gpus",
        ),
        (
            json!({"resources": {"limits": {"memory": "16GB"}}}),
            "spec.resources.limits[memory] is not a quantity",
        ),
        (
            json!({"volumes": [in_memory("a"), in_memory("a")]}),
            "spec.volumes[1].name is that of an earlier volume",
        ),
        (
            json!({"volumeMounts": [mount("shm", "/data")]}),
            "spec.volumeMounts[0].name is not in spec.volumes",
        ),
        (
            json!({"volumes": [in_memory("a")], "volumeMounts": twice}),
            "spec.volumeMounts[1].mountPath is that of an earlier mount",
        ),
    ] {
        let lab = with_job(spec).await;
        let scheduled = lab.status("job").conditions.remove(0);
        assert_eq!(scheduled.reason, "InvalidSpec");
        assert!(scheduled.message.starts_with(message), "{scheduled:?}");
        lab.submit("young", 1, 8).await;
        assert_eq!(lab.state("job"), (Pending, 0, 0));
        assert_eq!(lab.state("young").0, Running);

        let fix = json!({"volumes": null, "volumeMounts": null, "resources": null});
        lab.edit("job", fix).await;
        lab.finish("young", true).await;
        assert_eq!(lab.state("job"), (Running, 2, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_servers_reason_to_refuse_the_pods_shows_in_the_conditions() {
    let resources = json!({"requests": {"cpu": "2"}, "limits": {"cpu": "1"}});
    let lab = with_job(json!({"resources": resources})).await;
    for reason in ["FailedCreate", "PodsRefused"] {
        let ready = lab.status("job").conditions.remove(1);
        assert_eq!(ready.reason, reason);
        assert!(
            ready.message.contains("must be less than or equal to cpu"),
            "{ready:?}"
        );
        wait(340).await;
    }
}
