//! Times a piece of work that a subject does over and over.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

const REPEAT_FOR: Duration = Duration::from_millis(250);

pub(crate) struct Passes {
    pub(crate) first: Duration,
    /// The mean of those after the warm-up.
    pub(crate) repeated: Duration,
}

impl Passes {
    /// Runs `pass` once, then `warm_up` times untimed, and then for a quarter of a second.
    pub(crate) fn time(warm_up: u32, pass: impl Fn() -> Result<()>) -> Result<Self> {
        let start = Instant::now();
        pass()?;
        let first = start.elapsed();

        for _ in 0..warm_up {
            pass()?;
        }

        let start = Instant::now();
        let mut passes = 0;
        while passes == 0 || start.elapsed() < REPEAT_FOR {
            pass()?;
            passes += 1;
        }
        let repeated = start.elapsed() / passes;
        Ok(Self { first, repeated })
    }
}
