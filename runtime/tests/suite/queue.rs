//! The work queue on a runtime. Its decisions are tested beside its state.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;
use trimtab::{
    prometheus::Registry,
    queue::{Priority::*, Retry, WorkQueue},
};

use crate::world::{metric, seconds, wait};

fn queue<K: Clone + Eq + std::hash::Hash>() -> WorkQueue<K> {
    WorkQueue::new("test", Retry::default())
}

#[tokio::test(start_paused = true)]
async fn a_panic_releases_the_key() {
    let queue = queue();
    queue.add("a", High);
    let work = queue.take().await.unwrap();
    queue.add("a", High);
    assert!(queue.take().now_or_never().is_none());
    let worker = tokio::spawn(async move { assert_ne!(*work.key(), "a") });
    assert!(worker.await.is_err());
    assert_eq!(*queue.take().await.unwrap().key(), "a");
}

#[tokio::test(start_paused = true)]
async fn timers_fire_on_time_while_other_workers_are_busy_or_gone() {
    let (queue, start) = (queue(), Instant::now());
    let worker = |queue: WorkQueue<u64>| async move {
        let work = queue.take().await.unwrap();
        let late = start.elapsed() - seconds(*work.key());
        wait(100).await;
        late
    };
    let mut workers: Vec<_> = (0..4)
        .map(|_| tokio::spawn(worker(queue.clone())))
        .collect();
    wait(1).await;
    queue.add_after(10, seconds(9));
    wait(1).await;
    workers.remove(0).abort();
    [5, 7]
        .into_iter()
        .for_each(|due| queue.add_after(due, seconds(due - 2)));
    for worker in workers {
        assert_eq!(worker.await.unwrap(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_hands_out_what_is_ready_and_drains() {
    let queue = queue();
    ["a", "b"].into_iter().for_each(|key| queue.add(key, Low));
    queue.add_after("later", Duration::MAX);
    let first = queue.take().await.unwrap();
    queue.shut_down();
    queue.add("refused", High);
    assert_eq!(*queue.take().await.unwrap().key(), "b");
    assert!(queue.take().await.is_none());
    assert!(queue.drained().now_or_never().is_none());
    first.retry();
    queue.drained().await;
}

#[tokio::test(start_paused = true)]
async fn the_metrics_show_a_stuck_worker_and_what_waits_behind_it() {
    let (queue, registry) = (queue(), Registry::new());
    queue.register_metrics(&registry).unwrap();
    queue.add("stuck", High);
    let _stuck = queue.take().await.unwrap();
    queue.add("bulk", Low);
    queue.add_after("due", seconds(1));
    wait(7).await;
    assert_eq!(
        metric(&registry, "workqueue_longest_running_processor_seconds", ""),
        7.0
    );
    assert_eq!(metric(&registry, "workqueue_depth", r#"priority="0""#), 1.0);
    assert_eq!(
        metric(&registry, "workqueue_depth", r#"priority="-100""#),
        1.0
    );
    assert_eq!(metric(&registry, "workqueue_adds_total", ""), 3.0);
}
