//! The controller on an embedded fake cluster, with a narration.

mod table;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::json;
use trimtab::{Clock, Manager};
use trimtab_testing::{FakeCluster, Link};

use crate::{Phase, TrainingJob, TrainingJobSpec, TrainingJobs, quantity::GPU};

const STEP_DEADLINE: Duration = Duration::from_secs(10);

/// A ready node with this many GPUs.
pub fn gpu_node(name: &str, gpus: i64) -> Result<Node> {
    let resources = json!({GPU: gpus.to_string(), "cpu": "64", "memory": "512Gi", "pods": "110"});
    let status = json!({"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]});
    Ok(serde_json::from_value(
        json!({"metadata": {"name": name}, "status": status}),
    )?)
}

/// Plays the story, and fails unless each step ends as it should. With `stay`, it then serves until
/// a signal.
pub async fn run(stay: bool) -> Result<()> {
    let now = Clock::system().now();
    let cluster = FakeCluster::builder().start_time(now).build();
    cluster.install::<TrainingJob>()?;
    for (name, gpus) in [("node-a", 8), ("node-b", 4)] {
        cluster.create(&gpu_node(name, gpus)?)?;
    }
    let (_nodes, link) = (cluster.run_nodes(), cluster.link("controller"));
    let mut manager = Manager::new(link.client()).controller(TrainingJobs::default());
    if stay {
        manager = manager.explain().serve("127.0.0.1:0")?;
    }
    let metrics = manager.address();
    let mut controller = tokio::spawn(manager.run());
    tokio::select! {
        biased;
        ended = &mut controller => return ended?.map_err(Into::into).and(Err(anyhow::anyhow!("the demo was interrupted"))),
        told = story(&cluster, &link) => told?,
    }
    let Some(metrics) = metrics else {
        return Ok(());
    };

    let (served, folder) = (cluster.serve(0).await?, tempfile::tempdir()?);
    let kubeconfig = folder.path().join("kubeconfig");
    served.write_kubeconfig(&kubeconfig)?;
    println!("\nThe cluster stays up until Ctrl-C. In another terminal, try:\n");
    println!("  export KUBECONFIG={}", kubeconfig.display());
    println!("  kubectl get tj,pods");
    println!("  kubectl patch tj bert --type merge -p '{{\"spec\": {{\"workers\": 3}}}}'");
    println!("  curl http://{metrics}/metrics");
    println!("  curl 'http://{metrics}/explain?key=default/bert'");
    Ok(controller.await??)
}

/// The jobs are submitted in the order of their names, which decides between those of one second.
async fn story(cluster: &FakeCluster, link: &Link) -> Result<()> {
    let submit = |name, workers, gpus| {
        cluster.create(&TrainingJob::new(
            name,
            TrainingJobSpec::new("example.com/train:1", workers, gpus),
        ))
    };
    let edit = |name, spec| cluster.patch::<TrainingJob>("default", name, json!({"spec": spec}));
    let (running, pending) = (Phase::Running, Phase::Pending);

    println!(
        "1. Submit alpaca: 2 workers of 4 GPUs. Each goes to the node that it leaves fullest."
    );
    submit("alpaca", 2, 4)?;
    expect(cluster, &[("alpaca", running, 8)]).await?;

    println!(
        "2. Submit bert: 3 workers of 2 GPUs. Only two would fit, so it gets none and queues."
    );
    submit("bert", 3, 2)?;
    expect(cluster, &[("alpaca", running, 8), ("bert", pending, 0)]).await?;

    println!(
        "3. Edit alpaca five times in a burst, ending at 3 GPUs a worker. Its pods are replaced; that is no restart."
    );
    for gpus in [3, 4, 3, 4, 3] {
        edit("alpaca", json!({"gpus": gpus}))?;
    }
    expect(cluster, &[("alpaca", running, 6), ("bert", pending, 0)]).await?;

    println!(
        "4. Drop the controller's watches, and shrink bert to 2 workers. The watches resume, and it starts."
    );
    link.drop_watches();
    edit("bert", json!({"workers": 2}))?;
    expect(cluster, &[("alpaca", running, 6), ("bert", running, 4)]).await?;

    println!(
        "5. Cut the controller off. Meanwhile gpt is submitted and the history is compacted, so it must list again."
    );
    link.partition();
    submit("gpt", 1, 4)?;
    cluster.compact();
    link.heal();
    expect(
        cluster,
        &[
            ("alpaca", running, 6),
            ("bert", running, 4),
            ("gpt", pending, 0),
        ],
    )
    .await?;

    println!(
        "6. Delete alpaca. Its finalizer holds it until its pods are gone, and then gpt gets the GPUs."
    );
    cluster.delete::<TrainingJob>("default", "alpaca")?;
    expect(cluster, &[("bert", running, 4), ("gpt", running, 4)]).await?;

    let restarts: i32 = cluster
        .list::<TrainingJob>()
        .iter()
        .filter_map(|job| Some(job.status.as_ref()?.restarts))
        .sum();
    ensure!(
        restarts == 0 && cluster.list::<Pod>().len() == 3,
        "the cluster ended with stray pods or a restart"
    );
    println!("The cluster ended as expected.");
    Ok(())
}

/// Waits until the jobs are exactly these, each with its phase and GPUs, and prints the cluster.
async fn expect(cluster: &FakeCluster, wanted: &[(&str, Phase, i64)]) -> Result<()> {
    let is = |job: &TrainingJob, &(name, phase, gpus): &(&str, Phase, i64)| {
        let status = job.status.clone().unwrap_or_default();
        job.metadata.name.as_deref() == Some(name)
            && (status.phase, status.gpus, status.observed_generation)
                == (phase, gpus, job.metadata.generation)
    };
    let reached = || {
        let jobs = cluster.list::<TrainingJob>();
        jobs.len() == wanted.len() && jobs.iter().zip(wanted).all(|(job, wanted)| is(job, wanted))
    };
    let waited = tokio::time::timeout(STEP_DEADLINE, async {
        while !reached() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    });
    let waited = waited.await;
    println!("\n{}", table::render(cluster));
    waited.with_context(|| format!("the jobs did not become {wanted:?}"))
}
