//! The queue's decisions, without a runtime: every method that needs the time is given it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    hash::Hash,
};

use foldhash::HashMap;
use tokio::time::Instant;

use super::Priority;

/// While both lanes wait, the low one gets one turn in this many.
const LOW_SHARE: u32 = 10;

/// A time and a serial number that makes it unique.
type Ticket = (Instant, u64);

enum Slot {
    Delayed(Ticket),
    Ready(Priority, Ticket),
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

pub(super) struct State<K> {
    slots: HashMap<K, Slot>,
    high: VecDeque<K>,
    /// A map, so that a key can leave for the high lane without a search.
    low: BTreeMap<u64, K>,
    timers: BTreeMap<Ticket, K>,
    taken: BTreeSet<Ticket>,
    serial: u64,
    high_streak: u32,
    /// How many times a key has become ready.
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
        (at, self.serial)
    }

    /// Returns whether one more key is ready.
    pub(super) fn add(&mut self, key: K, priority: Priority, now: Instant) -> bool {
        match self.slots.get_mut(&key) {
            Some(Slot::Taken { next, .. }) => {
                if !matches!(next, Next::Now(Priority::High)) {
                    *next = Next::Now(priority);
                }
                return false;
            }
            Some(Slot::Ready(lane, ticket)) => {
                if (*lane, priority) == (Priority::Low, Priority::High) {
                    *lane = Priority::High;
                    self.high.extend(self.low.remove(&ticket.1));
                }
                return false;
            }
            Some(Slot::Delayed(ticket)) => drop(self.timers.remove(ticket)),
            None => {}
        }
        let ticket = self.ticket(now);
        self.slots
            .insert(key.clone(), Slot::Ready(priority, ticket));
        match priority {
            Priority::High => self.high.push_back(key),
            Priority::Low => drop(self.low.insert(ticket.1, key)),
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
            Some(Slot::Ready(..)) => return false,
            Some(Slot::Delayed(ticket)) if ticket.0 <= due => return false,
            Some(Slot::Delayed(ticket)) => drop(self.timers.remove(ticket)),
            None => {}
        }
        let earliest = self.next_due().is_none_or(|next| due < next);
        let ticket = self.ticket(due);
        self.slots.insert(key.clone(), Slot::Delayed(ticket));
        self.timers.insert(ticket, key);
        earliest
    }

    pub(super) fn fire_timers(&mut self, now: Instant) {
        while let Some(timer) = self
            .timers
            .first_entry()
            .filter(|timer| timer.key().0 <= now)
        {
            let ((due, _), key) = timer.remove_entry();
            self.add(key, Priority::High, due);
        }
    }

    /// The next key, and since when it was ready.
    pub(super) fn take(&mut self, now: Instant) -> Option<(K, Instant)> {
        self.fire_timers(now);
        let key = if !self.low.is_empty()
            && (self.high.is_empty() || self.high_streak + 1 >= LOW_SHARE)
        {
            self.high_streak = 0;
            self.low.pop_first()?.1
        } else {
            self.high_streak = if self.low.is_empty() {
                0
            } else {
                self.high_streak + 1
            };
            self.high.pop_front()?
        };
        let ticket = self.ticket(now);
        self.taken.insert(ticket);
        match std::mem::replace(
            self.slots.get_mut(&key)?,
            Slot::Taken {
                ticket,
                next: Next::Nothing,
            },
        ) {
            Slot::Ready(_, (since, _)) => Some((key, since)),
            _ => unreachable!("the lanes hold only ready keys"),
        }
    }

