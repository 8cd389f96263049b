//! How long a failed key waits: the longer of its own schedule and a bucket that all keys share.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    hash::Hash,
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use governor::{
    Quota, RateLimiter,
    clock::{Clock, FakeRelativeClock},
    middleware::NoOpMiddleware,
    nanos::Nanos,
    state::{InMemoryState, NotKeyed},
};
use tokio::time::Instant;

const BASE: Duration = Duration::from_millis(5);

type Delays = Box<dyn Iterator<Item = Duration> + Send>;

/// The retry policy of a queue or a controller.
///
/// By default a key waits 5 ms, doubling up to 1,000 s, and all keys together retry 10 times a
/// second with a burst of 100. A retry waits for the longer of the two. That shared bucket is for
/// keys that keep failing: a key's first retry passes it by, and each key that recovers lets two
/// more go, so a queue is quickly back after an outage.
///
/// ```
/// use std::time::Duration;
/// use trimtab::queue::Retry;
///
/// let patient = Retry::schedule([1, 10, 60].map(Duration::from_secs))
///     .rate_limit(Duration::from_secs(1), 5);
/// ```
#[derive(Clone)]
pub struct Retry {
    schedule: Arc<dyn Fn() -> Delays + Send + Sync>,
    quota: Option<Quota>,
    /// The user chose the quota, so no retry passes it by.
    is_strict: bool,
}

impl Retry {
    /// Each key waits `base`, and twice as long after each further failure, up to `limit`.
    pub fn exponential(base: Duration, limit: Duration) -> Self {
        let doubled = move |delay: &Duration| Some(delay.saturating_mul(2).min(limit));
        Self::schedule(std::iter::successors(Some(base.min(limit)), doubled))
    }

    /// Each key waits these delays in turn, and then repeats the last. An empty schedule waits 5
    /// ms.
    pub fn schedule(
        delays: impl IntoIterator<Item = Duration, IntoIter: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self::with(move || Box::new(delays.clone().into_iter()))
    }

    /// Each failing key gets its own policy from `make`. When the policy gives up, its last delay
    /// repeats.
    #[cfg(feature = "backoff")]
    pub fn backoff<B: backoff::backoff::Backoff + Send + 'static>(
        make: impl Fn() -> B + Send + Sync + 'static,
    ) -> Self {
        Self::with(move || {
            let mut policy = make();
            policy.reset();
            Box::new(std::iter::from_fn(move || policy.next_backoff()).fuse())
        })
    }

    fn with(schedule: impl Fn() -> Delays + Send + Sync + 'static) -> Self {
        let unlimited = Self {
            schedule: Arc::new(schedule),
            quota: None,
            is_strict: false,
        };
        Self {
            is_strict: false,
            ..unlimited.rate_limit(Duration::from_millis(100), 100)
        }
    }

    /// Replaces the shared bucket: after `burst` retries, one more every `period`, which is cut to
    /// a day. It holds for every retry, first ones too. A zero `period` removes the bucket.
    #[must_use]
    pub fn rate_limit(self, period: Duration, burst: u32) -> Self {
        // The bucket counts nanoseconds in 64 bits, so a full burst must stay far below 584 years.
        let period = period.min(Duration::from_secs(86_400));
        let largest_burst = u32::try_from((1 << 60) / period.as_nanos().max(1)).unwrap_or(u32::MAX);
        let burst = NonZeroU32::new(burst.min(largest_burst)).unwrap_or(NonZeroU32::MIN);
        Self {
            quota: Quota::with_period(period).map(|quota| quota.allow_burst(burst)),
            is_strict: true,
            ..self
        }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self::exponential(BASE, Duration::from_secs(1000))
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").finish_non_exhaustive()
    }
}

/// Where one key is in its schedule.
pub(super) struct Failing {
    delays: Delays,
    /// It repeats once `delays` has run out.
    last: Duration,
    count: u32,
    /// Its place among those that wait for the bucket, if it does.
    place: Option<u64>,
}

