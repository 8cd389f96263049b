//! One seed from start to end: faults, convergence, and a restart that must change nothing.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use futures::{FutureExt, future::try_join_all};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use trimtab::{ErrorKind, Manager};

use super::{
    chaos::Chaos,
    journal::Journal,
    scenario::{Describe, Goal, Invariant, Scenario},
};
use crate::{FakeCluster, Link, TestManager};

const LONGEST_SCRIPT: Duration = Duration::from_secs(6 * 3600);
/// The faults go on this long after the scripts, so that the last action meets them too.
const AFTERMATH: Duration = Duration::from_secs(5);
const CONVERGENCE: Duration = Duration::from_secs(1800);
/// Long enough for a silent watch to be noticed.
const SHORTEST_REST: Duration = Duration::from_secs(150);
/// A little over the longest default backoff.
const LONGEST_REST: Duration = Duration::from_secs(1100);
/// How long a restarted manager is watched, from when its controllers start.
const RESTART: Duration = Duration::from_secs(30);

/// Runs one seed. The journal has its problem, if it failed.
pub(super) async fn one(seed: u64, describe: &Describe) -> Journal {
    let cluster = FakeCluster::builder().seed(seed).build();
    let journal = Journal::new(cluster.clone());
    let link = cluster.link("controller");
    let mut scenario = Scenario::new(seed, cluster.clone());
    let play = async {
        describe(&mut scenario)
            .map_err(|failure| format!("the scenario could not be set up: {failure}"))?;
        play(seed, &mut scenario, &link, &journal).await
    };
    match AssertUnwindSafe(play).catch_unwind().await {
        Ok(Ok(())) => {}
        Ok(Err(problem)) => journal.fail(problem),
        Err(panic) => journal.fail(format!("the scenario panicked: {}", panic_text(&*panic))),
    }
    // The hooks hold the cluster that holds them.
    cluster.clear_hooks();
    link.clear_faults();
    journal
}

async fn play(
    seed: u64,
    scenario: &mut Scenario,
    link: &Link,
    journal: &Journal,
) -> Result<(), String> {
    let Scenario {
        cluster,
        build,
        scripts,
        invariants,
        goals,
        ..
    } = scenario;
    let build = build
        .as_deref()
        .ok_or("the scenario has no manager; call `Scenario::manager`")?;
    let chaos = Chaos::new(seed, journal.clone());
    chaos.intercept(link);
    enforce(cluster, std::mem::take(invariants), journal.clone());

    let phases = async {
        let scripts = async {
            let ended = timeout(LONGEST_SCRIPT, try_join_all(scripts.drain(..))).await;
            ended
                .map_err(|_| "a script did not end".to_owned())?
                .map_err(|failure| format!("a script failed: {failure}"))?;
            sleep(AFTERMATH).await;
            Ok::<_, String>(())
        };
        tokio::select! {
            biased;
            ended = scripts => ended?,
            never = chaos.disturb(cluster, link) => never,
        }
        journal.note("the faults stop".to_owned());
        chaos.calm(link);
        converge(cluster, goals, journal).await?;
        restart_changes_nothing(cluster, &chaos, journal).await
    };
    let mut manager = None;
    let result = tokio::select! {
        biased;
        // The journal has the problem already.
        () = journal.failed() => Ok(()),
        problem = keep_running(build, link, &chaos, journal, &mut manager) => Err(problem),
        result = phases => result,
    };
    let Some(manager) = manager else {
        return result;
    };
    // A panic explains whatever else went wrong, so it is reported first.
    no_panics(&manager)
        .and(result)
        .map_err(|problem| problem + &manager.failing_keys())
}

