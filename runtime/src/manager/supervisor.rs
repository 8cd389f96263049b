//! The manager's tasks.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::task::JoinSet;

use crate::error::{Error, ErrorKind, Result};

/// What a graceful shutdown does with a task.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AtShutdown {
    /// It ends by itself, and is waited for.
    Await,
    Cancel,
}

/// Runs tasks, and reports the first that fails or panics. Dropping it cancels them all.
#[derive(Default)]
pub(super) struct Supervisor {
    tasks: JoinSet<Result<AtShutdown>>,
    /// How many tasks of [`AtShutdown::Await`] have not ended well yet.
    awaited: usize,
}

impl Supervisor {
    pub(super) fn spawn(
        &mut self,
        name: &str,
        at_shutdown: AtShutdown,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        if at_shutdown == AtShutdown::Await {
            self.awaited += 1;
        }
        let panicked = Error::new(ErrorKind::Stopped, format!("{name} panicked"));
        self.tasks.spawn(async move {
            match AssertUnwindSafe(task).catch_unwind().await {
                Ok(result) => result.map(|()| at_shutdown),
                Err(_) => Err(panicked),
            }
        });
    }

    /// Waits for a task to end, which may be never.
    async fn next(&mut self) -> Result<()> {
        let Some(joined) = self.tasks.join_next().await else {
            return std::future::pending().await;
        };
        let Ok(ended) = joined else {
            return Err(Error::new(
                ErrorKind::Stopped,
                "the async runtime is shutting down",
            ));
        };
        if ended? == AtShutdown::Await {
            self.awaited -= 1;
        }
        Ok(())
    }

    pub(super) async fn failure(&mut self) -> Error {
        loop {
            if let Err(error) = self.next().await {
                return error;
            }
        }
    }

    /// Waits for the tasks that end by themselves at a shutdown, while the others keep running.
    pub(super) async fn drain(&mut self) -> Result<()> {
        while self.awaited > 0 {
            self.next().await?;
        }
        Ok(())
    }

    pub(super) async fn cancel(&mut self) {
        self.tasks.shutdown().await;
    }
}
