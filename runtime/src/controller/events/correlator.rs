//! Decides which Events about one object are written at once, and merges the others.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use super::event::{Identity, Occurrence};
use crate::object::digest;

/// These two are client-go's.
const BURST: u32 = 25;
const REFILL_PERIOD: Duration = Duration::from_secs(300);

const MERGE_PERIOD: Duration = Duration::from_secs(10);
/// Beyond this many different Events in one period, further ones are dropped.
const MOST_MERGED: usize = 32;
const MOST_KNOWN: usize = 64;

/// The Events about one object. Every list in it is bounded. It lives under the recorder's lock.
pub(super) struct Correlator {
    tokens: u32,
    refilled: Instant,
    /// To be written now, in this order.
    ready: VecDeque<Occurrence>,
    /// What came without a token. No two have the same identity.
    merged: Vec<Occurrence>,
    merged_due: Instant,
    /// The Events that have been or will be written, oldest first.
    known: VecDeque<Known>,
}

struct Known {
    /// A digest, because a message can be long.
    identity: u64,
    /// The count that the server has, which saves a repeat two requests.
    stored_count: Option<i64>,
}

/// An occurrence to be written.
pub(super) struct Due {
    pub(super) occurrence: Occurrence,
    pub(super) stored_count: Option<i64>,
}

impl Correlator {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            tokens: BURST,
            refilled: now,
            ready: VecDeque::new(),
            merged: Vec::new(),
            merged_due: now,
            known: VecDeque::new(),
        }
    }

    pub(super) fn add(&mut self, mut occurrence: Occurrence, now: Instant) {
        self.refill(now);
        if self.tokens > 0 {
            self.tokens -= 1;
            self.remember(&occurrence.identity);
            self.ready.push_back(occurrence);
            return;
        }
        if self.find_known(&occurrence.identity).is_none() {
            occurrence.combine();
        }
        let mut merged = self.merged.iter_mut();
        if let Some(earlier) = merged.find(|earlier| earlier.identity == occurrence.identity) {
            earlier.add(occurrence);
        } else if self.merged.len() < MOST_MERGED {
            self.remember(&occurrence.identity);
            self.merged.push(occurrence);
        }
    }

    fn refill(&mut self, now: Instant) {
        while self.tokens < BURST && now - self.refilled >= REFILL_PERIOD {
            self.tokens += 1;
            self.refilled += REFILL_PERIOD;
        }
        if self.tokens == BURST {
            self.refilled = now;
        }
    }

    fn remember(&mut self, identity: &Identity) {
        if self.find_known(identity).is_some() {
            return;
        }
        if self.known.len() == MOST_KNOWN {
            self.known.pop_front();
        }
        self.known.push_back(Known {
            identity: digest(identity),
            stored_count: None,
        });
    }

    fn find_known(&mut self, identity: &Identity) -> Option<&mut Known> {
        let identity = digest(identity);
        self.known
            .iter_mut()
            .find(|known| known.identity == identity)
    }

    /// How many occurrences wait to be written.
    pub(super) fn waiting(&self) -> usize {
        self.ready.len() + self.merged.len()
    }

    /// How long until there is something to take. `None` if nothing waits.
    pub(super) fn next_due(&self, now: Instant) -> Option<Duration> {
        if !self.ready.is_empty() {
            Some(Duration::ZERO)
        } else if !self.merged.is_empty() {
            Some(self.merged_due.saturating_duration_since(now))
        } else {
            None
        }
    }

    /// Makes all that has been merged ready, without waiting for its period to end.
    pub(super) fn release_merged(&mut self, now: Instant) {
        self.ready.extend(self.merged.drain(..));
        self.merged_due = now + MERGE_PERIOD;
    }

    pub(super) fn take(&mut self, now: Instant) -> Option<Due> {
        if self.ready.is_empty() && self.next_due(now) == Some(Duration::ZERO) {
            self.release_merged(now);
        }
        let occurrence = self.ready.pop_front()?;
        // Taken out, so that after any failure the next repeat asks the server.
        let known = self.find_known(&occurrence.identity);
        Some(Due {
            stored_count: known.and_then(|known| known.stored_count.take()),
            occurrence,
        })
    }

    pub(super) fn stored(&mut self, identity: &Identity, count: i64) {
        if let Some(known) = self.find_known(identity) {
            known.stored_count = Some(count);
        }
    }
}
