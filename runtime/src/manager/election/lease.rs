//! The rules of a Lease, without I/O. They are client-go's, so the two can contend for one.
//!
//! Another replica's clock is never trusted: a lease has expired when its record has stayed the
//! same, by our own clock, for the duration that its holder wrote.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime};
use tokio::time::Instant;

/// The holder that keeps electing replicas out while there are sharded ones. Clusters store it.
pub(in crate::manager) const SHARDED: &str = "trimtab-sharding";

/// One replica's view of a Lease, from which it decides when it may write itself in.
///
/// Invariant: it claims nothing until `hold` has passed since the record last changed. It takes no
/// lock, and is given the time.
pub(in crate::manager) struct Contender {
    identity: String,
    /// The `leaseDurationSeconds` that this replica writes.
    seconds: i32,
    observed: Option<Observation>,
    /// How long after the observation another holder may still be at work.
    hold: Duration,
}

/// The latest record, and when it was first seen.
struct Observation {
    /// `None` if the Lease does not exist.
    record: Option<LeaseSpec>,
    since: Instant,
}

impl Contender {
    pub(in crate::manager) fn new(identity: String, duration: Duration) -> Self {
        let seconds = i32::try_from(duration.as_millis().div_ceil(1000)).unwrap_or(i32::MAX);
        Self {
            identity,
            seconds,
            observed: None,
            hold: Duration::ZERO,
        }
    }

    pub(in crate::manager) fn holds(&self, record: &LeaseSpec) -> bool {
        record.holder_identity.as_ref() == Some(&self.identity)
    }

    /// The record to write over `found`, or `None` while another replica may hold the lease.
    pub(in crate::manager) fn claim(
        &mut self,
        found: Option<&LeaseSpec>,
        now: Instant,
        time: Timestamp,
    ) -> Option<LeaseSpec> {
        let unchanged_since = self.observe(found, now);
        if now - unchanged_since < self.hold {
            return None;
        }
        let mut record = found.cloned().unwrap_or_default();
        if !self.holds(&record) {
            let transitions = match found {
                Some(old) => old.lease_transitions.unwrap_or(0).saturating_add(1),
                None => 0,
            };
            record.holder_identity = Some(self.identity.clone());
            record.acquire_time = Some(MicroTime(time));
            record.lease_transitions = Some(transitions);
        }
        record.renew_time = Some(MicroTime(time));
        record.lease_duration_seconds = Some(self.seconds);
        Some(record)
    }

    /// Notes what was found, and returns since when it has been the same.
    fn observe(&mut self, found: Option<&LeaseSpec>, now: Instant) -> Instant {
        if let Some(observed) = &self.observed
            && observed.record.as_ref() == found
        {
            return observed.since;
        }
        self.observed = Some(Observation {
            record: found.cloned(),
            since: now,
        });
        // Deleting the Lease does not stop its holder, so then the last duration stands.
        if let Some(record) = found {
            self.hold = self.hold_of(record);
        }
        now
    }

    /// How long `record` keeps this replica out.
    fn hold_of(&self, record: &LeaseSpec) -> Duration {
        let is_free = record.holder_identity.as_deref().is_none_or(str::is_empty);
        if is_free || self.holds(record) {
            return Duration::ZERO;
        }
        let seconds = record.lease_duration_seconds.unwrap_or(self.seconds);
        // A negative duration has expired.
        Duration::from_secs(seconds.try_into().unwrap_or(0))
    }
}

/// The record of a lease that anybody may take at once.
pub(in crate::manager) fn released(record: LeaseSpec, time: Timestamp) -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(String::new()),
        lease_duration_seconds: Some(1),
        renew_time: Some(MicroTime(time)),
        ..record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held_by_another(seconds: i32, renewed: Timestamp) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some("other".into()),
            lease_duration_seconds: Some(seconds),
            renew_time: Some(MicroTime(renewed)),
            ..Default::default()
        }
    }

    /// Looks once a second, and returns the second at which the lease is claimed.
    fn claimed_at(record: impl Fn(u64) -> Option<LeaseSpec>) -> Option<u64> {
        let mut us = Contender::new("us".into(), Duration::from_secs(15));
        let start = Instant::now();
        let time = Timestamp::from_second(1_900_000_000).unwrap();
        (0..200).find(|&second| {
            us.claim(
                record(second).as_ref(),
                start + Duration::from_secs(second),
                time,
            )
            .is_some()
        })
    }

    #[test]
    fn the_holders_duration_counts_and_its_clock_does_not() {
        assert_eq!(
            claimed_at(|_| Some(held_by_another(60, Timestamp::UNIX_EPOCH))),
            Some(60)
        );
        assert_eq!(
            claimed_at(|_| Some(held_by_another(5, Timestamp::MAX))),
            Some(5)
        );
    }

    #[test]
    fn a_lease_that_keeps_being_renewed_is_never_taken() {
        assert_eq!(
            claimed_at(|second| Some(held_by_another(
                15,
                Timestamp::from_second(second as i64 / 10).unwrap()
            ))),
            None
        );
    }

    #[test]
    fn a_missing_or_released_lease_is_taken_at_once_but_a_deleted_one_is_waited_out() {
        let held = held_by_another(15, Timestamp::UNIX_EPOCH);
        assert_eq!(claimed_at(|_| None), Some(0));
        assert_eq!(
            claimed_at(|_| Some(released(held.clone(), Timestamp::UNIX_EPOCH))),
            Some(0)
        );
        assert_eq!(
            claimed_at(|second| (second < 3).then(|| held.clone())),
            Some(18)
        );
    }
}
