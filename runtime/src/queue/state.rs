//! The queue's decisions, without a runtime: every method that needs the time is given it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    hash::Hash,
};

use foldhash::HashMap;
use tokio::time::Instant;

use super::priority::Priority;

/// While both lanes wait, the low one gets one turn in this many.
const LOW_SHARE: u32 = 10;

/// An empty queue frees a table with room for more keys than this.
const LARGEST_IDLE_TABLE: usize = 4096;

/// A time, made unique. Tickets sort by time, and then in the order in which they were drawn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    at: Instant,
    serial: u64,
}

/// Where a known key is. Its ticket tells when it is due, became ready or was taken.
enum Slot {
    Delayed(Ticket),
    Ready { lane: Priority, ticket: Ticket },
    Taken { ticket: Ticket, next: Next },
}

/// What was asked for a key while a worker had it.
#[derive(Clone, Copy)]
enum Next {
    Nothing,
    At(Instant),
    Now(Priority),
}

/// Where a key is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    Idle,
    Delayed(Instant),
    Ready,
    Taken,
}

/// A key on its way to a worker.
pub(super) struct Taken<K> {
    pub(super) key: K,
    pub(super) ready_since: Instant,
}

/// Which keys are delayed, ready or with a worker, and which goes next.
///
/// Invariants:
/// - A key has at most one slot, and an idle key has none.
/// - Each slot has exactly one entry elsewhere: `Delayed` in `timers`, `Ready` in its lane, and
///   `Taken` in `taken`. Those hold nothing else.
/// - A taken key is in no lane and has no timer. What is asked for it waits in its [`Next`].
///
/// It takes no lock, and lives under the queue's.
pub(super) struct State<K> {
    slots: HashMap<K, Slot>,
    high: VecDeque<K>,
    /// By the serial of its ticket. A map, so that a key can leave for the high lane without a
    /// search.
    low: BTreeMap<u64, K>,
    timers: BTreeMap<Ticket, K>,
    taken: BTreeSet<Ticket>,
    serial: u64,
    /// How many turns in a row the high lane has had while the low one waited.
    high_streak: u32,
    /// How many times a key has become ready since the last scrape.
    pub(super) adds: u64,
}

impl<K: Clone + Eq + Hash> State<K> {
    pub(super) fn new() -> Self {
        Self {
            slots: HashMap::default(),
            high: VecDeque::new(),
            low: BTreeMap::new(),
            timers: BTreeMap::new(),
            taken: BTreeSet::new(),
            serial: 0,
            high_streak: 0,
            adds: 0,
        }
    }

    fn ticket(&mut self, at: Instant) -> Ticket {
        self.serial += 1;
        Ticket {
            at,
            serial: self.serial,
        }
    }

    /// Returns whether one more key is ready.
    pub(super) fn add(&mut self, key: K, priority: Priority, now: Instant) -> bool {
        match self.slots.get_mut(&key) {
            Some(Slot::Taken { next, .. }) => {
                // A later addition never lowers the priority.
                if !matches!(next, Next::Now(Priority::High)) {
                    *next = Next::Now(priority);
                }
                return false;
            }
            Some(Slot::Ready { lane, ticket }) => {
                // The key changes lanes and keeps its ticket, so its wait is measured in full.
                if *lane == Priority::Low && priority == Priority::High {
                    *lane = Priority::High;
                    if let Some(key) = self.low.remove(&ticket.serial) {
                        self.high.push_back(key);
                    }
                }
                return false;
            }
            Some(Slot::Delayed(ticket)) => {
                self.timers.remove(ticket);
            }
            None => {}
        }
        let ticket = self.ticket(now);
        let slot = Slot::Ready {
            lane: priority,
            ticket,
        };
        self.slots.insert(key.clone(), slot);
        match priority {
            Priority::High => self.high.push_back(key),
            Priority::Low => {
                self.low.insert(ticket.serial, key);
            }
        }
        self.adds += 1;
        true
    }