impl Failing {
    /// Takes the next step of the schedule. That is a user's code, so call this under no lock.
    pub(super) fn again(before: Option<Self>, retry: &Retry) -> Self {
        let mut failing = before.unwrap_or_else(|| Self {
            delays: (retry.schedule)(),
            last: BASE,
            count: 0,
            place: None,
        });
        failing.last = failing.delays.next().unwrap_or(failing.last);
        failing.count = failing.count.saturating_add(1);
        failing
    }
}

/// A key that only the bucket keeps waiting after `own_due`.
pub(super) struct Waiting<K> {
    pub(super) key: K,
    pub(super) own_due: Instant,
}

/// A [`Retry`] at work: it says how long each failed key waits.
///
/// Invariant: a key is in `failing` from its first failure until it is forgotten, so keys that
/// succeed cost no memory, and `waiting` holds only such keys. It takes no lock, and lives under the
/// queue's.
pub(super) struct Limiter<K> {
    failing: HashMap<K, Failing>,
    bucket: Option<Bucket>,
    is_strict: bool,
    /// In the order of their turns.
    waiting: BTreeMap<u64, Waiting<K>>,
    last_place: u64,
}

impl<K: Clone + Eq + Hash> Limiter<K> {
    pub(super) fn new(retry: &Retry, now: Instant) -> Self {
        let bucket = retry.quota.map(|quota| Bucket {
            limiter: RateLimiter::direct_with_clock(quota, FakeRelativeClock::default()),
            period: quota.replenish_interval(),
            origin: now,
        });
        Self {
            failing: HashMap::new(),
            bucket,
            is_strict: retry.is_strict,
            waiting: BTreeMap::new(),
            last_place: 0,
        }
    }

    /// Stores a failure of `key`, and returns how long it must wait.
    pub(super) fn next_delay(
        &mut self,
        key: &K,
        mut failing: Failing,
        at_least: Duration,
        now: Instant,
    ) -> Duration {
        let own = failing.last.max(at_least);
        let shared = match &self.bucket {
            Some(bucket) if self.is_strict || failing.count > 1 => {
                bucket.reserve(now, self.failing.len() + 1)
            }
            _ => Duration::ZERO,
        };
        if shared > own && !self.is_strict {
            self.last_place += 1;
            failing.place = Some(self.last_place);
            let waiting = Waiting {
                key: key.clone(),
                own_due: now + own,
            };
            self.waiting.insert(self.last_place, waiting);
        }
        self.failing.insert(key.clone(), failing);
        own.max(shared)
    }

    /// Returns where the key was in its schedule, if it was failing.
    pub(super) fn forget(&mut self, key: &K) -> Option<Failing> {
        // Every success comes here, and usually there is no need to hash its key.
        if self.failing.is_empty() {
            return None;
        }
        let mut failing = self.failing.remove(key)?;
        if let Some(place) = failing.place.take() {
            self.waiting.remove(&place);
        }
        Some(failing)
    }

    /// The key whose turn in the bucket is next.
    pub(super) fn next_waiting(&mut self) -> Option<Waiting<K>> {
        self.waiting.pop_first().map(|(_, waiting)| waiting)
    }

    pub(super) fn failures(&self, key: &K) -> u32 {
        self.failing.get(key).map_or(0, |failing| failing.count)
    }

    pub(super) fn tracked(&self) -> usize {
        self.failing.len()
    }
}

/// `governor` only says yes or no, and a retry needs a reservation. So its clock is ours: it stands
/// at tokio's time, or at the latest reservation if that is later.
struct Bucket {
    limiter: RateLimiter<NotKeyed, InMemoryState, FakeRelativeClock, NoOpMiddleware<Nanos>>,
    period: Duration,
    origin: Instant,
}

