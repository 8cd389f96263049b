//! The rules of a Lease, without I/O. They are client-go's, so the two can contend for one.
//!
//! Another replica's clock is never trusted: a lease has expired when its record has stayed the same, by our own
//! clock, for the duration that its holder wrote.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime};
use tokio::time::Instant;

pub(super) struct Contender {
    identity: String,
    seconds: i32,
    /// The latest record, and when it was first seen. `None` is a Lease that does not exist.
    observed: Option<(Option<LeaseSpec>, Instant)>,
    /// How long after that another holder may still be at work.
    hold: Duration,
}

impl Contender {
    pub(super) fn new(identity: String, duration: Duration) -> Self {
        let seconds = i32::try_from(duration.as_millis().div_ceil(1000)).unwrap_or(i32::MAX);
        Self {
            identity,
            seconds,
            observed: None,
            hold: Duration::ZERO,
        }
    }

    pub(super) fn holds(&self, record: &LeaseSpec) -> bool {
        record.holder_identity.as_ref() == Some(&self.identity)
    }

    /// The record to write over `found`, or `None` while another replica may hold the lease.
    pub(super) fn claim(
        &mut self,
        found: Option<&LeaseSpec>,
        now: Instant,
        time: Timestamp,
    ) -> Option<LeaseSpec> {
        if self
            .observed
            .as_ref()
            .is_none_or(|(known, _)| known.as_ref() != found)
        {
            self.observed = Some((found.cloned(), now));
            // Deleting the Lease does not stop its holder, so then the last duration stands.
            if let Some(record) = found {
                let taken = record
                    .holder_identity
                    .as_ref()
                    .is_some_and(|holder| !holder.is_empty() && !self.holds(record));
                let seconds = record
                    .lease_duration_seconds
                    .unwrap_or(self.seconds)
                    .try_into()
                    .unwrap_or(0);
                self.hold = if taken {
                    Duration::from_secs(seconds)
                } else {
                    Duration::ZERO
                };
            }
        }
        if self
            .observed
            .as_ref()
            .is_some_and(|(_, since)| now - *since < self.hold)
        {
            return None;
        }
        let mut record = found.cloned().unwrap_or_default();
        if !self.holds(&record) {
            record.holder_identity = Some(self.identity.clone());
            record.acquire_time = Some(MicroTime(time));
            record.lease_transitions = Some(found.map_or(0, |old| {
                old.lease_transitions.unwrap_or(0).saturating_add(1)
            }));
        }
        (record.renew_time, record.lease_duration_seconds) =
            (Some(MicroTime(time)), Some(self.seconds));
        Some(record)
    }
}

/// The record of a lease that anybody may take at once.
pub(super) fn released(record: LeaseSpec, time: Timestamp) -> LeaseSpec {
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
        let (holder_identity, lease_duration_seconds) = (Some("other".into()), Some(seconds));
        LeaseSpec {
            holder_identity,
            lease_duration_seconds,
            renew_time: Some(MicroTime(renewed)),
            ..Default::default()
        }
    }

    /// Looks once a second, and returns the second at which the lease is claimed.
    fn claimed_at(record: impl Fn(u64) -> Option<LeaseSpec>) -> Option<u64> {
        let (mut us, start) = (
            Contender::new("us".into(), Duration::from_secs(15)),
            Instant::now(),
        );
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
