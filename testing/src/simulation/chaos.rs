//! Inflicts the faults of one run, and records them.

use std::{collections::BTreeMap, future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use super::{
    dice::Dice,
    journal::Journal,
    plan::{Disturbance, Plan, Step, Target, Trouble, link_name},
};
use crate::{FakeCluster, Fault, Link, Request};

/// For a crash that the plan knows no downtime for.
const DOWNTIME: Duration = Duration::from_secs(1);

/// Where the faults come from.
pub(super) enum Source {
    Drawn(Dice),
    /// The fault of a request is taken out when it happens.
    Planned(Plan),
}

/// Clones are handles to the same one.
///
/// Locks: `state`, never across an `await`. The journal's may be taken under it.
#[derive(Clone)]
pub(super) struct Chaos(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// One for each replica.
    crash: Vec<Notify>,
    started: Notify,
    journal: Journal,
}

struct State {
    source: Source,
    happened: Plan,
    /// How many requests for each target the server has acted on.
    turns: BTreeMap<Target, usize>,
    /// The step that is crashing a replica, as an index into `happened`.
    crashing: BTreeMap<usize, usize>,
    /// How many calls to each outside service have succeeded. `None` once the faults have stopped.
    outside_turns: Option<BTreeMap<String, usize>>,
}

impl Chaos {
    pub(super) fn new(source: Source, replicas: usize, journal: Journal) -> Self {
        let state = State {
            source,
            happened: Plan::default(),
            turns: BTreeMap::new(),
            crashing: BTreeMap::new(),
            outside_turns: Some(BTreeMap::new()),
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            crash: (0..replicas).map(|_| Notify::new()).collect(),
            started: Notify::new(),
            journal,
        }))
    }

    pub(super) fn happened(&self) -> Plan {
        self.0.state.lock().happened.clone()
    }

    pub(super) fn intercept(&self, replica: usize, link: &Link) {
        let chaos = self.clone();
        link.intercept(move |request| chaos.choose(replica, request));
    }

    fn choose(&self, replica: usize, request: &Request) -> Option<Fault> {
        let state = &mut *self.0.state.lock();
        let target = Target::of(request);
        let turns = state.turns.entry(target.clone()).or_default();
        let turn = *turns;
        let mut downtime = None;
        let mishap = match &mut state.source {
            Source::Drawn(dice) => dice.mishap(request),
            Source::Planned(plan) => {
                let found =
                    plan.steps
                        .iter()
                        .enumerate()
                        .find_map(|(index, step)| match &step.trouble {
                            Trouble::Request {
                                target: its,
                                turn: due,
                                mishap,
                            } if *its == target && *due == turn => Some((index, *mishap)),
                            _ => None,
                        });
                downtime = found.and_then(|(index, _)| plan.steps.remove(index).downtime);
                found.map(|(_, mishap)| mishap)
            }
        };
        if mishap.is_none_or(|mishap| mishap.reaches_server()) {
            *turns += 1;
        }
        let mishap = mishap?;
        self.record(
            state,
            Trouble::Request {
                target,
                turn,
                mishap,
            },
            downtime,
        );
        if mishap.crashes {
            self.crash(state, replica);
        }
        Some(mishap.fault)
    }

    /// Whether this call to `service` fails.
    pub(super) fn fails_outside(&self, service: &str) -> bool {
        let state = &mut *self.0.state.lock();
        let Some(turns) = &mut state.outside_turns else {
            return false;
        };
        let turns = turns.entry(service.to_owned()).or_default();
        let turn = *turns;
        let fails = match &mut state.source {
            Source::Drawn(dice) => dice.fails_outside(),
            Source::Planned(plan) => {
                let found = plan.steps.iter().position(|step| {
                    matches!(&step.trouble, Trouble::Outage { service: its, turn: due }
                        if its == service && *due == turn)
                });
                found.map(|index| plan.steps.remove(index)).is_some()
            }
        };
        if !fails {
            *turns += 1;
            return false;
        }
        let note = format!("fault: a call to {service} fails");
        self.0.journal.note(note);
        let service = service.to_owned();
        self.record(state, Trouble::Outage { service, turn }, None);
        true
    }

    pub(super) fn end_outages(&self) {
        self.0.state.lock().outside_turns = None;
    }

    fn record(&self, state: &mut State, trouble: Trouble, downtime: Option<Duration>) {
        let at = self.0.journal.elapsed();
        state.happened.steps.push(Step {
            at,
            trouble,
            downtime,
        });
    }

    /// Crashes a replica because of the step that was recorded last.
    fn crash(&self, state: &mut State, replica: usize) {
        state
            .crashing
            .insert(replica, state.happened.steps.len() - 1);
        self.0.crash[replica].notify_one();
    }

    /// Disturbs the watches until it is dropped.
    pub(super) async fn disturb(&self, cluster: &FakeCluster, links: &[Link]) -> ! {
        while let Some(lull) = self.draw(Dice::lull) {
            sleep(lull).await;
            if let Some((replica, disturbance)) =
                self.draw(|dice| (dice.victim(), dice.disturbance()))
            {
                self.inflict(cluster, links, replica, disturbance, None)
                    .await;
            }
        }
        for Step {
            at,
            trouble,
            downtime,
        } in self.planned()
        {
            if let Trouble::Disturbance {
                replica,
                disturbance,
            } = trouble
            {
                sleep(at.saturating_sub(self.0.journal.elapsed())).await;
                self.inflict(cluster, links, replica, disturbance, downtime)
                    .await;
            }
        }
        pending().await
    }

    /// Makes the garbage collector wait before each of its steps, until it is dropped.
    pub(super) async fn slow_collector(&self, cluster: &FakeCluster) -> ! {
        let lag = async |length| {
            self.record(
                &mut self.0.state.lock(),
                Trouble::CollectorLag(length),
                None,
            );
            cluster.set_collector_lags(true);
            sleep(length).await;
            if cluster.collect_once() {
                self.0
                    .journal
                    .note("fault: the garbage collector did that late".to_owned());
            }
        };
        while let Some(length) = self.draw(Dice::collector_lag) {
            lag(length).await;
        }
        for Step { at, trouble, .. } in self.planned() {
            let Trouble::CollectorLag(length) = trouble else {
                continue;
            };
            if at > self.0.journal.elapsed() {
                cluster.set_collector_lags(false);
                sleep(at - self.0.journal.elapsed()).await;
            }
            lag(length).await;
        }
        cluster.set_collector_lags(false);
        pending().await
    }

    /// `None` if the faults are planned.
    fn draw<T>(&self, draw: impl FnOnce(&mut Dice) -> T) -> Option<T> {
        match &mut self.0.state.lock().source {
            Source::Drawn(dice) => Some(draw(dice)),
            Source::Planned(_) => None,
        }
    }

    fn planned(&self) -> Vec<Step> {
        match &self.0.state.lock().source {
            Source::Drawn(_) => Vec::new(),
            Source::Planned(plan) => plan.steps.clone(),
        }
    }

    async fn inflict(
        &self,
        cluster: &FakeCluster,
        links: &[Link],
        replica: usize,
        disturbance: Disturbance,
        downtime: Option<Duration>,
    ) {
        let link = &links[replica];
        let trouble = Trouble::Disturbance {
            replica,
            disturbance: disturbance.clone(),
        };
        self.record(&mut self.0.state.lock(), trouble, downtime);
        // A crash is noted when it takes effect.
        if !matches!(disturbance, Disturbance::Crash) {
            self.note(replica, &format!("fault: {disturbance}"));
        }
        match disturbance {
            Disturbance::Lag(kind, length) => link.lag(&kind, length),
            Disturbance::EndOfLag => link.lag("*", Duration::ZERO),
            Disturbance::Hold(kind, length) => {
                link.hold(&kind);
                sleep(length).await;
                link.release(&kind);
            }
            Disturbance::Partition(length) => {
                link.partition();
                sleep(length).await;
                cluster.compact();
                link.heal();
            }
            Disturbance::Crash => self.crash(&mut self.0.state.lock(), replica),
            Disturbance::DropWatches => link.drop_watches(),
            Disturbance::CutWatches => link.cut_watches(),
            Disturbance::SilenceWatches => link.silence_watches(),
            Disturbance::ExpireWatches => link.expire_watches(),
            Disturbance::ServerRestart => cluster.restart(),
        }
    }

    /// Notes what concerns one replica, and names it if there are several.
    pub(super) fn note(&self, replica: usize, text: &str) {
        match self.0.crash.len() {
            1 => self.0.journal.note(text.to_owned()),
            _ => self
                .0
                .journal
                .note(format!("{text} ({})", link_name(replica))),
        }
    }

    /// Crashes every replica, and waits until the controllers of a new one have started.
    pub(super) async fn restart(&self) {
        for crash in &self.0.crash {
            crash.notify_one();
        }
        self.0.started.notified().await;
    }

    pub(super) fn note_start(&self) {
        self.0.started.notify_waiters();
    }

    pub(super) async fn crashed(&self, replica: usize) {
        self.0.crash[replica].notified().await;
    }

    /// How long a replica stays down.
    pub(super) fn downtime(&self, replica: usize) -> Duration {
        let state = &mut *self.0.state.lock();
        let cause = state
            .crashing
            .remove(&replica)
            .map(|index| &mut state.happened.steps[index]);
        let downtime = match (&mut state.source, &cause) {
            (Source::Drawn(dice), _) => Some(dice.downtime()),
            (Source::Planned(_), Some(step)) => step.downtime,
            (Source::Planned(plan), None) => plan.exits.get(state.happened.exits.len()).copied(),
        };
        let downtime = downtime.unwrap_or(DOWNTIME);
        match cause {
            Some(step) => step.downtime = Some(downtime),
            None => state.happened.exits.push(downtime),
        }
        downtime
    }
}