    /// Returns whether a waiting worker has something new to look at.
    pub(super) fn release(&mut self, key: &K, now: Instant) -> bool {
        let Some((key, Slot::Taken { ticket, next })) = self.slots.remove_entry(key) else {
            unreachable!("only a guard releases a key, and only once");
        };
        self.taken.remove(&ticket);
        // A burst, such as the first list, must not leave its table behind.
        if self.slots.is_empty() && self.slots.capacity() > 4096 {
            (self.slots, self.high) = Default::default();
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
        self.timers.first_key_value().map(|(ticket, _)| ticket.0)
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
        self.taken.iter().map(|ticket| ticket.0)
    }

    pub(super) fn position(&self, key: &K) -> Position {
        match self.slots.get(key) {
            None => Position::Idle,
            Some(Slot::Delayed(ticket)) => Position::Delayed(ticket.0),
            Some(Slot::Ready(..)) => Position::Ready,
            Some(Slot::Taken { .. }) => Position::Taken,
        }
    }

    pub(super) fn tracked(&self) -> usize {
        self.slots.len()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Add(u8, bool),
        Delay(u8, u64),
        Take,
        Release(usize),
        Wait(u64),
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            (0..6u8, any::<bool>()).prop_map(|(key, high)| Step::Add(key, high)),
            (0..6u8, 0..50u64).prop_map(|(key, ms)| Step::Delay(key, ms)),
            Just(Step::Take),
            any::<usize>().prop_map(Step::Release),
            (0..30u64).prop_map(Step::Wait),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// The model is the earliest time at which each key is owed to a worker, and the keys that workers have.
        #[test]
        fn no_key_is_lost_early_or_with_two_workers(steps in prop::collection::vec(step(), 0..200)) {
            let (mut state, mut now) = (State::new(), Instant::now());
            let (mut owed, mut held) = (BTreeMap::<u8, Instant>::new(), Vec::new());
            let ending = vec![Step::Release(0); 6].into_iter().chain([Step::Wait(100)]).chain(vec![Step::Take; 6]);
            for step in steps.into_iter().chain(ending) {
                let mut owe = |key, at: Instant| {
                    owed.entry(key).and_modify(|due| *due = at.min(*due)).or_insert(at);
                };
                match step {
                    Step::Add(key, high) => {
                        state.add(key, if high { Priority::High } else { Priority::Low }, now);
                        owe(key, now);
                    }
                    Step::Delay(key, ms) => {
                        state.add_at(key, now + Duration::from_millis(ms));
                        owe(key, now + Duration::from_millis(ms));
                    }
                    Step::Take => match state.take(now) {
                        Some((key, _)) => {
                            prop_assert!(!held.contains(&key), "two workers have {key}");
                            prop_assert!(owed.remove(&key).is_some_and(|due| due <= now), "{key} was not due");
                            held.push(key);
                        }
                        None => prop_assert!(owed.iter().all(|(key, due)| *due > now || held.contains(key))),
                    },
                    Step::Release(which) if !held.is_empty() => {
                        state.release(&held.remove(which % held.len()), now);
                    }
                    Step::Release(_) => {}
                    Step::Wait(ms) => now += Duration::from_millis(ms),
                }
            }
            prop_assert!(owed.is_empty(), "lost {owed:?}");
            prop_assert_eq!(state.tracked(), held.len());
        }
    }

    #[test]
    fn a_key_delayed_a_million_times_has_one_timer_the_earliest() {
        let (mut state, now) = (State::new(), Instant::now());
        for round in 0..1_000_000u64 {
            state.add_at(
                "key",
                now + Duration::from_millis(1 + (round * 7919 + 5) % 100_000),
            );
        }
        assert_eq!(state.timers.len(), 1);
        assert_eq!(state.next_due(), Some(now + Duration::from_millis(1)));
    }

    #[test]
    fn changes_go_first_and_ten_thousand_initial_keys_still_get_a_share() {
        let (mut state, now) = (State::new(), Instant::now());
        for key in 0..10_000 {
            state.add(key, Priority::Low, now);
        }
        let mut taken = Vec::new();
        for change in 10_000..11_000 {
            state.add(change, Priority::High, now);
            taken.push(state.take(now).unwrap().0);
        }
        assert_eq!(taken[0], 10_000);
        assert_eq!(taken.iter().filter(|&&key| key < 10_000).count(), 100);
    }

    #[test]
    fn a_change_moves_a_waiting_key_ahead() {
        let (mut state, now) = (State::new(), Instant::now());
        state.add("a", Priority::Low, now);
        state.add("b", Priority::Low, now);
        state.add("b", Priority::High, now);
        assert_eq!(
            std::iter::from_fn(|| Some(state.take(now)?.0)).collect::<Vec<_>>(),
            ["b", "a"]
        );
    }
}
