//! What the endpoints know of a running manager.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use parking_lot::Mutex;

use crate::{
    cluster::{InformerFactory, redact},
    controller::{AnyController, Share},
    error::{Failure, contain},
};

/// A user's check, after its name.
type Check = (String, Arc<dyn Fn() -> Result<(), Failure> + Send + Sync>);

type Problem = Arc<dyn Fn() -> Option<String> + Send + Sync>;

pub(super) enum Phase {
    New,
    Running,
    Stopping,
    /// With the cause.
    Stopped(String),
}

/// What a manager tells its endpoints, which may be mounted elsewhere and outlive it.
///
/// Invariant: once the manager has ended or is dropped, `phase` is `Stopped` and `controllers` is
/// empty, so a mounted route keeps no controller alive.
///
/// Locks: each field has its own, and no two are held together. Users' checks are copied out and
/// run under none.
pub(super) struct Health {
    pub(super) factory: InformerFactory,
    pub(super) liveness: Mutex<Vec<Check>>,
    pub(super) readiness: Mutex<Vec<Check>>,
    /// Why the API server refuses the Lease, while it does.
    pub(super) election_problem: Mutex<Option<String>>,
    pub(super) controllers: Mutex<Vec<Arc<dyn AnyController>>>,
    /// Set if the manager has webhooks. It tells why they cannot be called yet.
    webhook_problem: OnceLock<Problem>,
    pub(super) share: OnceLock<Arc<Share>>,
    phase: Mutex<Phase>,
    explain: AtomicBool,
}

impl Health {
    pub(super) fn new(factory: InformerFactory) -> Self {
        #[cfg(target_os = "linux")]
        {
            let process = super::process::ProcessMetrics::new();
            let registered = factory.registry().register(Box::new(process));
            registered.expect("each manager has a new registry");
        }
        Self {
            factory,
            liveness: Mutex::default(),
            readiness: Mutex::default(),
            election_problem: Mutex::default(),
            controllers: Mutex::default(),
            webhook_problem: OnceLock::new(),
            share: OnceLock::new(),
            phase: Mutex::new(Phase::New),
            explain: AtomicBool::new(false),
        }
    }

    pub(super) fn allow_explain(&self) {
        self.explain.store(true, SeqCst);
    }

    pub(super) fn explains(&self) -> bool {
        self.explain.load(SeqCst)
    }

    #[cfg(feature = "webhooks")]
    pub(super) fn serve_webhooks(&self, problem: Problem) {
        self.webhook_problem.get_or_init(|| problem);
    }

    pub(super) fn show_share(&self, share: Arc<Share>) {
        self.share.get_or_init(|| share);
    }

    pub(super) fn start(&self, controllers: &[Arc<dyn AnyController>]) {
        *self.controllers.lock() = controllers.to_vec();
        self.enter(Phase::Running);
    }

    pub(super) fn enter(&self, phase: Phase) {
        *self.phase.lock() = phase;
    }

    /// Routes that are mounted elsewhere outlive the manager, also one that is dropped.
    pub(super) fn stop_on_drop(&self) -> impl Drop {
        struct Guard<'a>(&'a Health);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.controllers.lock().clear();
                let mut phase = self.0.phase.lock();
                // A cause that is known already says more.
                if !matches!(*phase, Phase::Stopped(_)) {
                    *phase = Phase::Stopped("it was shut down".to_owned());
                }
            }
        }
        Guard(self)
    }

    /// Only what a restart could fix.
    pub(super) fn liveness_problems(&self) -> Vec<String> {
        let mut problems = failing(&self.liveness);
        problems.extend(self.factory.0.transport.refusals.problem());
        if let Phase::Stopped(cause) = &*self.phase.lock() {
            problems.push(format!("the manager has stopped: {cause}"));
        }
        problems
    }

    pub(super) fn readiness_problems(&self) -> Vec<String> {
        let mut problems = failing(&self.readiness);
        match &*self.phase.lock() {
            Phase::New => problems.push("the manager has not started".to_owned()),
            Phase::Running => {}
            Phase::Stopping => problems.push("the manager is shutting down".to_owned()),
            Phase::Stopped(cause) => problems.push(format!("the manager has stopped: {cause}")),
        }
        // A replica that is not ready gets no calls, and its caches may need them to sync.
        if let Some(problem) = self.webhook_problem.get() {
            problems.extend(problem());
            return problems;
        }
        for informer in self.factory.0.caches.all() {
            if let Err(error) = informer.health() {
                problems.push(error.to_string());
            }
        }
        problems.extend(self.election_problem.lock().clone());
        problems
    }
}

/// Runs the checks, and describes those that fail or panic.
fn failing(checks: &Mutex<Vec<Check>>) -> Vec<String> {
    let checks = checks.lock().clone();
    let problem = |(name, check): Check| match contain(&*check) {
        Some(Ok(())) => None,
        Some(Err(failure)) => Some(format!(
            "check {name:?} failed: {}",
            redact::describe(&*failure.error)
        )),
        None => Some(format!("check {name:?} panicked")),
    };
    checks.into_iter().filter_map(problem).collect()
}
