//! Holds the whole client back after a 429.

use std::time::Duration;

use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter, IntGauge};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{metrics::Group, notifier::Notifier};

/// A server may ask for a longer wait, but not for so long that the controller looks dead.
const LONGEST_HOLD: Duration = Duration::from_secs(600);
/// The limit doubles this often, and is lifted after so many doublings.
const GROWTH_STEP: Duration = Duration::from_secs(1);
const GROWTH_STEPS: u32 = 8;
const SHORTEST_CALM: Duration = Duration::from_secs(1);
const LONGEST_CALM: Duration = Duration::from_secs(30);
/// Longer than the usual time between two renewals, so that the next one meets no other request.
const ELECTION_HOLD: Duration = Duration::from_secs(3);
const ELECTION_CALM: Duration = Duration::from_secs(10);

/// Decides when a request may be sent. Until the server throttles, that is at once.
///
/// After a 429 nothing is sent until its `Retry-After` is over. Releasing all that waited would only
/// be refused again, so then as many go at a time as the server last accepted. That limit stays for
/// a calm period, and then doubles each second until it is lifted. If growing is refused, the next
/// calm is twice as long.
///
/// Requests are admitted in the order in which they came. Nothing else is locked while `state` is.
pub(super) struct Throttle {
    state: Mutex<State>,
    /// Held by the first of those who wait.
    turn: tokio::sync::Mutex<()>,
    on_release: Notifier,
    refusals: IntCounter,
    waiting: IntGauge,
    waited: Histogram,
}

#[derive(Default)]
struct State {
    in_flight: usize,
    backoff: Option<Backoff>,
}

#[derive(Clone, Copy)]
struct Backoff {
    held_until: Instant,
    /// How many requests the server accepted at a time.
    accepted: usize,
    calm: Duration,
}

impl Backoff {
    fn grows_at(&self) -> Instant {
        self.held_until + self.calm
    }

    fn ends_at(&self) -> Instant {
        self.grows_at() + GROWTH_STEP * GROWTH_STEPS
    }

    /// How many requests may be in flight, and until when. `None` once there is no limit.
    fn limit(&self, now: Instant) -> Option<(usize, Instant)> {
        if now < self.held_until {
            return Some((0, self.held_until));
        }
        (0..=GROWTH_STEPS)
            .map(|step| (self.accepted << step, self.grows_at() + GROWTH_STEP * step))
            .find(|(_, until)| now < *until)
    }
}

impl State {
    /// Counts one more request in flight, or says when to ask again at the latest.
    fn admit(&mut self, now: Instant) -> Result<(), Instant> {
        match self.backoff.and_then(|backoff| backoff.limit(now)) {
            Some((most, until)) if self.in_flight >= most => return Err(until),
            Some(_) => {}
            None => self.backoff = None,
        }
        self.in_flight += 1;
        Ok(())
    }

    /// The refused request still counts as in flight, unless it is the election's. Then the limit
    /// leaves it a seat.
    fn refuse(&mut self, now: Instant, wait: Duration, least_calm: Duration) {
        let mut next = Backoff {
            held_until: now + wait.min(LONGEST_HOLD),
            accepted: self.in_flight,
            calm: least_calm,
        };
        if let Some(last) = self.backoff.filter(|last| now < last.ends_at()) {
            if now < last.held_until {
                // It was sent together with the one that began the hold.
                next.held_until = next.held_until.max(last.held_until);
                next.accepted = last.accepted;
            }
            let factor = if now < last.grows_at() { 1 } else { 2 };
            next.calm = (last.calm * factor).clamp(least_calm, LONGEST_CALM);
        }
        next.accepted = next.accepted.saturating_sub(1).max(1);
        self.backoff = Some(next);
    }
}

/// A request counts as in flight while this lives.
pub(super) struct Admission<'a>(&'a Throttle);

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        self.0.state.lock().in_flight -= 1;
        self.0.on_release.notify();
    }
}

