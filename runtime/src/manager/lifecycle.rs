//! The life of a manager: sync, win the lease, list again, work, drain, release.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::time::timeout;

use super::{
    Manager, Shutdown, Task,
    election::Elector,
    health::Phase,
    parts::{AtShutdown, Parts},
    server,
};
use crate::{
    cluster::{InformerFactory, redact},
    controller::{Environment, Running},
    error::{Error, ErrorKind, Result},
    informer::AnyInformer,
};

/// A task that blocks its thread cannot be cancelled, and must not keep the manager from returning.
const CANCEL_DEADLINE: Duration = Duration::from_secs(1);

pub(super) async fn run(manager: Manager, stop: BoxFuture<'_, ()>) -> Result<()> {
    let (health, factory, patience) = (
        manager.health.clone(),
        manager.factory.clone(),
        manager.shutdown_timeout,
    );
    let _stopped = health.stop_on_drop();
    let mut run = Run {
        parts: Parts::default(),
        stop,
        shutdown: Shutdown::new(),
        controllers: Vec::new(),
        elector: None,
    };

    let mut result = match run.work(manager).await {
        Ok(never) => match never {},
        Err(Interruption::Failed(error)) => Err(error),
        Err(Interruption::Stop) => Ok(()),
    };
    health.enter(Phase::Stopping);
    run.shutdown.request();
    run.controllers
        .iter()
        .for_each(|controller| controller.halt());
    if result.is_ok() {
        tracing::info!("shutting down");
        result = timeout(patience, run.parts.drain()).await.unwrap_or_else(|_| {
            tracing::warn!(timeout = ?patience, "cancelling the reconciles and tasks that have not finished");
            Ok(())
        });
    }
    let unanswered = factory.writer().unanswered();
    // A write that is cancelled on its way can still land, so then the next leader must wait for the lease to expire.
    let quiet = timeout(CANCEL_DEADLINE, run.parts.cancel()).await.is_ok()
        && factory.writer().unanswered() == unanswered;
    if let Some(elector) = run.elector {
        factory.writer().fence.close();
        let lost = result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::LeaseLost);
        elector.resign(quiet && !lost).await;
    }
    result.inspect_err(|error| health.enter(Phase::Stopped(error.to_string())))
}

enum Interruption {
    Stop,
    Failed(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct Run<'a> {
    parts: Parts,
    stop: BoxFuture<'a, ()>,
    shutdown: Shutdown,
    controllers: Vec<Arc<dyn Running>>,
    /// Set once this replica contends.
    elector: Option<Arc<Elector>>,
}

impl Run<'_> {
    async fn work(&mut self, manager: Manager) -> Result<std::convert::Infallible, Interruption> {
        let Manager {
            factory,
            health,
            clock,
            sync_timeout,
            ..
        } = manager;
        let environment = Environment {
            factory: &factory,
            clock: &clock,
            explain: health.explains(),
        };
        self.controllers = manager
            .controllers
            .into_iter()
            .map(|plan| plan.connect(&environment))
            .collect::<Result<_>>()?;
        let elector = manager
            .election
            .map(|election| Elector::new(election, &factory, &clock, &health))
            .transpose()?;
        health.start(&self.controllers);

        if let Some(listener) = manager.listener {
            self.parts.spawn(
                "the HTTP server",
                AtShutdown::Cancel,
                server::serve(listener, health.clone()),
            );
        }
        let informers = factory.clone();
        self.parts
            .spawn("the informers", AtShutdown::Cancel, async move {
                Err(informers.set().run(clock).await)
            });
        let (leader_tasks, tasks): (Vec<_>, _) =
            manager.tasks.into_iter().partition(|task| task.leader_only);
        self.start_tasks(tasks);
        self.during(all_informers(&factory, sync_timeout, AnyInformer::synced))
            .await??;

        if let Some(elector) = elector.map(Arc::new) {
            self.elector = Some(elector.clone());
            let won = self.during(elector.acquire()).await?;
            self.parts
                .spawn("the election", AtShutdown::Cancel, async move {
                    Err(elector.hold(won).await)
                });
            // A quiet watch cannot prove that it has seen the last leader's writes.
            self.during(all_informers(&factory, sync_timeout, AnyInformer::refresh))
                .await??;
        }

        for controller in &self.controllers {
            tracing::info!(controller = controller.name(), "starting");
            let name = format!("controller {:?}", controller.name());
            let [workers, feeders] = controller.clone().start();
            workers
                .into_iter()
                .for_each(|worker| self.parts.spawn(&name, AtShutdown::Await, worker.map(Ok)));
            feeders
                .into_iter()
                .for_each(|feeder| self.parts.spawn(&name, AtShutdown::Cancel, feeder.map(Ok)));
        }
        self.start_tasks(leader_tasks);
        self.during(std::future::pending()).await
    }

    /// Runs `step`, unless a part fails or the manager is stopped first.
    async fn during<T>(&mut self, step: impl Future<Output = T>) -> Result<T, Interruption> {
        tokio::select! {
            biased;
            error = self.parts.failure() => Err(error.into()),
            () = &mut self.stop => Err(Interruption::Stop),
            value = step => Ok(value),
        }
    }

    fn start_tasks(&mut self, tasks: Vec<Task>) {
        for Task { name, run, .. } in tasks {
            let (name, shutdown) = (format!("task {name:?}"), self.shutdown.clone());
            self.parts
                .spawn(&name.clone(), AtShutdown::Await, async move {
                    run(shutdown).await.map_err(|failure| {
                        let message =
                            format!("{name} failed: {}", redact::describe(&*failure.error));
                        Error::new(ErrorKind::Stopped, message).caused_by(failure.error)
                    })
                });
        }
    }
}

/// Waits for `step` of every informer. The error names each that did not get there, and why.
async fn all_informers(
    factory: &InformerFactory,
    patience: Duration,
    step: for<'a> fn(&'a dyn AnyInformer) -> BoxFuture<'a, ()>,
) -> Result<()> {
    let members = factory.set().members();
    let waits: Vec<_> = members
        .iter()
        .map(|member| timeout(patience, step(&**member)))
        .collect();
    let late = members
        .iter()
        .zip(join_all(waits).await)
        .filter(|(_, wait)| wait.is_err());
    let cause = |member: &dyn AnyInformer| match member.health() {
        Ok(()) => format!("{} did not finish a new list", member.name()),
        Err(error) => error.to_string(),
    };
    let causes: Vec<_> = late.map(|(member, _)| cause(&**member)).collect();
    if causes.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::NotSynced,
        format!("gave up after {patience:?}: {}", causes.join("; ")),
    ))
}
