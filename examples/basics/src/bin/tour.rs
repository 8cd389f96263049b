//! A tour of the machinery, told by its log: the queue merges edits, a watch resumes, and a relist
//! finds a deletion.
#![allow(
    missing_docs,
    unreachable_pub,
    reason = "the derive makes a public type"
)]

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;
use tracing::info;
use trimtab::prelude::*;
use trimtab_testing::{FakeCluster, TestManager};

#[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "tour.example.com",
    version = "v1",
    kind = "Job",
    namespaced,
    status = "Gpus"
)]
pub struct Gpus {
    gpus: i32,
}

/// Copies `spec.gpus` to `status.gpus`, slowly, and keeps a list of what it did.
#[derive(Clone, Default, Reconciler)]
#[reconciler(kind = Job, on_deleted)]
struct Copier {
    did: Arc<Mutex<Vec<String>>>,
    working: Arc<Notify>,
}

impl Copier {
    fn note(&self, what: String) {
        info!("{what}");
        self.did.lock().unwrap().push(what);
    }
}

impl Reconcile<Job> for Copier {
    async fn reconcile(&self, job: Arc<Job>, cx: &Context<Job>) -> Outcome {
        if job
            .status
            .as_ref()
            .is_some_and(|status| status.gpus == job.spec.gpus)
        {
            info!("nothing to do");
            return Ok(Action::done());
        }
        self.note(format!("works on {} = {}", cx.key().name(), job.spec.gpus));
        self.working.notify_waiters();
        tokio::time::sleep(Duration::from_millis(20)).await;
        cx.set_status(&job.spec).await?;
        self.note(format!("wrote {} = {}", cx.key().name(), job.spec.gpus));
        Ok(Action::done())
    }
}

impl OnDeleted<Job> for Copier {
    async fn on_deleted(&self, last: Arc<Job>, cx: &Context<Job>) -> Outcome {
        self.note(format!(
            "saw {} deleted at {}",
            cx.key().name(),
            last.spec.gpus
        ));
        Ok(Action::done())
    }
}

/// What one step caused.
#[derive(Debug, Default, PartialEq)]
struct Step {
    did: Vec<String>,
    conflicts: usize,
    resumed_watches: usize,
    expired_watches: usize,
    lists: usize,
}

async fn tour() -> Result<Vec<Step>> {
    let (cluster, copier, mut steps) = (FakeCluster::new(), Copier::default(), Vec::new());
    cluster.install::<Job>()?;
    cluster.create(&Job::new("job-a", Gpus { gpus: 1 }))?;
    cluster.create(&Job::new("job-b", Gpus { gpus: 8 }))?;
    let link = cluster.link("controller");
    let manager = TestManager::start(link.manager().controller(copier.clone()));
    let mut before = [0.0; 2];
    let mut end_step = async || {
        cluster.settle().await?;
        let requests = cluster.requests();
        cluster.clear_requests();
        let expired = manager.metric(
            "trimtab_informer_watch_restarts_total",
            &[("cause", "expired")],
        );
        let now = [expired, manager.metric("trimtab_informer_lists_total", &[])];
        let step = Step {
            did: std::mem::take(&mut copier.did.lock().unwrap()),
            conflicts: requests
                .iter()
                .filter(|request| request.code == Some(409))
                .count(),
            resumed_watches: requests
                .iter()
                .filter(|request| {
                    request.code == Some(200) && request.path.contains("resourceVersion=")
                })
                .count(),
            expired_watches: (now[0] - before[0]) as usize,
            lists: (now[1] - before[1]) as usize,
        };
        info!(
            step.conflicts,
            step.resumed_watches, step.expired_watches, step.lists, "the step is over"
        );
        before = now;
        steps.push(step);
        anyhow::Ok(())
    };

    info!("0. job-a asks for 1 GPU and job-b for 8. One list fills the cache.");
    end_step().await?;

    info!("1. job-a is edited five times, four of them while the first edit is worked on.");
    let working = copier.working.notified();
    cluster.patch::<Job>("default", "job-a", json!({"spec": {"gpus": 2}}))?;
    working.await;
    for gpus in 3..=6 {
        cluster.patch::<Job>("default", "job-a", json!({"spec": {"gpus": gpus}}))?;
    }
    end_step().await?;

    info!("2. The watch is dropped. It resumes from its last version.");
    link.drop_watches();
    end_step().await?;

    info!(
        "3. During a partition job-b is deleted and the history is compacted, so the watch gets 410."
    );
    link.partition();
    cluster.delete::<Job>("default", "job-b")?;
    cluster.compact();
    link.heal();
    // The informer backs off for longer than `settle` waits for silence.
    while copier.did.lock().unwrap().is_empty() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    end_step().await?;

    manager.stop().await?;
    Ok(steps)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let colours = std::io::IsTerminal::is_terminal(&std::io::stdout());
    tracing_subscriber::fmt()
        .with_env_filter("info,trimtab=debug")
        .with_target(false)
        .without_time()
        .with_ansi(colours)
        .init();
    tour().await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn each_step_causes_exactly_what_it_says() {
    let did = |lines: &[&str]| lines.iter().map(|line| line.to_string()).collect();
    let start = [
        "works on job-a = 1",
        "works on job-b = 8",
        "wrote job-a = 1",
        "wrote job-b = 8",
    ];
    let edits = [
        "works on job-a = 2",
        "works on job-a = 6",
        "wrote job-a = 6",
    ];
    let expected = [
        Step {
            did: did(&start),
            lists: 1,
            ..Step::default()
        },
        Step {
            did: did(&edits),
            conflicts: 1,
            ..Step::default()
        },
        Step {
            resumed_watches: 1,
            ..Step::default()
        },
        Step {
            did: did(&["saw job-b deleted at 8"]),
            resumed_watches: 1,
            expired_watches: 1,
            lists: 1,
            conflicts: 0,
        },
    ];
    let mut steps = tokio::time::timeout(Duration::from_secs(600), tour())
        .await
        .unwrap()
        .unwrap();
    // Two workers start side by side.
    steps[0].did.sort();
    assert_eq!(steps, expected);
}
