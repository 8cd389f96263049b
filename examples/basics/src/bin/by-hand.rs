//! An informer, its store and a work queue wired by hand, with no manager, as client-go's are.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use trimtab::{
    Index, InformerFactory, Object, Query, Watch,
    queue::{Priority, Retry, WorkQueue},
};
use trimtab_testing::FakeCluster;

static BY_FILE: Index<ConfigMap, String> = Index::new("file", |map| {
    map.data
        .iter()
        .flat_map(|data| data.keys().cloned())
        .collect()
});

/// Returns what the worker saw.
async fn run() -> Result<Vec<String>> {
    let cluster = FakeCluster::new();
    cluster
        .load_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {app.toml: '', tls.toml: ''}}")?;

    let factory = InformerFactory::new(cluster.client());
    let informer = factory.informer(Watch::<ConfigMap>::new())?;
    let queue = WorkQueue::new("config-maps", Retry::default());
    let informers = tokio::spawn(factory.run());

    // Events only say which key to look at. The worker reads the latest state from the store.
    let (events, keys) = (
        informer.subscribe().resync(Duration::from_secs(600)),
        queue.clone(),
    );
    let feeder = tokio::spawn(
        events
            .map(move |event| keys.add(event.object().key(), Priority::High))
            .collect::<()>(),
    );

    informer.synced().await;
    let (store, keys) = (informer.store().clone(), queue.clone());
    let worker = tokio::spawn(async move {
        let mut seen = Vec::new();
        while let Some(work) = keys.take().await {
            let key = work.key();
            match store.get(key) {
                Some(_) if keys.failures(key) == 0 => {
                    seen.push(format!("{key} fails once, and is retried"));
                    work.retry();
                    continue;
                }
                Some(map) => seen.push(format!(
                    "{key} has {} files",
                    map.data.iter().flatten().count()
                )),
                None => seen.push(format!("{key} is gone")),
            }
            work.succeed();
        }
        seen
    });

    cluster.settle().await?;
    ensure!(
        informer
            .store()
            .list(&Query::all().index(&BY_FILE, "tls.toml"))
            .len()
            == 1,
        "the index finds it"
    );
    cluster.delete::<ConfigMap>("default", "web")?;
    cluster.settle().await?;

    queue.shut_down();
    feeder.abort();
    informers.abort();
    Ok(worker.await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    run().await?.iter().for_each(|line| println!("{line}"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_worker_retries_and_then_sees_the_deletion() {
    let expected = [
        "default/web fails once, and is retried",
        "default/web has 2 files",
        "default/web is gone",
    ];
    assert_eq!(run().await.unwrap(), expected);
}
