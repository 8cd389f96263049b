//! The counters in three processes on a real control plane, which are stopped, killed and paused.
#![cfg(unix)]

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::Path,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::{
    Api, ResourceExt,
    api::{WatchEvent, WatchParams},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};
use trimtab::{Clock, Manager, Sharding};

use super::counters::*;
use crate::{server::*, world::until};

/// The test below is also a replica's `main`, when this variable holds its namespace and its name.
const REPLICA: &str = "TRIMTAB_TEST_REPLICA";
const MAIN: &str = "sharding::processes::no_count_is_lost_or_written_twice";
const COUNTERS: usize = 15;

/// Dropping it is a `kill -9`.
struct Process(Child);

impl Process {
    fn start(kubeconfig: &Path, namespace: &str, name: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args([MAIN, "--exact", "--ignored"])
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .env(REPLICA, format!("{namespace} {name}"))
            .stdout(Stdio::null());
        Self(command.spawn().unwrap())
    }

    fn signal(&self, signal: &str) {
        let line = format!("kill -{signal} {}", self.0.id());
        assert!(
            Command::new("sh")
                .args(["-c", &line])
                .status()
                .unwrap()
                .success()
        );
    }

    async fn succeeds(mut self) -> bool {
        until("it exits", async || self.0.try_wait().unwrap().is_some()).await;
        self.0.wait().unwrap().success()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

struct Write {
    by: String,
    at: Instant,
}

#[derive(Default)]
struct History {
    /// By counter.
    writes: BTreeMap<String, Vec<Write>>,
    mistakes: Vec<String>,
}

#[derive(Clone, Default)]
struct Watcher(Arc<Mutex<History>>);

impl Watcher {
    async fn follow(self, api: Api<ConfigMap>, from: String) {
        let mut audit = Audit::default();
        let options = WatchParams::default().labels("counter");
        let mut events = api.watch(&options, &from).await.unwrap().boxed();
        while let Some(event) = events.next().await {
            if let WatchEvent::Added(counter) | WatchEvent::Modified(counter) = event.unwrap() {
                let mut history = self.0.lock();
                history.mistakes.extend(audit.check(&counter).err());
                if let Some(by) = counter.data.as_ref().unwrap().get("by") {
                    let write = Write {
                        by: by.clone(),
                        at: Instant::now(),
                    };
                    history
                        .writes
                        .entry(counter.name_any())
                        .or_default()
                        .push(write);
                }
            }
        }
    }

    /// Waits until these replicas, and only they, have been writing all counters for a while.
    async fn served_by(&self, replicas: &[&str]) {
        let since = Instant::now();
        until(&format!("{replicas:?} serve all"), async || {
            let history = self.0.lock();
            let mut writers = BTreeSet::new();
            let is_steady = |writes: &Vec<Write>| {
                writes.last_chunk::<4>().is_some_and(|last| {
                    last.iter()
                        .all(|write| write.at > since && write.by == last[0].by)
                })
            };
            writers.extend(
                history
                    .writes
                    .values()
                    .flat_map(|writes| Some(&*writes.last()?.by)),
            );
            history
                .writes
                .values()
                .filter(|writes| is_steady(writes))
                .count()
                == COUNTERS
                && writers.is_subset(&replicas.iter().copied().collect())
        })
        .await;
    }

    /// Prints the longest times between two writes of a counter, and starts afresh.
    fn report(&self, event: &str) {
        let mut history = self.0.lock();
        assert_eq!(history.mistakes, [""; 0], "after {event}");
        let mut moved = Duration::ZERO;
        let mut stayed = Duration::ZERO;
        for writes in history.writes.values_mut() {
            for pair in writes.windows(2) {
                let longest = if pair[0].by == pair[1].by {
                    &mut stayed
                } else {
                    &mut moved
                };
                *longest = (pair[1].at - pair[0].at).max(*longest);
            }
            writes.drain(..writes.len() - 1);
        }
        println!("{event}: keys that moved waited up to {moved:.1?}, and the others {stayed:.1?}");
    }
}

/// Waits until each of these replicas has claimed its share.
async fn shared_by(leases: &Api<Lease>, replicas: &[&str]) {
    until(&format!("{replicas:?} share the buckets"), async || {
        let leases = leases.list(&Default::default()).await.unwrap();
        replicas.iter().all(|replica| {
            leases.iter().any(|lease| {
                let record = lease.annotations().get("trimtab/shard");
                let record: serde_json::Value = record.map_or(json!({}), |it| it.parse().unwrap());
                json!(lease.spec)["holderIdentity"] == *replica
                    && record["claims"].as_array().unwrap().len() >= 256 / replicas.len()
            })
        })
    })
    .await;
}

async fn be_replica(namespace: &str, name: &str) {
    let counters = trimtab::Controller::new(Counters {
        replica: name.to_owned(),
    });
    let sharding = Sharding::new("counters")
        .namespace(namespace)
        .identity(name);
    let manager = Manager::infer().await.unwrap().sharding(sharding);
    manager
        .controller(counters.namespaces([namespace]))
        .run()
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn no_count_is_lost_or_written_twice() {
    if let Ok(replica) = env::var(REPLICA) {
        let (namespace, name) = replica.split_once(' ').unwrap();
        return be_replica(namespace, name).await;
    }
    let server = Server::real().await;
    let proxy = control_plane()
        .proxy(Duration::from_millis(100))
        .await
        .unwrap();
    let start = |name| Process::start(proxy.kubeconfig(), &server.namespace, name);
    let maps = Api::<ConfigMap>::namespaced(server.admin.clone(), &server.namespace);
    let leases = Api::<Lease>::namespaced(server.admin.clone(), &server.namespace);
    let mut version = String::new();
    for number in 0..COUNTERS {
        let created = maps
            .create(&Default::default(), &counter(number, u64::MAX))
            .await
            .unwrap();
        version = created.resource_version().unwrap();
    }
    let watcher = Watcher::default();
    tokio::spawn(watcher.clone().follow(maps, version));
    let settle = async |replicas: &[&str], event| {
        shared_by(&leases, replicas).await;
        watcher.served_by(replicas).await;
        watcher.report(event);
    };

    let mut names = vec!["a", "b", "c"];
    let mut processes: Vec<_> = names.iter().map(|name| start(name)).collect();
    settle(&names, "the start").await;
    for new in ["d", "e", "f"] {
        names.push(new);
        processes.push(start(new));
        settle(&names, "a join").await;
        names.remove(0);
        let old = processes.remove(0);
        old.signal("TERM");
        assert!(old.succeeds().await);
        settle(&names, "a departure").await;
    }

    drop(processes.remove(0));
    settle(&["e", "f"], "a kill").await;
    processes.push(start("g"));
    settle(&["e", "f", "g"], "a join").await;

    // Between the reads and the writes. A write that has passed the fence cannot be recalled.
    let paused = processes.remove(0);
    let phase = Clock::system().now().as_millisecond() % BEAT_MILLIS;
    sleep(Duration::from_millis(
        (BEAT_MILLIS - phase + 350).unsigned_abs(),
    ))
    .await;
    paused.signal("STOP");
    settle(&["f", "g"], "a pause").await;
    paused.signal("CONT");
    assert!(!paused.succeeds().await);
    settle(&["f", "g"], "the end of the pause").await;
}