impl Bucket {
    /// Takes the next turn, and returns how long it is until then.
    ///
    /// A change makes a key run before its turn, which then goes unused. Those turns must not pile
    /// up, and one for each of the `failing` keys is enough to keep the rate.
    fn reserve(&self, now: Instant, failing: usize) -> Duration {
        let clock = self.limiter.clock();
        let elapsed = now - self.origin;
        clock.advance(elapsed.saturating_sub(clock.now().into()));
        let reserved_ahead = || Duration::from(clock.now()).saturating_sub(elapsed);

        let failing = u32::try_from(failing).unwrap_or(u32::MAX);
        let longest = self.period.saturating_mul(failing);
        if reserved_ahead() >= longest {
            return longest;
        }
        while let Err(refusal) = self.limiter.check() {
            clock.advance(refusal.wait_time_from(clock.now()));
        }
        reserved_ahead()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail<K: Clone + Eq + Hash>(
        limiter: &mut Limiter<K>,
        retry: &Retry,
        key: K,
        now: Instant,
    ) -> Duration {
        let failing = Failing::again(limiter.forget(&key), retry);
        limiter.next_delay(&key, failing, Duration::ZERO, now)
    }

    fn strict() -> Retry {
        Retry::default().rate_limit(Duration::from_millis(100), 100)
    }

    #[test]
    fn by_default_only_a_key_that_fails_again_waits_for_the_bucket() {
        let now = Instant::now();
        let retry = Retry::default();
        let mut limiter = Limiter::new(&retry, now);
        let mut round = || -> Vec<_> {
            let delay = |key| fail(&mut limiter, &retry, key, now).as_millis();
            (0..103).map(delay).collect()
        };
        assert_eq!(round(), [5; 103]);
        assert_eq!(round()[99..], [10, 100, 200, 300]);
    }

    fn delays(retry: Retry, count: usize) -> Vec<u128> {
        let now = Instant::now();
        let mut limiter = Limiter::new(&retry, now);
        (0..count)
            .map(|_| fail(&mut limiter, &retry, "key", now).as_millis())
            .collect()
    }

    #[test]
    fn the_default_doubles_from_five_milliseconds_to_a_thousand_seconds() {
        let delays = delays(Retry::default(), 90);
        assert_eq!(delays[..4], [5, 10, 20, 40]);
        assert_eq!(delays[89], 1_000_000);
    }

    #[test]
    fn a_schedule_that_runs_out_repeats_its_last_delay() {
        assert_eq!(
            delays(Retry::schedule([7, 30].map(Duration::from_millis)), 4),
            [7, 30, 30, 30]
        );
        assert_eq!(delays(Retry::schedule([]), 2), [5, 5]);
    }

    #[test]
    fn the_bucket_spreads_retries_after_its_burst_and_fills_again() {
        let now = Instant::now();
        let retry = strict();
        let mut limiter = Limiter::new(&retry, now);
        let delays: Vec<_> = (0..103)
            .map(|key| fail(&mut limiter, &retry, key, now).as_millis())
            .collect();
        assert_eq!(delays[99..], [5, 100, 200, 300]);
        assert_eq!(
            fail(&mut limiter, &retry, 999, now + Duration::from_secs(60)),
            BASE
        );
    }

    #[test]
    fn retries_that_never_waited_for_their_turn_leave_no_debt() {
        let now = Instant::now();
        let retry = strict();
        let mut limiter = Limiter::new(&retry, now);
        for _ in 0..30_000 {
            fail(&mut limiter, &retry, "busy", now);
            limiter.forget(&"busy");
        }
        assert_eq!(
            fail(&mut limiter, &retry, "other", now),
            Duration::from_millis(100)
        );
    }

    #[test]
    fn extreme_rate_limits_do_not_overflow() {
        assert_eq!(
            delays(Retry::default().rate_limit(Duration::MAX, u32::MAX), 2),
            [5, 10]
        );
        assert_eq!(
            delays(Retry::default().rate_limit(Duration::ZERO, 0), 2),
            [5, 10]
        );
        assert_eq!(
            delays(Retry::default().rate_limit(Duration::from_secs(1), 0), 2),
            [5, 1000]
        );
    }

    #[cfg(feature = "backoff")]
    #[test]
    fn a_policy_of_the_backoff_crate_is_a_schedule() {
        let retry = Retry::backoff(|| {
            backoff::ExponentialBackoffBuilder::new()
                .with_randomization_factor(0.0)
                .with_multiplier(3.0)
                .build()
        });
        assert_eq!(delays(retry, 3), [500, 1500, 4500]);
        assert_eq!(
            delays(Retry::backoff(|| backoff::backoff::Stop {}), 2),
            [5, 5]
        );
    }
}
