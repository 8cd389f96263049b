//! Telling tasks to stop, and the signals that ask for it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use crate::{
    error::{Error, ErrorKind, Result},
    notifier::Notifier,
};

/// Tells a task that the manager is shutting down.
#[derive(Clone, Debug)]
pub struct Shutdown(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// It is never cleared.
    requested: AtomicBool,
    changed: Notifier,
}

impl Shutdown {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    pub(super) fn request(&self) {
        self.0.requested.store(true, SeqCst);
        self.0.changed.notify();
    }

    /// Waits until the task should finish. It is cancelled if it takes longer than the shutdown
    /// timeout.
    pub async fn requested(&self) {
        let is_requested = || self.0.requested.load(SeqCst);
        self.0.changed.wait_until(is_requested).await;
    }
}

/// One future for the first signal, and one for the second. The first is ready only while the
/// second is polled.
pub(super) fn signals() -> Result<(impl Future<Output = ()>, impl Future<Output = Error>)> {
    let mut signals = Signals::new()
        .map_err(|error| Error::config(format!("cannot listen for signals: {error}")))?;
    let shutdown = Shutdown::new();
    let first = {
        let shutdown = shutdown.clone();
        async move { shutdown.requested().await }
    };
    let second = async move {
        signals.next().await;
        shutdown.request();
        signals.next().await;
        Error::new(ErrorKind::Stopped, "a second signal cut the shutdown short")
    };
    Ok((first, second))
}

#[cfg(unix)]
struct Signals {
    terminate: tokio::signal::unix::Signal,
    interrupt: tokio::signal::unix::Signal,
}

#[cfg(unix)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            biased;
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
