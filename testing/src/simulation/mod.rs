//! Seeded fault simulation: a whole manager against the fake, on virtual time.

mod chaos;
mod journal;
mod run;
mod scenario;

use std::{collections::BTreeMap, fmt, ops::RangeInclusive, thread};

use parking_lot::Mutex;

pub use self::scenario::Scenario;
use self::{journal::Detail, scenario::Describe};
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
        }
    }

    /// How many seeds run unless the environment says otherwise: 100 by default.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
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
                if let Err(error) = self.check_one(seed, replay.is_some()) {
                    failures.lock().insert(seed, error);
                }
            }
        };
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(work);
            }
        });
        match failures.into_inner().pop_first() {
            Some((_, error)) => Err(error),
            None => Ok(()),
        }
    }

    fn check_one(&self, seed: u64, is_replay: bool) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build();
        let runtime = runtime.map_err(|source| Error::Io {
            action: "start a runtime".into(),
            source,
        })?;
        let journal = runtime.block_on(run::one(seed, &self.describe));
        if is_replay {
            eprintln!("{}", journal.timeline(Detail::Everything));
        }
        let Some(problem) = journal.problem() else {
            return Ok(());
        };
        let timeline = journal.timeline(Detail::Summary);
        let report = format!(
            "seed {seed} failed: {problem}\n{timeline}\nReplay it with TRIMTAB_SEED={seed}"
        );
        Err(Error::Simulation {
            seed: Some(seed),
            report,
        })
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
