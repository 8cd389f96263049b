//! Slows down a key whose reconciles are caused by nothing but its own writes.

use std::{mem::take, time::Duration};

use crate::{clock::doubled, object::Revision};

/// This many runs in a row may each be caused by the one before, as the steps of a state machine
/// are.
const FREE_RUNS: u32 = 16;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// Bounds both lists of revisions. What does not fit counts as a real change, which is the safe
/// mistake.
const REMEMBERED: usize = 128;

/// Tells the echoes of one key's writes from other changes, and counts the runs that only echoes
/// have caused. Any other change gets through at once, and ends the streak.
#[derive(Default)]
pub(super) struct LoopGuard {
    /// What the latest runs wrote, back to one that wrote nothing.
    own_writes: Vec<Revision>,
    /// Changes during a run. An echo can arrive before the reply to its write, so they are judged
    /// afterwards.
    unjudged: Vec<Revision>,
    woken_by_echo: bool,
    woken_by_other: bool,
    streak: u32,
}

impl LoopGuard {
    /// How long the key should wait for this change, or `None` if `finish` will say.
    pub(super) fn wake(&mut self, change: Option<Revision>, is_running: bool) -> Option<Duration> {
        match change {
            Some(revision) if is_running && self.unjudged.len() < REMEMBERED => {
                self.unjudged.push(revision);
                None
            }
            Some(revision) if self.own_writes.contains(&revision) => {
                self.woken_by_echo = true;
                Some(self.delay())
            }
            _ => {
                self.woken_by_other = true;
                Some(Duration::ZERO)
            }
        }
    }

    fn delay(&self) -> Duration {
        match self.streak.checked_sub(FREE_RUNS) {
            Some(times) => doubled(FIRST_DELAY, times, LONGEST_DELAY),
            None => Duration::ZERO,
        }
    }

    /// Returns whether this is the first run that was delayed.
    pub(super) fn begin(&mut self) -> bool {
        let by_echo = take(&mut self.woken_by_echo);
        let by_other = take(&mut self.woken_by_other);
        self.streak = if by_echo && !by_other {
            self.streak.saturating_add(1)
        } else {
            0
        };
        self.streak == FREE_RUNS + 1
    }

    /// Takes the run's writes, and says how long to wait for the changes that came during it, if
    /// there were any.
    pub(super) fn finish(&mut self, written: Vec<Revision>) -> Option<Duration> {
        if written.is_empty() {
            self.own_writes = Vec::new();
        } else {
            self.own_writes
                .retain(|revision| !written.contains(revision));
            self.own_writes.extend(written);
            let excess = self.own_writes.len().saturating_sub(REMEMBERED);
            self.own_writes.drain(..excess);
        }
        let changes = take(&mut self.unjudged).into_iter();
        changes
            .filter_map(|revision| self.wake(Some(revision), false))
            .min()
    }

    pub(super) fn is_slowing(&self) -> bool {
        self.streak >= FREE_RUNS
    }

    pub(super) fn is_blank(&self) -> bool {
        self.own_writes.is_empty()
    }
}