/// Accounts for one wait, also if that is cancelled.
struct Waiter<'a> {
    throttle: &'a Throttle,
    since: Instant,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.throttle.waiting.dec();
        let waited = self.since.elapsed();
        self.throttle.waited.observe(waited.as_secs_f64());
    }
}

impl Throttle {
    pub(super) fn new(group: &mut Group) -> Self {
        Self {
            state: Mutex::default(),
            turn: tokio::sync::Mutex::new(()),
            on_release: Notifier::default(),
            refusals: group.counter(
                "trimtab_client_throttled_total",
                "Replies of 429 that made the client hold back.",
            ),
            waiting: group.gauge(
                "trimtab_client_waiting_requests",
                "Requests that the client is holding back.",
            ),
            waited: group.histogram(
                "trimtab_client_wait_seconds",
                "How long the client held a request back.",
                &[0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0],
            ),
        }
    }

    pub(super) async fn admit(&self) -> Admission<'_> {
        let has_queue = self.waiting.get() > 0;
        if !has_queue && self.state.lock().admit(Instant::now()).is_ok() {
            return Admission(self);
        }
        self.waiting.inc();
        let _waiter = Waiter {
            throttle: self,
            since: Instant::now(),
        };
        let _turn = self.turn.lock().await;
        loop {
            let released = self.on_release.next();
            let admitted = self.state.lock().admit(Instant::now());
            let Err(until) = admitted else {
                return Admission(self);
            };
            // Whichever comes first, the next step is to ask again.
            let _ = timeout_at(until, released).await;
        }
    }

    pub(super) fn refused(&self, wait: Duration) {
        self.hold(wait, SHORTEST_CALM);
    }

    /// The other requests may have taken the seat that the election needs.
    pub(super) fn election_refused(&self, wait: Duration) {
        self.hold(wait.max(ELECTION_HOLD), ELECTION_CALM);
    }

    fn hold(&self, wait: Duration, least_calm: Duration) {
        self.refusals.inc();
        let mut state = self.state.lock();
        let is_first = state.backoff.is_none();
        state.refuse(Instant::now(), wait, least_calm);
        drop(state);
        if is_first {
            tracing::warn!(
                retry_after = ?wait,
                "the API server is throttling this client, which holds its requests back"
            );
        }
    }

    /// Whether requests are held back or limited.
    pub(super) fn is_active(&self) -> bool {
        let backoff = self.state.lock().backoff;
        backoff.is_some_and(|backoff| Instant::now() < backoff.ends_at())
    }

    /// Waits until the current `Retry-After` is over.
    pub(super) async fn hold_over(&self) {
        let backoff = self.state.lock().backoff;
        if let Some(backoff) = backoff.filter(|backoff| backoff.held_until > Instant::now()) {
            sleep_until(backoff.held_until).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Offers 1,000 requests at once to a server with so many seats, and returns how many were sent.
    fn burst(state: &mut State, now: Instant, seats: usize) -> usize {
        let sent = (0..1000).take_while(|_| state.admit(now).is_ok()).count();
        for _ in seats..sent {
            state.refuse(now, SECOND, SHORTEST_CALM);
            state.in_flight -= 1;
        }
        state.in_flight = 0;
        sent
    }

    #[test]
    fn the_limit_is_what_was_accepted_and_is_probed_less_and_less_often() {
        let mut state = State::default();
        let start = Instant::now();
        let sent: Vec<_> = (0..12)
            .map(|second| burst(&mut state, start + SECOND * second, 3))
            .collect();
        assert_eq!(sent, [1000, 3, 6, 3, 3, 6, 3, 3, 3, 3, 6, 3]);
    }

    #[test]
    fn the_limit_is_lifted_soon_after_an_outage_however_long() {
        let mut state = State::default();
        let start = Instant::now();
        for second in 0..100 {
            burst(&mut state, start + SECOND * second, 0);
        }
        let sent: Vec<_> = (100..110)
            .map(|second| burst(&mut state, start + SECOND * second, 1000))
            .collect();
        assert_eq!(sent, [1, 2, 4, 8, 16, 32, 64, 128, 256, 1000]);
    }
}
