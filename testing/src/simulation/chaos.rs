//! The faults of one run. Each seed draws its own mix, so that a rare fault is not always drowned
//! by a common one.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use super::journal::Journal;
use crate::{FakeCluster, Fault, Link, Request};

/// A controller that loops without sleeping stops the virtual clock, so only a count can end its
/// run.
const MOST_REQUESTS: usize = 50_000;

/// Decides the faults of one run. Clones are handles to the same one.
///
/// Invariant: every choice comes from the seed, so the order of the draws is part of what a seed
/// means. Changing it changes what each seed replays.
///
/// Locks: `state`, never across an `await`. The journal's may be taken under it.
#[derive(Clone)]
pub(super) struct Chaos(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    crash: Notify,
    started: Notify,
    journal: Journal,
}

struct State {
    random: Rng,
    /// Cleared when the faults stop.
    active: bool,
    /// The percentage of the requests that fail or are late.
    failing: u8,
    /// The percentage of the writes that happen and lose their reply.
    lost: u8,
    /// The percentage of the writes at which the manager crashes.
    crashing: u8,
    /// The resources that the manager has watched.
    watched: BTreeSet<String>,
    requests: usize,
}

fn millis(random: &mut Rng, most: u64) -> Duration {
    Duration::from_millis(random.u64(1..=most))
}

fn one_of<T: Copy>(random: &mut Rng, choices: [T; 3]) -> T {
    choices[random.usize(..3)]
}

/// A fault that any request can meet. A delay is twice as likely as each of the others.
fn request_fault(random: &mut Rng) -> Option<Fault> {
    let late = Fault::Delay(millis(random, 2000));
    let cut = Fault::CutBody(random.usize(..2000));
    let throttled = Fault::RetryAfter(429, Duration::from_secs(1));
    random.choice([
        Fault::Status(500),
        Fault::Status(503),
        Fault::Unreachable,
        throttled,
        late,
        late,
        cut,
    ])
}

impl Chaos {
    pub(super) fn new(seed: u64, journal: Journal) -> Self {
        // The cluster and the scripts draw from the same seed, and must not get the same numbers.
        let mut random = Rng::with_seed(seed ^ 0x6368_616f_7321);
        let failing = one_of(&mut random, [0, 5, 20]);
        let lost = one_of(&mut random, [0, 5, 20]);
        let crashing = one_of(&mut random, [0, 2, 10]);
        let state = State {
            random,
            active: true,
            failing,
            lost,
            crashing,
            watched: BTreeSet::new(),
            requests: 0,
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            crash: Notify::new(),
            started: Notify::new(),
            journal,
        }))
    }

    pub(super) fn intercept(&self, link: &Link) {
        let chaos = self.clone();
        link.intercept(move |request| chaos.choose(request));
    }

    fn choose(&self, request: &Request) -> Option<Fault> {
        let state = &mut *self.0.state.lock();
        state.requests += 1;
        if state.requests > MOST_REQUESTS {
            self.0.journal.fail(format!(
                "the manager made more than {MOST_REQUESTS} requests"
            ));
            return Some(Fault::Hang);
        }
        if request.verb == "watch" {
            state.watched.insert(request.resource.clone());
        }
        if !state.active {
            return None;
        }
        let random = &mut state.random;
        if request.is_write() && random.u8(..100) < state.crashing {
            self.0.crash.notify_one();
            // The process never hears of this write again, whether it happened or not.
            let fault = if random.bool() {
                Fault::Hang
            } else {
                Fault::StallBody(0)
            };
            return Some(fault);
        }
        if request.is_write() && random.u8(..100) < state.lost {
            let fault = if random.bool() {
                Fault::LoseReply
            } else {
                Fault::ActThenStatus(504)
            };
            return Some(fault);
        }
        if random.u8(..100) < state.failing {
            return request_fault(random);
        }
        None
    }

    /// Disturbs the watches until it is dropped.
    pub(super) async fn disturb(&self, cluster: &FakeCluster, link: &Link) -> ! {
        let mut random = self.0.state.lock().random.fork();
        let pace = one_of(&mut random, [500, 2000, 8000]);
        let note = |text: &str| self.0.journal.note(format!("fault: {text}"));
        loop {
            sleep(millis(&mut random, pace)).await;
            let kind = random
                .choice(&self.0.state.lock().watched)
                .cloned()
                .unwrap_or_else(|| "*".to_owned());
            let length = millis(&mut random, 3000);
            // The width of a range is the weight of its fault.
            match random.u8(..21) {
                0..5 => {
                    note(&format!("events of {kind} lag by {length:?}"));
                    link.lag(&kind, length);
                }
                5..8 => {
                    note("events no longer lag");
                    link.lag("*", Duration::ZERO);
                }
                8..11 => {
                    note(&format!("events of {kind} are held for {length:?}"));
                    link.hold(&kind);
                    sleep(length).await;
                    link.release(&kind);
                }
                11..13 => {
                    note(&format!(
                        "a partition of {length:?}, whose events are compacted away"
                    ));
                    link.partition();
                    sleep(length).await;
                    cluster.compact();
                    link.heal();
                }
                13..15 => self.0.crash.notify_one(),
                15 => {
                    note("watches are dropped");
                    link.drop_watches();
                }
                16 => {
                    note("watches are cut");
                    link.cut_watches();
                }
                17 => {
                    note("watches go silent");
                    link.silence_watches();
                }
                18..20 => {
                    note("watches expire");
                    link.expire_watches();
                }
                _ => {
                    note("the API server restarts");
                    cluster.restart();
                }
            }
        }
    }

    /// Ends the faults. Requests are still counted.
    pub(super) fn calm(&self, link: &Link) {
        self.0.state.lock().active = false;
        link.clear_faults();
        self.intercept(link);
    }

    /// Crashes the manager, and waits until the controllers of the next one have started.
    pub(super) async fn restart(&self) {
        self.0.crash.notify_one();
        self.0.started.notified().await;
    }

    pub(super) fn note_start(&self) {
        self.0.started.notify_waiters();
    }

    pub(super) async fn crashed(&self) {
        self.0.crash.notified().await;
    }

    /// How long a crashed manager stays down.
    pub(super) fn downtime(&self) -> Duration {
        millis(&mut self.0.state.lock().random, 2000)
    }
}