    /// Returns whether the earliest timer is now a different one.
    pub(super) fn add_at(&mut self, key: K, due: Instant) -> bool {
        match self.slots.get_mut(&key) {
            Some(Slot::Taken { next, .. }) => {
                match *next {
                    Next::Nothing => *next = Next::At(due),
                    Next::At(other) => *next = Next::At(due.min(other)),
                    Next::Now(_) => {}
                }
                return false;
            }
            // The key is due no later than this already.
            Some(Slot::Ready { .. }) => return false,
            Some(Slot::Delayed(ticket)) if ticket.at <= due => return false,
            Some(Slot::Delayed(ticket)) => {
                self.timers.remove(ticket);
            }
            None => {}
        }
        let earliest = self.next_due().is_none_or(|next| due < next);
        let ticket = self.ticket(due);
        self.slots.insert(key.clone(), Slot::Delayed(ticket));
        self.timers.insert(ticket, key);
        earliest
    }

    /// Makes the keys ready whose delay is over, each as of the time when it was due.
    pub(super) fn fire_timers(&mut self, now: Instant) {
        while let Some(timer) = self.timers.first_entry()
            && timer.key().at <= now
        {
            let (ticket, key) = timer.remove_entry();
            self.add(key, Priority::High, ticket.at);
        }
    }

    /// Gives the next ready key to a worker.
    pub(super) fn take(&mut self, now: Instant) -> Option<Taken<K>> {
        self.fire_timers(now);
        let key = self.pop_ready()?;
        let ticket = self.ticket(now);
        self.taken.insert(ticket);
        let slot = self.slots.get_mut(&key)?;
        let Slot::Ready { ticket: ready, .. } = *slot else {
            unreachable!("the lanes hold only ready keys");
        };
        *slot = Slot::Taken {
            ticket,
            next: Next::Nothing,
        };
        Some(Taken {
            key,
            ready_since: ready.at,
        })
    }

    /// The first key of the lane whose turn it is.
    fn pop_ready(&mut self) -> Option<K> {
        if self.low.is_empty() {
            // Nobody is passed over, so the turn does not count.
            self.high_streak = 0;
            return self.high.pop_front();
        }
        if self.high.is_empty() || self.high_streak + 1 >= LOW_SHARE {
            self.high_streak = 0;
            return self.low.pop_first().map(|(_, key)| key);
        }
        self.high_streak += 1;
        self.high.pop_front()
    }

    /// Returns whether a waiting worker has something new to look at.
    pub(super) fn release(&mut self, key: &K, now: Instant) -> bool {
        let Some((key, Slot::Taken { ticket, next })) = self.slots.remove_entry(key) else {
            unreachable!("only a guard releases a key, and only once");
        };
        self.taken.remove(&ticket);
        // A burst, such as the first list, must not leave its table behind.
        if self.slots.is_empty() && self.slots.capacity() > LARGEST_IDLE_TABLE {
            self.slots = HashMap::default();
            self.high = VecDeque::new();
        }
        match next {
            Next::Nothing => false,
            Next::At(due) => self.add_at(key, due),
            Next::Now(priority) => self.add(key, priority, now),
        }
    }

    /// Forgets what was asked for a taken key so far.
    pub(super) fn absorb(&mut self, key: &K) {
        if let Some(Slot::Taken { next, .. }) = self.slots.get_mut(key) {
            *next = Next::Nothing;
        }
    }

    /// Forgets every delayed key.
    pub(super) fn cancel_timers(&mut self) {
        for key in std::mem::take(&mut self.timers).into_values() {
            self.slots.remove(&key);
        }
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|(ticket, _)| ticket.at)
    }

    pub(super) fn depth(&self, priority: Priority) -> usize {
        match priority {
            Priority::High => self.high.len(),
            Priority::Low => self.low.len(),
        }
    }

    pub(super) fn ready(&self) -> usize {
        self.high.len() + self.low.len()
    }

    /// When each key that a worker has was taken, oldest first.
    pub(super) fn taken_at(&self) -> impl ExactSizeIterator<Item = Instant> {
        self.taken.iter().map(|ticket| ticket.at)
    }

    pub(super) fn position(&self, key: &K) -> Position {
        match self.slots.get(key) {
            None => Position::Idle,
            Some(Slot::Delayed(ticket)) => Position::Delayed(ticket.at),
            Some(Slot::Ready { .. }) => Position::Ready,
            Some(Slot::Taken { .. }) => Position::Taken,
        }
    }

    pub(super) fn tracked(&self) -> usize {
        self.slots.len()
    }
}

#[cfg(test)]
mod tests;
