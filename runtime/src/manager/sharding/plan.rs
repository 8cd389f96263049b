//! Who should hold which bucket.
//!
//! Every replica works this out from the same Leases. Each keeps what it has up to its quota, and
//! the rest is dealt in order to those below theirs. So a change moves no more than evenness needs,
//! and carrying out a part of a plan does not change it.

use std::collections::BTreeMap;

use super::record::{LEADERSHIP, Record};
use crate::controller::{BUCKETS, Bucket};

/// For each bucket, an index into `members`. Those are the available replicas, in the order of their
/// Leases' names.
pub(super) fn plan(members: &[&Record]) -> BTreeMap<Bucket, usize> {
    let mut holders = BTreeMap::new();
    if members.is_empty() {
        return holders;
    }
    let mut room = quotas(members.len());
    for (index, member) in members.iter().enumerate() {
        for &bucket in member.claims.range(..BUCKETS) {
            if room[index] > 0 && !holders.contains_key(&bucket) {
                holders.insert(bucket, index);
                room[index] -= 1;
            }
        }
    }
    let mut next = 0;
    for bucket in 0..BUCKETS {
        holders.entry(bucket).or_insert_with(|| {
            // The quotas add up to the buckets, so somebody has room.
            while room[next] == 0 {
                next += 1;
            }
            room[next] -= 1;
            next
        });
    }

    // Only a replica that has seen a deletion can finish it. Of several, the holder goes first.
    for (index, member) in members.iter().enumerate().rev() {
        holders.extend(member.wants.range(..BUCKETS).map(|&bucket| (bucket, index)));
    }
    for (index, member) in members.iter().enumerate().rev() {
        let kept = member.wants.intersection(&member.claims);
        holders.extend(kept.map(|&bucket| (bucket, index)));
    }

    // It never moves while it is held, so this matters only when it is free.
    holders.insert(LEADERSHIP, 0);
    holders
}

fn quotas(members: usize) -> Vec<usize> {
    let buckets = usize::from(BUCKETS);
    let quota = |index| buckets / members + usize::from(index < buckets % members);
    (0..members).map(quota).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many buckets move.
    fn carry_out(members: &mut [Record]) -> usize {
        let holders = plan(&members.iter().collect::<Vec<_>>());
        let mut moved = 0;
        for (index, member) in members.iter_mut().enumerate() {
            let share = (0..BUCKETS).filter(|bucket| holders[bucket] == index);
            let before = std::mem::replace(&mut member.claims, share.collect());
            moved += member.claims.difference(&before).count();
        }
        moved
    }

    #[test]
    fn shares_are_even_and_a_join_or_a_departure_moves_about_one_share() {
        let mut dice = fastrand::Rng::with_seed(1);
        let mut members = vec![Record::default()];
        carry_out(&mut members);
        for _ in 0..500 {
            let before = members.len();
            if before == 1 || (before < 20 && dice.bool()) {
                members.insert(dice.usize(..=before), Record::default());
            } else {
                members.remove(dice.usize(..before));
            }
            let moved = carry_out(&mut members);
            assert!(
                moved <= 256 / before.max(members.len()) + before,
                "{moved} of {before}"
            );
            let least = 256 / members.len();
            for member in &members {
                assert!((least..=least + 1).contains(&member.claims.len()));
            }
            assert_eq!(carry_out(&mut members), 0);
        }
    }
}
