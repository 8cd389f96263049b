//! One seed from start to end: faults, convergence, and a restart that must change nothing.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use futures::{FutureExt, future::try_join_all};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{
    chaos::{Chaos, Source},
    end_state::EndState,
    journal::{DIRECT_CHANGE, Journal},
    options::Options,
    plan::{Plan, link_name},
    replicas::{Replicas, no_panics},
    scenario::{Describe, Goal, Invariant, Scenario},
    shards::Shards,
};
use crate::{FakeCluster, Fault, Link};

/// A loop of requests that never sleeps stops the virtual clock, so only a count can end its run.
const MOST_REQUESTS_OF_MANAGERS: usize = 50_000;
const MOST_REQUESTS_AT_ONE_TIME: usize = 200_000;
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

/// What is left of a run. The journal has its problem, if it failed.
pub(super) struct Outcome {
    pub(super) journal: Journal,
    pub(super) faults: Plan,
    pub(super) cluster: FakeCluster,
}

/// Runs one seed, which must end in the state `expected` if there is one.
pub(super) async fn one(
    seed: u64,
    describe: &Describe,
    options: &Options,
    source: Source,
    expected: Option<&EndState>,
) -> Outcome {
    let cluster = FakeCluster::builder().seed(seed).build();
    let journal = Journal::new(cluster.clone());
    let links: Vec<_> = (0..options.managers())
        .map(|replica| cluster.link(&link_name(replica)))
        .collect();
    let chaos = Chaos::new(source, links.len(), journal.clone());
    limit_requests(&cluster, links.len(), journal.clone());
    let mut scenario = Scenario::new(seed, cluster.clone(), chaos.clone());
    let play = async {
        describe(&mut scenario)
            .map_err(|failure| format!("the scenario could not be set up: {failure}"))?;
        play(&mut scenario, options, &links, &chaos, &journal).await?;
        expected.map_or(Ok(()), |expected| expected.compare(&cluster))
    };
    let mut result = match AssertUnwindSafe(play).catch_unwind().await {
        Ok(result) => result,
        Err(panic) => Err(format!("the scenario panicked: {}", panic_text(&*panic))),
    };
    // A refusal explains why an end condition did not come true.
    if options.rbac
        && let Some(denial) = links.iter().find_map(|link| cluster.first_denial(link))
    {
        let effect = result
            .err()
            .map(|problem| format!("\nand so {problem}"))
            .unwrap_or_default();
        result = Err(format!(
            "the generated RBAC is not enough: {denial}{effect}"
        ));
    }
    if let Err(problem) = result {
        journal.fail(problem);
    }
    // The hooks hold the cluster that holds them.
    cluster.clear_hooks();
    for link in &links {
        link.clear_faults();
    }
    Outcome {
        journal,
        faults: chaos.happened(),
        cluster,
    }
}

async fn play(
    scenario: &mut Scenario,
    options: &Options,
    links: &[Link],
    chaos: &Chaos,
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
    for (replica, link) in links.iter().enumerate() {
        chaos.intercept(replica, link);
    }
    let shards = Shards::default();
    invariants.push(shards.invariant());
    enforce(cluster, std::mem::take(invariants), journal.clone());
    // The scripts start before the collector's first lag is drawn.
    cluster.set_collector_lags(options.lagging_collector);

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
            never = chaos.disturb(cluster, links) => never,
            never = chaos.slow_collector(cluster), if options.lagging_collector => never,
        }
        journal.note("the faults stop".to_owned());
        for link in links {
            link.clear_faults();
        }
        cluster.set_collector_lags(false);
        chaos.end_outages();
        converge(cluster, goals, journal).await?;
        restart_changes_nothing(cluster, chaos, journal).await
    };
    let replicas = Replicas {
        build,
        links,
        chaos,
        options,
        shards,
    };
    let mut managers: Vec<_> = links.iter().map(|_| None).collect();
    let result = tokio::select! {
        biased;
        // The journal has the problem already.
        () = journal.failed() => Ok(()),
        problem = replicas.keep_running(&mut managers) => Err(problem),
        result = phases => result,
    };
    let running = || managers.iter().flatten();
    // A panic explains whatever else went wrong, so it is reported first.
    running()
        .try_for_each(no_panics)
        .and(result)
        .map_err(|problem| {
            running().fold(problem, |problem, manager| {
                problem + &manager.failing_keys()
            })
        })
}

fn limit_requests(cluster: &FakeCluster, managers: usize, journal: Journal) {
    let managers: Vec<_> = (0..managers).map(link_name).collect();
    let mut of_managers = 0;
    let mut time = Duration::ZERO;
    let mut at_that_time = 0;
    cluster.guard(move |request| {
        if request.elapsed != time {
            time = request.elapsed;
            at_that_time = 0;
        }
        at_that_time += 1;
        // An election goes on for as long as the run does.
        if managers.contains(&request.link) && request.resource != "leases" {
            of_managers += 1;
        }
        if of_managers > MOST_REQUESTS_OF_MANAGERS {
            journal.fail(format!(
                "the manager made more than {MOST_REQUESTS_OF_MANAGERS} requests"
            ));
        } else if at_that_time > MOST_REQUESTS_AT_ONE_TIME {
            journal.fail(format!(
                "no time passed in {MOST_REQUESTS_AT_ONE_TIME} requests: a loop of {:?} must sleep",
                request.link
            ));
        } else {
            return None;
        }
        Some(Fault::Hang)
    });
}

/// Checks the invariants after every write to the cluster.
fn enforce(cluster: &FakeCluster, invariants: Vec<Invariant>, journal: Journal) {
    let invariants = Mutex::new(invariants);
    cluster.on_write(move |cluster| {
        if journal.problem().is_some() {
            return;
        }
        if let Some(change) = cluster.latest_direct_change() {
            journal.note(format!("{DIRECT_CHANGE} {change}"));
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
    for (number, request) in cluster.numbered_requests() {
        if number >= before && request.changed && !matches!(&*request.resource, "leases" | "events")
        {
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
