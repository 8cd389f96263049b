//! What one write obliges one cache to show before it is read.

use super::{Key, Kind};
use crate::store::State;

#[derive(Clone, Debug)]
pub(super) struct Expectation {
    /// Its name is empty if any object of its namespace may have been written.
    pub(super) key: Key,
    pub(super) part: usize,
    /// A list that began after the write shows it, whatever the claim.
    pub(super) lists_begun: u64,
    pub(super) claim: Claim,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Claim {
    /// The object is in scope at this version, so an event will bring the cache there.
    Present(u64),
    /// The object is out of scope at this version. No event may ever bring the cache there, so a read waits only
    /// while the cache holds the object, which a lagging watch can also add later.
    Absent(u64),
    /// The server must be asked, unless the cache reaches `version` or loses the uid `dying` first.
    Unknown {
        version: Option<u64>,
        dying: Option<u64>,
    },
    /// The server's versions have no order, so only a new list will do.
    Listed,
}

impl Expectation {
    /// Whether it can be forgotten.
    pub(super) fn is_over<K: Kind>(&self, state: &State<K>) -> bool {
        let progress = &state.progress[self.part];
        let reached = |version| {
            progress
                .version
                .parse::<u64>()
                .is_ok_and(|applied| applied >= version)
        };
        progress.list > self.lists_begun
            || match self.claim {
                Claim::Present(version) | Claim::Absent(version) => reached(version),
                Claim::Unknown { version, dying } => {
                    let gone = |uid| state.stamp(&self.key).is_none_or(|stamp| stamp.uid != uid);
                    version.is_some_and(reached) || dying.is_some_and(gone)
                }
                Claim::Listed => false,
            }
    }

    /// Whether a read of `state` could contradict the write, given that this is not over.
    pub(super) fn blocks<K: Kind>(&self, state: &State<K>) -> bool {
        !matches!(self.claim, Claim::Absent(_)) || state.stamp(&self.key).is_some()
    }
}
