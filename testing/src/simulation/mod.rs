//! Seeded fault simulation: a whole manager against the fake, on virtual time.

mod chaos;
mod dice;
mod end_state;
mod journal;
mod options;
mod plan;
mod replicas;
mod run;
mod scenario;
mod shards;
mod shrink;

use std::{collections::BTreeMap, fmt, ops::RangeInclusive, thread};

use parking_lot::Mutex;

pub use self::scenario::Scenario;
use self::{
    chaos::Source, dice::Dice, end_state::EndState, journal::Detail, options::Options, plan::Plan,
    run::Outcome, scenario::Describe, shrink::shrink,
};
use crate::{Error, Result};

/// Runs a [`Scenario`] once for each seed, with faults that the seed decides.
///
/// While the script runs, the manager meets lagging, held, dropped, silent and expired watches,
/// partitions with compaction, server restarts, requests that fail, are late or lose their reply,
/// and crashes just before or after a write. The invariants are checked after every change. Then
/// the faults stop, the end conditions must come true, and a restart of the manager must change
/// nothing but Leases and Events. A panic in a reconcile fails the run too.
///
/// `TRIMTAB_SEEDS=N` sets how many seeds run. `TRIMTAB_SEED=N` replays one, and prints its whole
/// timeline.
///
/// ```
/// # use std::sync::Arc;
/// use trimtab::{k8s_openapi::api::core::v1::{ConfigMap, Secret}, prelude::*};
/// use trimtab_testing::Simulation;
///
/// #[derive(Reconciler)]
/// #[reconciler(kind = ConfigMap, owns(Secret))]
/// struct Twins;
///
/// impl Reconcile<ConfigMap> for Twins {
///     async fn reconcile(&self, _: Arc<ConfigMap>, cx: &Context<ConfigMap>) -> Outcome {
///         let mut twin = Secret::default();
///         twin.metadata.name = Some(child_name(cx.key().name(), "twin"));
///         cx.apply_owned(twin).await?;
///         Ok(Action::done())
///     }
/// }
///
/// Simulation::new(|scenario| {
///     scenario.manager(|manager| manager.controller(Twins));
///     scenario.script(async |cluster| {
///         cluster.load_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")?;
///         Ok(())
///     });
///     scenario.invariant("at most one twin", |cluster| match cluster.list::<Secret>().len() {
///         0 | 1 => Ok(()),
///         count => Err(format!("there are {count}").into()),
///     });
///     scenario.eventually("there is a twin", |cluster| cluster.list::<Secret>().len() == 1);
///     Ok(())
/// })
/// .seeds(10)
/// .run();
/// ```
#[must_use = "a simulation does nothing until it runs"]
pub struct Simulation {
    describe: Box<Describe>,
    seeds: u64,
    options: Options,
    shrinks: bool,
    /// What the comparison of end states leaves out, if there is one.
    end_state_ignores: Option<Vec<String>>,
}

impl Simulation {
    /// `describe` is called for each seed, with a new cluster. Seeds run side by side, one on each
    /// core, so make any state inside it.
    pub fn new(
        describe: impl Fn(&mut Scenario) -> Result<(), trimtab::Failure> + Sync + 'static,
    ) -> Self {
        Self {
            describe: Box::new(describe),
            seeds: 100,
            options: Options::default(),
            shrinks: false,
            end_state_ignores: None,
        }
    }

    /// How many seeds run unless the environment says otherwise: 100 by default.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Runs this many managers, which elect a leader and meet their faults one by one. Partitions
    /// can then outlast the Lease. A manager without an election of its own gets one.
    ///
    /// Managers with [`Sharding`](trimtab::Sharding) all work, and a key that is with two of them
    /// fails the run.
    pub fn replicas(mut self, count: usize) -> Self {
        self.options.replicas = Some(count);
        self
    }

    /// Gives the manager only what [`Manager::rbac`](trimtab::Manager::rbac) generates, as the
    /// ServiceAccount `default/controller`. A request that this does not allow fails the run.
    pub fn rbac(mut self) -> Self {
        self.options.rbac = true;
        self
    }

    /// Makes the garbage collector take up to 8 s for each step of a deletion, while the faults
    /// last. Otherwise dependents go with their owner, in the same instant.
    pub fn lagging_garbage_collector(mut self) -> Self {
        self.options.lagging_collector = true;
        self
    }

    /// Makes some writes fail with 504 and be carried out up to 3 s later.
    pub fn late_writes(mut self) -> Self {
        self.options.late_writes = true;
        self
    }

    /// Runs a failing seed again with fewer faults, up to 1,000 times, until none can be left
    /// out. The report then shows that run.
    pub fn shrink(self) -> Self {
        Self {
            shrinks: true,
            ..self
        }
    }

    /// Makes every seed end with the same objects as seed 1 does without faults.
    ///
    /// Events, Leases, times, uids, generated names, addresses, generations, and the pods and
    /// revisions of workloads are not compared. Neither is what `ignored` names: resources such as
    /// `"secrets"`, and fields such as `"widgets.status.attempts"`.
    pub fn same_end_state(self, ignored: &[&str]) -> Self {
        let ignored = ignored.iter().map(|&entry| entry.to_owned()).collect();
        Self {
            end_state_ignores: Some(ignored),
            ..self
        }
    }

