//! A `kube` client that can be replaced.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    time::{Instant, timeout_at},
};

use super::redact;
use crate::{
    clock::{Clock, doubled},
    error::contain,
};

/// Long enough for an exec plugin, which `kube` runs three times for each client.
pub(super) const BUILD_TIME: Duration = Duration::from_secs(10);

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After so long without a build, the pauses start again from the first.
const CALM: Duration = Duration::from_secs(60);

/// Why a client is to be replaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reason {
    /// It is another pool's.
    Borrowed,
    CredentialsRefused,
    CertificateExpired,
    Unanswered,
    /// This one ends the pause, because the lease cannot wait. The election's timeout spaces them.
    ElectionUnanswered,
}

/// A set of connections with their credentials. `kube` can renew neither, so to renew one is to
/// build a new client. Requests that are under way, such as watches, keep the old one.
///
/// The first request after a client is retired starts the build, on a blocking thread, and all wait
/// for that one. The pause between builds doubles. The old client serves during a pause, and if a
/// build fails or is slow, since it may well work.
///
/// Invariant: at most one build runs. Nothing else is locked while its lock is.
pub(super) struct Pool {
    config: Config,
    /// How long after the start of a build requests stop waiting for it.
    patience: Duration,
    /// A client needs its runtime for life, and a caller's may end sooner.
    runtime: Handle,
    clock: Clock,
    state: Mutex<State>,
}

struct State {
    client: Arc<Client>,
    retired: Option<Reason>,
    build: Option<Build>,
    pause_ends: Instant,
    recent_builds: u32,
}

#[derive(Clone)]
struct Build {
    done: Shared<BoxFuture<'static, ()>>,
    wait_until: Instant,
}

impl Pool {
    pub(super) fn new(config: Config, client: Arc<Client>, patience: Duration) -> Arc<Self> {
        Arc::new(Self {
            config,
            patience,
            runtime: Handle::current(),
            clock: Clock::system(),
            state: Mutex::new(State {
                client,
                retired: None,
                build: None,
                pause_ends: Instant::now(),
                recent_builds: 0,
            }),
        })
    }

    /// The client to send the next request with.
    pub(super) async fn client(self: &Arc<Self>) -> Arc<Client> {
        if let Some(build) = self.build_if_due() {
            // A build that takes longer goes on, for later requests.
            let _ = timeout_at(build.wait_until, build.done).await;
        }
        self.state.lock().client.clone()
    }

    /// Has `client` replaced, unless that has happened already.
    pub(super) fn retire(&self, client: &Arc<Client>, reason: Reason) {
        let mut state = self.state.lock();
        if !Arc::ptr_eq(&state.client, client) {
            return;
        }
        state.retired = Some(reason);
        if reason == Reason::ElectionUnanswered {
            state.pause_ends = state.pause_ends.min(Instant::now());
        }
    }

    /// The build that is running, or that has to start now.
    fn build_if_due(self: &Arc<Self>) -> Option<Build> {
        let mut state = self.state.lock();
        let now = Instant::now();
        if state.build.is_some() || now < state.pause_ends {
            return state.build.clone();
        }
        let valid_until = *state.client.valid_until();
        let reason = if valid_until.is_some_and(|end| end <= self.clock.now()) {
            Reason::CertificateExpired
        } else {
            state.retired?
        };
        if now - state.pause_ends >= CALM {
            state.recent_builds = 0;
        }
        let patience = match reason {
            Reason::Borrowed => BUILD_TIME,
            _ => self.patience,
        };
        let pool = self.clone();
        let task = self.runtime.spawn_blocking(move || pool.build(reason));
        state.build = Some(Build {
            done: task.map(|_| ()).boxed().shared(),
            wait_until: now + patience,
        });
        state.build.clone()
    }

    /// Blocks, because it reads files and runs the exec plugin.
    fn build(&self, reason: Reason) {
        if reason != Reason::Borrowed {
            tracing::info!(?reason, "reconnecting to the API server");
        }
        let built = build_client(&self.config);
        if let Err(error) = &built {
            tracing::warn!(error, "cannot make a new client, so the old one stays");
        }
        let mut state = self.state.lock();
        if let Ok(client) = built {
            state.client = Arc::new(client);
            state.retired = None;
        }
        state.build = None;
        state.pause_ends =
            Instant::now() + doubled(FIRST_PAUSE, state.recent_builds, LONGEST_PAUSE);
        state.recent_builds = state.recent_builds.saturating_add(1);
    }
}

/// The error holds no credential.
pub(super) fn build_client(config: &Config) -> Result<Client, String> {
    // `kube` panics on a token that cannot be a header, such as one that ends in a line break.
    match contain(|| Client::try_from(config.clone())) {
        Some(Ok(client)) => Ok(client),
        // These two quote the proxy's URL, with its password.
        Some(Err(
            kube::Error::ProxyProtocolUnsupported { .. }
            | kube::Error::ProxyProtocolDisabled { .. },
        )) => Err("the proxy's URL must start with http://, https:// or socks5://".to_owned()),
        Some(Err(error)) => Err(redact::describe(&error)),
        None => Err("`kube` panicked; see its message".to_owned()),
    }
}
