//! Keeps out replicas that elect a leader, as those of an earlier deployment do.
//!
//! The sharded replicas hold the election's Lease together, for longer than anybody waits. The first
//! takes it by the election's rules, and the last one to shut down releases it.
//!
//! A replica writes it after creating its own Lease, and one that leaves reads it before it lists
//! those. So a release either sees the newcomer, or has a stale `resourceVersion`.
//!
//! Somebody may delete or clear it, so each replica keeps checking it. It takes it again if it can,
//! and stops if an elected leader was quicker.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;

use crate::{
    clock::{Clock, after},
    cluster::{Key, code},
    error::{Error, ErrorKind, Result},
    manager::election::{Contender, Leases, SHARDED, released, within},
};

const FOR_EVER: Duration = Duration::from_secs(i32::MAX as u64);

pub(super) struct Guard {
    key: Key,
    contender: Contender,
    pause: Duration,
    check_period: Duration,
    next_try: Instant,
    /// Whether the last try that got an answer took it.
    outcome: Option<bool>,
}

impl Guard {
    /// `pause` is the time between two tries to take it.
    pub(super) fn new(key: Key, pause: Duration, check_period: Duration) -> Self {
        Self {
            key,
            contender: contender(),
            pause,
            check_period,
            next_try: Instant::now(),
            outcome: None,
        }
    }

    pub(super) fn is_taken(&self) -> bool {
        self.outcome == Some(true)
    }

    /// Whether an elected leader may be at work.
    pub(super) fn is_refused(&self) -> bool {
        self.outcome == Some(false)
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        now >= self.next_try
    }

    /// Fails with `LeaseLost` if it was taken, and an elected leader has it now.
    pub(super) async fn try_to_take(
        &mut self,
        leases: &Leases,
        clock: &Clock,
        patience: Duration,
    ) -> Result<()> {
        let key = self.key.clone();
        let result = within(patience, &key, self.take(leases, clock)).await;
        if self.is_taken() && matches!(result, Ok(false)) {
            let cause =
                format!("the lease {key} was deleted or cleared, and an elected leader has it");
            return Err(Error::new(ErrorKind::LeaseLost, cause));
        }
        if let Ok(is_taken) = result {
            self.outcome = Some(is_taken);
        }
        let mut pause = self.pause;
        if self.is_taken() {
            pause = self.check_period;
            // The holder that it has waited for is gone.
            self.contender = contender();
        }
        self.next_try = after(Instant::now(), pause);
        result.map(drop)
    }

    async fn take(&mut self, leases: &Leases, clock: &Clock) -> Result<bool> {
        let found = leases.get(&self.key).await?;
        if self.is_taken() && found.as_ref().is_some_and(is_held) {
            return Ok(true);
        }
        let record = found
            .as_ref()
            .map(|lease| lease.spec.clone().unwrap_or_default());
        let Some(claim) = self
            .contender
            .claim(record.as_ref(), Instant::now(), clock.now())
        else {
            return Ok(false);
        };
        let mut lease = found.unwrap_or_default();
        lease.spec = Some(claim);
        match leases.write(&self.key, lease).await {
            Ok(_) => Ok(true),
            // Another newcomer's write does as well.
            Err(error) if code(&error) == Some(409) => Ok(leases
                .get(&self.key)
                .await?
                .is_some_and(|lease| is_held(&lease))),
            Err(error) => Err(error),
        }
    }
}

/// Releases the guard at `key`, if `was_last` then says that no sharded replica is left.
pub(super) async fn release(
    key: &Key,
    leases: &Leases,
    clock: &Clock,
    was_last: impl Future<Output = Result<bool>>,
) -> Result<()> {
    let Some(mut lease) = leases.get(key).await?.filter(is_held) else {
        return Ok(());
    };
    if !was_last.await? {
        return Ok(());
    }
    lease.spec = lease.spec.map(|record| released(record, clock.now()));
    match leases.write(key, lease).await {
        Err(error) if code(&error) != Some(409) => Err(error),
        _ => Ok(()),
    }
}

fn contender() -> Contender {
    Contender::new(SHARDED.to_owned(), FOR_EVER)
}

fn is_held(lease: &Lease) -> bool {
    let holder = lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref());
    holder == Some(SHARDED)
}
