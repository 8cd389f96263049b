//! Draws the faults of one run. Each seed has its own mix, so that a rare fault is not always
//! drowned by a common one.

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;

use super::{
    options::Options,
    plan::{Disturbance, Mishap},
};
use crate::{Fault, Request};

/// Invariant: every choice comes from the seed, so the order of the draws is part of what a seed
/// means. Changing it changes what each seed replays. That is why the options draw from `extra`.
pub(super) struct Dice {
    requests: Rng,
    disturbances: Rng,
    extra: Rng,
    outside: Rng,
    /// The most milliseconds between two disturbances.
    pace: u64,
    /// The most milliseconds that a step of the garbage collector takes.
    collector_pace: u64,
    /// The percentage of the requests that fail or are late.
    failing: u8,
    /// The percentage of the writes that happen and lose their reply.
    lost: u8,
    /// The percentage of the writes at which the manager crashes.
    crashing: u8,
    /// The percentage of the writes that happen after their error was reported.
    late: u8,
    managers: usize,
    /// The resources that a manager has watched.
    watched: BTreeSet<String>,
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

impl Dice {
    pub(super) fn new(seed: u64, options: &Options) -> Self {
        // The cluster and the scripts draw from the same seed, and must not get the same numbers.
        let mut requests = Rng::with_seed(seed ^ 0x6368_616f_7321);
        let failing = one_of(&mut requests, [0, 5, 20]);
        let lost = one_of(&mut requests, [0, 5, 20]);
        let crashing = one_of(&mut requests, [0, 2, 10]);
        let mut disturbances = requests.fork();
        let mut extra = Rng::with_seed(seed ^ 0x6578_7472_6121);
        let late = one_of(&mut extra, [2, 10, 25]);
        Self {
            pace: one_of(&mut disturbances, [500, 2000, 8000]),
            collector_pace: one_of(&mut extra, [500, 2000, 8000]),
            late: if options.late_writes { late } else { 0 },
            requests,
            disturbances,
            extra,
            outside: Rng::with_seed(seed ^ 0x6f75_7473_6964),
            failing,
            lost,
            crashing,
            managers: options.managers(),
            watched: BTreeSet::new(),
        }
    }

    pub(super) fn mishap(&mut self, request: &Request) -> Option<Mishap> {
        if request.verb == "watch" {
            self.watched.insert(request.resource.clone());
        }
        let random = &mut self.requests;
        if request.is_write() && random.u8(..100) < self.crashing {
            // The process never hears of this write again, whether it happened or not.
            let fault = if random.bool() {
                Fault::Hang
            } else {
                Fault::StallBody(0)
            };
            return Some(Mishap {
                fault,
                crashes: true,
            });
        }
        let fault = if request.is_write() && random.u8(..100) < self.lost {
            if random.bool() {
                Fault::LoseReply
            } else {
                Fault::ActThenStatus(504)
            }
        } else if random.u8(..100) < self.failing {
            request_fault(random)?
        } else if request.is_write() && self.extra.u8(..100) < self.late {
            Fault::StatusThenAct(504, millis(&mut self.extra, 3000))
        } else {
            return None;
        };
        Some(Mishap {
            fault,
            crashes: false,
        })
    }

    /// The time until the next disturbance.
    pub(super) fn lull(&mut self) -> Duration {
        millis(&mut self.disturbances, self.pace)
    }

    pub(super) fn fails_outside(&mut self) -> bool {
        self.outside.u8(..100) < 20
    }

    pub(super) fn victim(&mut self) -> usize {
        self.extra.usize(..self.managers)
    }

    pub(super) fn disturbance(&mut self) -> Disturbance {
        let random = &mut self.disturbances;
        let kind = random
            .choice(&self.watched)
            .map_or("*", String::as_str)
            .to_owned();
        let length = millis(random, 3000);
        // The width of a range is the weight of its fault.
        match random.u8(..21) {
            0..5 => Disturbance::Lag(kind, length),
            5..8 => Disturbance::EndOfLag,
            8..11 => Disturbance::Hold(kind, length),
            // Only a long one makes another replica take over from a leader that still runs.
            11..13 if self.managers > 1 && self.extra.bool() => Disturbance::Partition(length * 10),
            11..13 => Disturbance::Partition(length),
            13..15 => Disturbance::Crash,
            15 => Disturbance::DropWatches,
            16 => Disturbance::CutWatches,
            17 => Disturbance::SilenceWatches,
            18..20 => Disturbance::ExpireWatches,
            _ => Disturbance::ServerRestart,
        }
    }

    pub(super) fn collector_lag(&mut self) -> Duration {
        millis(&mut self.extra, self.collector_pace)
    }

    /// How long a crashed manager stays down.
    pub(super) fn downtime(&mut self) -> Duration {
        millis(&mut self.requests, 2000)
    }
}