    /// Runs the seeds. Call it from a plain `#[test]`: it makes its own runtimes.
    ///
    /// # Panics
    ///
    /// For the lowest seed that fails, with what went wrong and the end of the timeline.
    #[track_caller]
    pub fn run(self) {
        if let Err(error) = self.check() {
            panic!("{error}");
        }
    }

    /// Like [`run`](Self::run), but returns the failure as an [`Error::Simulation`].
    pub fn check(self) -> Result<()> {
        let replay = variable("TRIMTAB_SEED")?;
        let seeds = Mutex::new(self.chosen_seeds(replay)?);
        if self.options.replicas == Some(0) {
            return Err(unusable("a simulation needs at least one replica"));
        }
        let expected = self.expected_end_state()?;
        let expected = expected.as_ref();
        let failures = Mutex::new(BTreeMap::new());
        // Seeds are handed out in order and each is finished, so the lowest that fails is always
        // among those run.
        let next = || {
            if !failures.lock().is_empty() {
                return None;
            }
            seeds.lock().next()
        };
        let work = || {
            while let Some(seed) = next() {
                let dice = Dice::new(seed, &self.options);
                match self.run_one(seed, Source::Drawn(dice), expected) {
                    Ok(outcome) if outcome.journal.problem().is_none() => {
                        print_replay(replay, &outcome)
                    }
                    failed => {
                        failures.lock().insert(seed, failed);
                    }
                }
            }
        };
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(work);
            }
        });
        let Some((seed, failed)) = failures.into_inner().pop_first() else {
            return Ok(());
        };
        let mut outcome = failed?;
        let mut needed = String::new();
        if self.shrinks {
            let drawn = outcome.faults.steps.len();
            let original = outcome.journal.problem().unwrap_or_default();
            let shrunk = shrink(outcome, |plan| {
                self.run_one(seed, Source::Planned(plan), expected)
            })?;
            outcome = shrunk.outcome;
            if outcome.journal.problem().as_ref() != Some(&original) {
                needed += &format!(
                    "With all its faults: {}\n",
                    original.lines().next().unwrap_or_default()
                );
            }
            if !shrunk.is_least {
                needed += "Shrinking gave up, so fewer faults may do.\n";
            }
            needed += &list_faults(&outcome.faults, drawn);
        }
        print_replay(replay, &outcome);
        Err(report(seed, &outcome, &needed))
    }

    fn expected_end_state(&self) -> Result<Option<EndState>> {
        let Some(ignored) = &self.end_state_ignores else {
            return Ok(None);
        };
        let outcome = self.run_one(1, Source::Planned(Plan::default()), None)?;
        if outcome.journal.problem().is_some() {
            return Err(report(1, &outcome, WITHOUT_FAULTS));
        }
        for entry in ignored {
            let plural = entry.split('.').next().unwrap_or_default();
            if !outcome.cluster.serves(plural) {
                return Err(unusable(format!(
                    "same_end_state cannot ignore {entry:?}: the cluster has no resource {plural:?}; name a plural such as \"pods\""
                )));
            }
        }
        Ok(Some(EndState::of(&outcome.cluster, ignored)))
    }

    fn run_one(&self, seed: u64, source: Source, expected: Option<&EndState>) -> Result<Outcome> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build();
        let runtime = runtime.map_err(|source| Error::Io {
            action: "start a runtime".into(),
            source,
        })?;
        Ok(runtime.block_on(run::one(
            seed,
            &self.describe,
            &self.options,
            source,
            expected,
        )))
    }

    fn chosen_seeds(&self, replay: Option<u64>) -> Result<RangeInclusive<u64>> {
        let count = variable("TRIMTAB_SEEDS")?.unwrap_or(self.seeds);
        match replay {
            Some(seed) => Ok(seed..=seed),
            None if count == 0 => Err(unusable("a simulation of no seeds checks nothing")),
            None => Ok(1..=count),
        }
    }
}

const WITHOUT_FAULTS: &str = "It fails without any fault.\n";

fn list_faults(needed: &Plan, drawn: usize) -> String {
    if needed.steps.is_empty() {
        return WITHOUT_FAULTS.into();
    }
    let lines: String = needed
        .steps
        .iter()
        .map(|step| format!("  {step}\n"))
        .collect();
    format!(
        "It needs {} of the seed's {drawn} faults:\n{lines}With only those:\n",
        needed.steps.len()
    )
}

fn print_replay(replay: Option<u64>, outcome: &Outcome) {
    if replay.is_some() {
        eprintln!("{}", outcome.journal.timeline(Detail::Everything));
    }
}

fn report(seed: u64, outcome: &Outcome, faults: &str) -> Error {
    let problem = outcome.journal.problem().unwrap_or_default();
    let timeline = outcome.journal.timeline(Detail::Summary);
    Error::Simulation {
        seed: Some(seed),
        report: format!(
            "seed {seed} failed: {problem}\n{faults}{timeline}\nReplay it with TRIMTAB_SEED={seed}"
        ),
    }
}

fn unusable(report: impl Into<String>) -> Error {
    Error::Simulation {
        seed: None,
        report: report.into(),
    }
}

/// The number in an environment variable, unless that is unset or empty.
fn variable(name: &str) -> Result<Option<u64>> {
    let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let number = text.to_str().and_then(|text| text.trim().parse().ok());
    number
        .map(Some)
        .ok_or_else(|| unusable(format!("{name} must be a whole number, not {text:?}")))
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("seeds", &self.seeds)
            .finish_non_exhaustive()
    }
}
