//! The managers of one run.

use futures::future::select_all;
use tokio::time::sleep;
use trimtab::{ErrorKind, LeaderElection, Manager};

use super::{chaos::Chaos, options::Options, shards::Shards};
use crate::{Link, TestManager};

const NAMESPACE: &str = "default";
const ACCOUNT: &str = "controller";

pub(super) struct Replicas<'a> {
    pub(super) build: &'a dyn Fn(Manager) -> Manager,
    pub(super) links: &'a [Link],
    pub(super) chaos: &'a Chaos,
    pub(super) options: &'a Options,
    pub(super) shards: Shards,
}

impl Replicas<'_> {
    /// Returns only with a problem. `slots` has the managers that are running.
    pub(super) async fn keep_running(&self, slots: &mut [Option<TestManager>]) -> String {
        let each = slots.iter_mut().enumerate();
        let each = each.map(|(replica, slot)| Box::pin(self.keep_one_running(replica, slot)));
        select_all(each).await.0
    }

    /// Restarts a manager whenever it crashes or gives up, as a Deployment would.
    async fn keep_one_running(&self, replica: usize, slot: &mut Option<TestManager>) -> String {
        let chaos = self.chaos;
        let mut is_first = replica == 0;
        loop {
            let manager = self.manager(replica);
            if std::mem::take(&mut is_first)
                && let Err(error) = self.install(&manager)
            {
                return format!("the manager's CRDs or RBAC cannot be installed: {error}");
            }
            self.shards.started(replica, manager.endpoints());
            let manager = slot.insert(TestManager::spawn(manager, |_| {}));
            tokio::select! {
                biased;
                () = chaos.crashed(replica) => chaos.note(replica, "fault: the manager crashes"),
                ended = &mut manager.task => match ended {
                    // A restart can fix a lost lease, for example, but not a wrong configuration.
                    Ok(Err(error)) if error.kind() != ErrorKind::Config => {
                        chaos.note(replica, &format!("the manager exits: {error}"));
                    }
                    ended => return format!("the manager cannot run: {ended:?}"),
                },
            }
            if let Err(problem) = no_panics(manager) {
                return problem;
            }
            // Dropping it is the crash.
            *slot = None;
            self.shards.ended(replica);
            sleep(chaos.downtime(replica)).await;
            chaos.note(replica, "the manager starts again");
        }
    }

    fn manager(&self, replica: usize) -> Manager {
        let mut link = self.links[replica].clone();
        if self.options.rbac {
            link = link.impersonating(&format!("system:serviceaccount:{NAMESPACE}:{ACCOUNT}"));
        }
        let mut manager = link.manager();
        if self.options.replicas.is_some() {
            // The scenario's own election, if it has one, replaces this.
            manager = manager.leader_election(LeaderElection::new("simulation"));
        }
        let chaos = self.chaos.clone();
        (self.build)(manager).leader_task("simulation", async move |_| {
            chaos.note_start();
            Ok(())
        })
    }

    fn install(&self, manager: &Manager) -> Result<(), trimtab::Failure> {
        let cluster = &self.links[0].cluster;
        for crd in manager.__plain_crds() {
            cluster.install_crd(&crd)?;
        }
        if self.options.rbac {
            for object in manager.rbac(NAMESPACE, ACCOUNT)? {
                cluster.insert_any(serde_json::to_value(object)?)?;
            }
        }
        Ok(())
    }
}

pub(super) fn no_panics(manager: &TestManager) -> Result<(), String> {
    match manager.find_metric("controller_runtime_reconcile_panics_total", &[]) {
        Some(count) if count > 0.0 => Err("a reconcile panicked".to_owned()),
        _ => Ok(()),
    }
}