/// Checks the invariants after every write to the cluster.
fn enforce(cluster: &FakeCluster, invariants: Vec<Invariant>, journal: Journal) {
    let invariants = Mutex::new(invariants);
    cluster.on_write(move |cluster| {
        if journal.problem().is_some() {
            return;
        }
        if let Some(change) = cluster.latest_direct_change() {
            journal.note(format!("script or node: {change}"));
        }
        // The lock is held only further up this call stack, by a check that has written.
        let Some(mut invariants) = invariants.try_lock() else {
            journal.fail("an invariant wrote to the cluster".to_owned());
            return;
        };
        for Invariant { name, check } in invariants.iter_mut() {
            let problem = match catch_unwind(AssertUnwindSafe(|| check(cluster))) {
                Ok(Ok(())) => continue,
                Ok(Err(failure)) => failure.to_string(),
                Err(panic) => panic_text(&*panic).to_owned(),
            };
            journal.fail(format!("the invariant {name:?} is broken: {problem}"));
        }
    });
}

/// Restarts the manager whenever it crashes or gives up, as a Deployment would. It returns only
/// with a problem. `slot` has the manager that is running.
async fn keep_running(
    build: &dyn Fn(Manager) -> Manager,
    link: &Link,
    chaos: &Chaos,
    journal: &Journal,
    slot: &mut Option<TestManager>,
) -> String {
    loop {
        let started = chaos.clone();
        let manager = build(link.manager()).leader_task("simulation", async move |_| {
            started.note_start();
            Ok(())
        });
        let manager = slot.insert(TestManager::spawn(manager, |_| {}));
        tokio::select! {
            biased;
            () = chaos.crashed() => journal.note("fault: the manager crashes".to_owned()),
            ended = &mut manager.task => match ended {
                // A restart can fix a lost lease, for example, but not a wrong configuration.
                Ok(Err(error)) if error.kind() != ErrorKind::Config => {
                    journal.note(format!("the manager exits: {error}"));
                }
                ended => return format!("the manager cannot run: {ended:?}"),
            },
        }
        if let Err(problem) = no_panics(manager) {
            return problem;
        }
        // Dropping it is the crash.
        *slot = None;
        sleep(chaos.downtime()).await;
        journal.note("the manager starts again".to_owned());
    }
}

fn no_panics(manager: &TestManager) -> Result<(), String> {
    match manager.find_metric("controller_runtime_reconcile_panics_total", &[]) {
        Some(count) if count > 0.0 => Err("a reconcile panicked".to_owned()),
        _ => Ok(()),
    }
}

async fn converge(cluster: &FakeCluster, goals: &[Goal], journal: &Journal) -> Result<(), String> {
    let unmet = || {
        let goal = goals.iter().find(|goal| !(goal.holds)(cluster))?;
        Some(&goal.name)
    };
    let calm_since = journal.elapsed();
    while let Some(name) = unmet() {
        if journal.elapsed() - calm_since > CONVERGENCE {
            return Err(format!("{name:?} did not come true"));
        }
        sleep(Duration::from_secs(5)).await;
    }
    // A key may still be backing off, for no longer than the faults lasted.
    sleep(calm_since.clamp(SHORTEST_REST, LONGEST_REST)).await;
    cluster.settle().await.map_err(|error| error.to_string())?;
    match unmet() {
        Some(name) => Err(format!("{name:?} came true and did not stay so")),
        None => Ok(()),
    }
}

async fn restart_changes_nothing(
    cluster: &FakeCluster,
    chaos: &Chaos,
    journal: &Journal,
) -> Result<(), String> {
    journal.note("the cluster is at rest; everything is reconciled once more".to_owned());
    let before = cluster.request_count();
    timeout(CONVERGENCE, chaos.restart())
        .await
        .map_err(|_| "the manager did not start again")?;
    sleep(RESTART).await;
    for request in cluster.requests().into_iter().skip(before) {
        if request.changed && !matches!(&*request.resource, "leases" | "events") {
            return Err(format!("one more reconcile changed something: {request}"));
        }
    }
    Ok(())
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    if let Some(text) = panic.downcast_ref::<String>() {
        return text;
    }
    panic.downcast_ref::<&str>().copied().unwrap_or("a panic")
}
