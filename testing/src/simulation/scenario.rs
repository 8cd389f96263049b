//! What a user says about one run.

use std::{any::Any, fmt};

use futures::{FutureExt, future::LocalBoxFuture};
use trimtab::{Failure, Manager};

use super::chaos::Chaos;
use crate::FakeCluster;

/// Fills in the scenario of one seed.
pub(super) type Describe = dyn Fn(&mut Scenario) -> Result<(), Failure> + Sync;

type Check = dyn FnMut(&FakeCluster) -> Result<(), Failure> + Send;

/// What must hold after every change.
pub(super) struct Invariant {
    pub(super) name: String,
    pub(super) check: Box<Check>,
}

/// What must come true after the faults stop.
pub(super) struct Goal {
    pub(super) name: String,
    pub(super) holds: Box<dyn Fn(&FakeCluster) -> bool>,
}

/// One run of a [`Simulation`](super::Simulation).
///
/// For a run to replay, everything in it must take its time from tokio or `Context::now`, and its
/// random numbers from the [`seed`](Self::seed). Nothing may depend on a `HashMap`'s order, real
/// I/O or another thread.
pub struct Scenario {
    seed: u64,
    chaos: Chaos,
    pub(super) cluster: FakeCluster,
    pub(super) build: Option<Box<dyn Fn(Manager) -> Manager>>,
    pub(super) scripts: Vec<LocalBoxFuture<'static, Result<(), Failure>>>,
    pub(super) invariants: Vec<Invariant>,
    pub(super) goals: Vec<Goal>,
    kept: Vec<Box<dyn Any>>,
}

impl Scenario {
    pub(super) fn new(seed: u64, cluster: FakeCluster, chaos: Chaos) -> Self {
        Self {
            seed,
            chaos,
            cluster,
            build: None,
            scripts: Vec::new(),
            invariants: Vec::new(),
            goals: Vec::new(),
            kept: Vec::new(),
        }
    }

    /// This run's seed, from which a script can draw its own choices.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The cluster, to install CRDs and seed objects before the manager starts.
    pub fn cluster(&self) -> &FakeCluster {
        &self.cluster
    }

    /// Keeps a value until the run ends, such as the [`Nodes`](crate::Nodes) of the cluster, which
    /// stop when they are dropped.
    pub fn keep(&mut self, value: impl Any) {
        self.kept.push(Box::new(value));
    }

    /// A function for your fake of a service outside the cluster to call. It fails one time in five
    /// until the faults stop, and each failure is a fault of the run, which the report shows.
    ///
    /// ```
    /// use trimtab::Failure;
    ///
    /// struct FakeDns {
    ///     fault: Box<dyn Fn() -> Result<(), Failure> + Send + Sync>,
    /// }
    ///
    /// impl FakeDns {
    ///     fn put(&self, host: &str) -> Result<(), Failure> {
    ///         // The request is lost.
    ///         (self.fault)()?;
    ///         println!("stored {host}");
    ///         // The reply is lost.
    ///         (self.fault)()
    ///     }
    /// }
    ///
    /// fn fake_dns(scenario: &trimtab_testing::Scenario) -> FakeDns {
    ///     FakeDns { fault: Box::new(scenario.flaky("DNS")) }
    /// }
    /// ```
    pub fn flaky(
        &self,
        service: &str,
    ) -> impl Fn() -> Result<(), Failure> + Clone + Send + Sync + use<> {
        let chaos = self.chaos.clone();
        let service = service.to_owned();
        move || {
            if chaos.fails_outside(&service) {
                return Err(format!("{service} is unavailable").into());
            }
            Ok(())
        }
    }

    /// Adds the controllers to a manager that is connected already. It is called again after each
    /// crash.
    pub fn manager(&mut self, build: impl Fn(Manager) -> Manager + 'static) {
        self.build = Some(Box::new(build));
    }

    /// Adds what a user does. Scripts run side by side and meet no faults. Pace them with
    /// `tokio::time::sleep`.
    pub fn script(
        &mut self,
        script: impl AsyncFnOnce(FakeCluster) -> Result<(), Failure> + 'static,
    ) {
        let cluster = self.cluster.clone();
        self.scripts
            .push(async move { script(cluster).await }.boxed_local());
    }

    /// Adds something that must hold after every change. `check` may also panic, and may remember
    /// what it saw.
    pub fn invariant(
        &mut self,
        name: &str,
        check: impl FnMut(&FakeCluster) -> Result<(), Failure> + Send + 'static,
    ) {
        self.invariants.push(Invariant {
            name: name.to_owned(),
            check: Box::new(check),
        });
    }

    /// Adds something that must come true within 30 virtual minutes after the faults stop, and stay
    /// true.
    pub fn eventually(&mut self, name: &str, holds: impl Fn(&FakeCluster) -> bool + 'static) {
        self.goals.push(Goal {
            name: name.to_owned(),
            holds: Box::new(holds),
        });
    }
}

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario")
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
