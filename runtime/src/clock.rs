//! The wall clock and the jitter, which a simulation replaces. Timers always use `tokio::time`.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

/// Where a manager gets the time of day and its random numbers.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use std::time::Duration;
///
/// let clock = trimtab::Clock::simulated("2030-01-01T00:00:00Z".parse().unwrap(), 7);
/// tokio::time::sleep(Duration::from_secs(3600)).await;
/// assert_eq!(clock.now().to_string(), "2030-01-01T01:00:00Z");
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Clock {
    /// `None` for the system's clock.
    origin: Option<Origin>,
    random: Arc<Mutex<fastrand::Rng>>,
}

/// A simulated clock showed `time` at `instant`.
#[derive(Clone, Copy, Debug)]
struct Origin {
    time: Timestamp,
    instant: Instant,
}

impl Clock {
    /// The system's time, and jitter that differs between processes.
    pub fn system() -> Self {
        Self::with(None, RandomState::new().hash_one(0))
    }

    /// A clock that shows `now` and then follows tokio's, which a test can pause. Its jitter comes
    /// from `seed`.
    pub fn simulated(now: Timestamp, seed: u64) -> Self {
        let origin = Origin {
            time: now,
            instant: Instant::now(),
        };
        Self::with(Some(origin), seed)
    }

    fn with(origin: Option<Origin>, seed: u64) -> Self {
        Self {
            origin,
            random: Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))),
        }
    }

    /// The time of day.
    pub fn now(&self) -> Timestamp {
        match self.origin {
            Some(Origin { time, instant }) => time
                .checked_add(instant.elapsed())
                .unwrap_or(Timestamp::MAX),
            #[expect(
                clippy::disallowed_methods,
                reason = "the one place that reads the real time"
            )]
            None => Timestamp::now(),
        }
    }

    pub(crate) fn random(&self) -> u64 {
        self.random.lock().u64(..)
    }

    /// `delay` and up to a quarter more, so that processes that failed together do not return
    /// together.
    pub(crate) fn jitter(&self, delay: Duration) -> Duration {
        delay.saturating_add(delay.mul_f64(self.random.lock().f64() / 4.0))
    }
}

/// `delay` after `now`. Longer delays than any process lives are cut, because adding them would
/// overflow.
pub(crate) fn after(now: Instant, delay: Duration) -> Instant {
    now + delay.min(Duration::from_secs(30 * 365 * 86_400))
}

/// `base` doubled `times` times, up to `limit`.
pub(crate) fn doubled(base: Duration, times: u32, limit: Duration) -> Duration {
    base.saturating_mul(2u32.saturating_pow(times)).min(limit)
}
