//! The life of a manager: sync, win the lease, catch up, work, drain, release.

use std::{convert::Infallible, net::TcpListener, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::time::timeout;

use super::{
    caches::all_caches,
    election::{Elector, LeaderElection},
    health::{Health, Phase},
    http::serve,
    sharding::{Sharder, Sharding},
    shutdown::Shutdown,
    supervisor::{AtShutdown, Supervisor},
};
#[cfg(feature = "webhooks")]
use crate::webhook;
use crate::{
    clock::Clock,
    cluster::{AnyCache, Cluster, InformerFactory, redact},
    controller::{AnyController, AnyControllerSpec, Environment, Share},
    error::{Error, ErrorKind, Failure, Result},
};

/// A task that blocks its thread cannot be cancelled, and must not keep the manager from returning.
const CANCEL_DEADLINE: Duration = Duration::from_secs(1);

/// All that a manager has been given to run.
pub(super) struct ManagerSpec {
    pub(super) factory: InformerFactory,
    pub(super) health: Arc<Health>,
    pub(super) controllers: Vec<Box<dyn AnyControllerSpec>>,
    pub(super) tasks: Vec<Task>,
    pub(super) leader_tasks: Vec<Task>,
    pub(super) election: Option<LeaderElection>,
    pub(super) sharding: Option<Sharding>,
    pub(super) listener: Option<TcpListener>,
    #[cfg(feature = "webhooks")]
    pub(super) webhooks: Option<webhook::Spec>,
    /// Set if a fake calls the webhooks in process, which it does while this lives.
    #[cfg(feature = "webhooks")]
    pub(super) hosted: Option<Result<Box<dyn std::any::Any + Send>, String>>,
    pub(super) clock: Clock,
    pub(super) sync_timeout: Duration,
    pub(super) shutdown_timeout: Duration,
}

type TaskFn = Box<dyn FnOnce(Shutdown) -> BoxFuture<'static, Result<(), Failure>> + Send>;

/// A user's task.
pub(super) struct Task {
    name: String,
    run: TaskFn,
}

impl Task {
    pub(super) fn new<F>(name: &str, run: impl FnOnce(Shutdown) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        Self {
            name: format!("task {name:?}"),
            run: Box::new(|shutdown| run(shutdown).boxed()),
        }
    }

    async fn run(self, shutdown: Shutdown) -> Result<()> {
        (self.run)(shutdown).await.map_err(|failure| {
            let message = format!(
                "{} failed: {}",
                self.name,
                redact::describe(&*failure.error)
            );
            Error::new(ErrorKind::Stopped, message).caused_by(redact::source(failure.error))
        })
    }
}

pub(super) async fn run(spec: ManagerSpec, stop: BoxFuture<'_, ()>) -> Result<()> {
    let health = spec.health.clone();
    let _stopped = health.stop_on_drop();
    let shutdown_timeout = spec.shutdown_timeout;
    let mut lifecycle = Lifecycle {
        cluster: spec.factory.0.clone(),
        supervisor: Supervisor::default(),
        stop,
        shutdown: Shutdown::new(),
        controllers: Vec::new(),
        elector: None,
        sharder: None,
        #[cfg(feature = "webhooks")]
        webhooks: Webhooks::None,
    };

    let Err(interruption) = lifecycle.work(spec).await;
    health.enter(Phase::Stopping);
    lifecycle.halt();
    #[cfg(feature = "webhooks")]
    let mut webhooks = std::mem::replace(&mut lifecycle.webhooks, Webhooks::None);
    #[cfg(feature = "webhooks")]
    if let (Webhooks::Served(server), Interruption::Stop) = (&mut webhooks, &interruption) {
        server.begin_shutdown();
    }
    let result = match interruption {
        Interruption::Stop => lifecycle.drain(shutdown_timeout).await,
        Interruption::Failed(error) => Err(error),
    };
    let lost_lease = result
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::LeaseLost);
    lifecycle.cancel_and_resign(lost_lease).await;
    #[cfg(feature = "webhooks")]
    if let Webhooks::Served(server) = webhooks {
        server.finish().await;
    }
    result.inspect_err(|error| health.enter(Phase::Stopped(error.to_string())))
}

#[cfg(feature = "webhooks")]
enum Webhooks {
    None,
    Served(webhook::Running),
    Hosted {
        _while_this_lives: Box<dyn std::any::Any + Send>,
    },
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

/// What a manager has started so far, and so must stop.
///
/// The lease is renewed until the last task is cancelled, and is released only if no write can
/// still land. It has no lock of its own.
struct Lifecycle<'a> {
    cluster: Arc<Cluster>,
    supervisor: Supervisor,
    stop: BoxFuture<'a, ()>,
    shutdown: Shutdown,
    controllers: Vec<Arc<dyn AnyController>>,
    /// Set once this replica contends.
    elector: Option<Arc<Elector>>,
    /// Set once this replica joins, in place of `elector`.
    sharder: Option<Arc<Sharder>>,
    #[cfg(feature = "webhooks")]
    webhooks: Webhooks,
}

