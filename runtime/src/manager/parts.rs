//! The manager's tasks. Dropping the set cancels them all.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::task::JoinSet;

use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AtShutdown {
    Await,
    Cancel,
}

#[derive(Default)]
pub(super) struct Parts {
    tasks: JoinSet<Result<AtShutdown>>,
    awaited: usize,
}

impl Parts {
    pub(super) fn spawn(
        &mut self,
        name: &str,
        at_shutdown: AtShutdown,
        part: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        let panicked = Error::new(ErrorKind::Stopped, format!("{name} panicked"));
        self.awaited += usize::from(at_shutdown == AtShutdown::Await);
        let ended = AssertUnwindSafe(part).catch_unwind();
        self.tasks
            .spawn(ended.map(move |ended| ended.unwrap_or(Err(panicked)).map(|()| at_shutdown)));
    }

    /// Waits for a part to end, which may be never.
    async fn next(&mut self) -> Result<()> {
        let Some(ended) = self.tasks.join_next().await else {
            return std::future::pending().await;
        };
        let cancelled = |_| Error::new(ErrorKind::Stopped, "the async runtime is shutting down");
        self.awaited -= usize::from(ended.map_err(cancelled)?? == AtShutdown::Await);
        Ok(())
    }

    pub(super) async fn failure(&mut self) -> Error {
        loop {
            if let Err(error) = self.next().await {
                return error;
            }
        }
    }

    /// Waits for the parts that end by themselves at a shutdown, while the others keep running.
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
