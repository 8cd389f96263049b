//! How long a failed key waits: the longer of its own schedule and a bucket that all keys share.

use std::{collections::HashMap, fmt, hash::Hash, num::NonZeroU32, sync::Arc, time::Duration};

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
/// second with a burst of 100. A retry waits for the longer of the two.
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
        };
        unlimited.rate_limit(Duration::from_millis(100), 100)
    }

    /// Replaces the shared bucket: after `burst` retries, one more every `period`, which is cut to
    /// a day. A zero `period` removes the bucket.
    #[must_use]
    pub fn rate_limit(self, period: Duration, burst: u32) -> Self {
        // The bucket counts nanoseconds in 64 bits, so a full burst must stay far below 584 years.
        let period = period.min(Duration::from_secs(86_400));
        let largest_burst = u32::try_from((1 << 60) / period.as_nanos().max(1)).unwrap_or(u32::MAX);
        let burst = NonZeroU32::new(burst.min(largest_burst)).unwrap_or(NonZeroU32::MIN);
        Self {
            quota: Quota::with_period(period).map(|quota| quota.allow_burst(burst)),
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
struct Failing {
    delays: Delays,
    /// It repeats once `delays` has run out.
    last: Duration,
    count: u32,
}

/// A [`Retry`] at work: it says how long each failed key waits.
///
/// Invariant: a key is in `failing` from its first failure until it is forgotten, so keys that
/// succeed cost no memory. It takes no lock, and lives under the queue's.
pub(super) struct Limiter<K> {
    retry: Retry,
    failing: HashMap<K, Failing>,
    bucket: Option<Bucket>,
}

impl<K: Clone + Eq + Hash> Limiter<K> {
    pub(super) fn new(retry: Retry, now: Instant) -> Self {
        let bucket = retry.quota.map(|quota| Bucket {
            limiter: RateLimiter::direct_with_clock(quota, FakeRelativeClock::default()),
            period: quota.replenish_interval(),
            origin: now,
        });
        Self {
            retry,
            failing: HashMap::new(),
            bucket,
        }
    }

    /// Counts a failure of `key`, and returns how long it must wait.
    pub(super) fn next_delay(&mut self, key: &K, now: Instant) -> Duration {
        let start = || Failing {
            delays: (self.retry.schedule)(),
            last: BASE,
            count: 0,
        };
        let failing = self.failing.entry(key.clone()).or_insert_with(start);
        failing.last = failing.delays.next().unwrap_or(failing.last);
        failing.count = failing.count.saturating_add(1);
        let own = failing.last;
        match &self.bucket {
            Some(bucket) => own.max(bucket.reserve(now, self.failing.len())),
            None => own,
        }
    }

    pub(super) fn forget(&mut self, key: &K) {
        // Every success comes here, and usually there is no need to hash its key.
        if !self.failing.is_empty() {
            self.failing.remove(key);
        }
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

    fn delays(retry: Retry, count: usize) -> Vec<u128> {
        let now = Instant::now();
        let mut limiter = Limiter::new(retry, now);
        (0..count)
            .map(|_| limiter.next_delay(&"key", now).as_millis())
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
        let mut limiter = Limiter::new(Retry::default(), now);
        let delays: Vec<_> = (0..103)
            .map(|key| limiter.next_delay(&key, now).as_millis())
            .collect();
        assert_eq!(delays[99..], [5, 100, 200, 300]);
        assert_eq!(
            limiter.next_delay(&999, now + Duration::from_secs(60)),
            BASE
        );
    }

    #[test]
    fn retries_that_never_waited_for_their_turn_leave_no_debt() {
        let now = Instant::now();
        let mut limiter = Limiter::new(Retry::default(), now);
        for _ in 0..30_000 {
            limiter.next_delay(&"busy", now);
            limiter.forget(&"busy");
        }
        assert_eq!(
            limiter.next_delay(&"other", now),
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
