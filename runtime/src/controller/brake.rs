//! Slows down a key whose reconciles are caused by nothing but its own writes.

use std::time::Duration;

use crate::{clock::doubled, object::Stamp};

/// This many runs in a row may each be caused by the one before, as the steps of a state machine are.
const FREE_RUNS: u32 = 16;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// Bounds both lists of stamps. What does not fit counts as a real change, which is the safe mistake.
const REMEMBERED: usize = 128;

#[derive(Default)]
pub(super) struct Brake {
    own: Vec<Stamp>,
    /// Changes during a run. An echo can arrive before the reply to its write, so they are judged afterwards.
    unjudged: Vec<Stamp>,
    woken_by_echo: bool,
    woken_by_other: bool,
    streak: u32,
}

impl Brake {
    /// How long the key should wait for this change, or `None` if `finish` will say.
    pub(super) fn wake(&mut self, stamp: Option<Stamp>, running: bool) -> Option<Duration> {
        match stamp {
            Some(stamp) if running && self.unjudged.len() < REMEMBERED => {
                self.unjudged.push(stamp);
                None
            }
            Some(stamp) if self.own.contains(&stamp) => {
                self.woken_by_echo = true;
                let times = self.streak.checked_sub(FREE_RUNS);
                Some(times.map_or(Duration::ZERO, |times| {
                    doubled(FIRST_DELAY, times, LONGEST_DELAY)
                }))
            }
            _ => {
                self.woken_by_other = true;
                Some(Duration::ZERO)
            }
        }
    }

    /// Returns whether this is the first run that was delayed.
    pub(super) fn begin(&mut self) -> bool {
        let (echo, other) = (
            std::mem::take(&mut self.woken_by_echo),
            std::mem::take(&mut self.woken_by_other),
        );
        self.streak = if echo && !other {
            self.streak.saturating_add(1)
        } else {
            0
        };
        self.streak == FREE_RUNS + 1
    }

    /// Takes the run's writes, and says how long to wait for the changes that came during it, if there were any.
    pub(super) fn finish(&mut self, written: Vec<Stamp>) -> Option<Duration> {
        if written.is_empty() {
            self.own = Vec::new();
        } else {
            self.own.retain(|stamp| !written.contains(stamp));
            self.own.extend(written);
            self.own.drain(..self.own.len().saturating_sub(REMEMBERED));
        }
        std::mem::take(&mut self.unjudged)
            .into_iter()
            .filter_map(|stamp| self.wake(Some(stamp), false))
            .min()
    }

    pub(super) fn is_slowing(&self) -> bool {
        self.streak >= FREE_RUNS
    }

    pub(super) fn is_blank(&self) -> bool {
        self.own.is_empty()
    }
}