impl Lifecycle<'_> {
    async fn work(&mut self, spec: ManagerSpec) -> Result<Infallible, Interruption> {
        let ManagerSpec {
            factory,
            health,
            clock,
            sync_timeout,
            ..
        } = spec;
        let cluster = self.cluster.clone();
        let share = spec.sharding.is_some().then(|| Arc::new(Share::new()));
        let environment = Environment {
            share: share.as_ref(),
            cluster: &cluster,
            clock: &clock,
            explain: health.explains(),
        };
        for controller in spec.controllers {
            self.controllers.push(controller.build(&environment)?);
        }
        let mut elector = None;
        let mut sharder = None;
        if let Some((sharding, share)) = spec.sharding.zip(share) {
            health.show_share(share.clone());
            let controllers = &self.controllers;
            sharder = Some(Arc::new(Sharder::new(
                sharding,
                spec.election,
                share,
                controllers,
                &clock,
                &health,
            )?));
        } else if let Some(election) = spec.election {
            elector = Some(Arc::new(Elector::new(election, &factory, &clock, &health)?));
        }
        #[cfg(feature = "webhooks")]
        if let Some(webhooks) = spec.webhooks {
            self.webhooks = match spec.hosted {
                Some(hosted) => {
                    webhooks.check()?;
                    health.serve_webhooks(Arc::new(|| None));
                    Webhooks::Hosted {
                        _while_this_lives: hosted.map_err(Error::config)?,
                    }
                }
                None => {
                    let (server, keep_certificate) =
                        webhook::Running::start(&webhooks, &cluster, &clock)?;
                    health.serve_webhooks(Arc::new(server.readiness()));
                    self.supervisor.spawn(
                        "the webhooks' certificate",
                        AtShutdown::Cancel,
                        keep_certificate,
                    );
                    Webhooks::Served(server)
                }
            };
        }
        health.start(&self.controllers);

        if let Some(listener) = spec.listener {
            let server = serve(listener, health.clone());
            self.supervisor
                .spawn("the HTTP server", AtShutdown::Cancel, server);
        }
        self.start_tasks(spec.tasks);
        let mut vacancy = None;
        if let Some(elector) = &elector {
            vacancy = self.during(elector.find_vacancy()).await?;
            if cluster.caches.all().iter().any(|cache| cache.has_begun()) {
                vacancy = None;
            }
        }
        let caches = cluster.caches.clone();
        let informers = async move { Err(caches.run(clock).await) };
        self.supervisor
            .spawn("the informers", AtShutdown::Cancel, informers);
        self.during(all_caches(&cluster, sync_timeout, AnyCache::synced))
            .await??;

        if let Some(elector) = elector {
            self.elector = Some(elector.clone());
            let won = self.during(elector.acquire(&mut vacancy)).await?;
            // Then nobody has led since before the first lists began.
            let is_up_to_date = vacancy.is_some_and(|vacancy| elector.has_filled(vacancy));
            let hold = async move { Err(elector.hold(won).await) };
            self.supervisor
                .spawn("the election", AtShutdown::Cancel, hold);
            if !is_up_to_date {
                self.during(all_caches(&cluster, sync_timeout, AnyCache::catch_up))
                    .await??;
            }
        }
        if let Some(sharder) = sharder {
            // Before it joins, so that they hear of every deletion from then on.
            self.start_controllers(|controller| controller.is_sharded());
            self.sharder = Some(sharder.clone());
            let member = sharder.clone();
            let take_part = async move { Err(member.run(sync_timeout).await) };
            self.supervisor
                .spawn("the sharding", AtShutdown::Cancel, take_part);
            self.during(sharder.leads()).await?;
        }

        self.start_controllers(|controller| !controller.is_sharded());
        self.start_tasks(spec.leader_tasks);
        self.during(std::future::pending()).await
    }

    /// Runs `step`, unless a task fails or the manager is stopped first.
    async fn during<T>(&mut self, step: impl Future<Output = T>) -> Result<T, Interruption> {
        tokio::select! {
            biased;
            error = self.supervisor.failure() => Err(error.into()),
            () = &mut self.stop => Err(Interruption::Stop),
            value = step => Ok(value),
        }
    }

    fn start_controllers(&mut self, is_due: fn(&dyn AnyController) -> bool) {
        for controller in self.controllers.iter().filter(|it| is_due(&***it)) {
            tracing::info!(controller = controller.name(), "starting");
            let name = format!("controller {:?}", controller.name());
            let tasks = controller.clone().start();
            for worker in tasks.workers {
                self.supervisor
                    .spawn(&name, AtShutdown::Await, worker.map(Ok));
            }
            for task in tasks.background {
                self.supervisor
                    .spawn(&name, AtShutdown::Cancel, task.map(Ok));
            }
        }
    }

    fn start_tasks(&mut self, tasks: Vec<Task>) {
        for task in tasks {
            let name = task.name.clone();
            self.supervisor
                .spawn(&name, AtShutdown::Await, task.run(self.shutdown.clone()));
        }
    }

    fn halt(&self) {
        self.shutdown.request();
        for controller in &self.controllers {
            controller.halt();
        }
        if let Some(sharder) = &self.sharder {
            sharder.leave();
        }
    }

    /// Lets running reconciles and tasks finish.
    async fn drain(&mut self, patience: Duration) -> Result<()> {
        tracing::info!("shutting down");
        timeout(patience, self.supervisor.drain())
            .await
            .unwrap_or_else(|_| {
                tracing::warn!(
                    timeout = ?patience,
                    "cancelling the reconciles and tasks that have not finished"
                );
                Ok(())
            })
    }

    async fn cancel_and_resign(mut self, lost_lease: bool) {
        let unanswered_before = self.cluster.unanswered_writes();
        let all_ended = timeout(CANCEL_DEADLINE, self.supervisor.cancel())
            .await
            .is_ok();
        // A write that is cancelled on its way can still land, so then the next leader must wait
        // for the lease to expire.
        let none_in_flight = all_ended && self.cluster.unanswered_writes() == unanswered_before;
        let release = none_in_flight && !lost_lease;
        if let Some(elector) = self.elector {
            self.cluster.fence.close();
            elector.resign(release).await;
        } else if let Some(sharder) = self.sharder {
            self.cluster.fence.close();
            sharder.resign(release).await;
        }
    }
}
