//! Slows down a key whose reconciles are caused by nothing but its own writes, be it directly or by
//! way of other keys.

use std::{collections::BTreeSet, mem::take, time::Duration};

use crate::{
    clock::doubled,
    cluster::{Author, Authorship, LINEAGE_STEPS, Lineage, Origin},
};

/// This many runs in a row may each be caused by the one before, as the steps of a state machine
/// are.
pub(crate) const DEFAULT_LOOP_LIMIT: u32 = 16;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
const REACH: u32 = LINEAGE_STEPS as u32;
/// Beyond this, new objects are no progress: two keys could go on making them for ever.
const MOST_VISITED: usize = 4096;

/// What a change is to the key that it wakes. Of several changes, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Meaning {
    CameRound,
    /// It has come round by way of another key, but on an object where none did before, as when a
    /// parent updates its children in turn.
    Progress,
    News,
}

/// What all the changes since a key's last run began have in common.
#[derive(Clone, Copy)]
struct Wakes {
    /// The shallowest of their lineages. `None` if one came from outside the manager.
    cause: Option<Lineage>,
    meaning: Meaning,
}

/// Counts the runs of one key that came round from its own writes.
///
/// A change has come round if the key is among the last steps that led to it, or if another key
/// overwrote what this one wrote a few steps ago. A run counts only if it is deeper than those
/// before it, so a thousand children that each report back once are one step. Any other change gets
/// through at once, and ends the streak.
#[derive(Default)]
pub(super) struct LoopGuard {
    wakes: Option<Wakes>,
    streak: u32,
    /// That of the deepest run of the streak.
    depth: u32,
    /// The last other key that woke this one during the streak.
    partner: Option<Author>,
    /// The objects on which other keys have answered this one since the last news.
    visited: BTreeSet<u64>,
}

/// A run as the guard sees it.
pub(super) struct Step {
    pub(super) lineage: Lineage,
    /// How many runs in a row have come round, if this one adds to that.
    pub(super) streak: Option<u32>,
    pub(super) partner: Option<Author>,
}

impl LoopGuard {
    /// Something other than a write of this manager wakes the key.
    pub(super) fn wake_from_outside(&mut self) {
        self.wakes = Some(Wakes {
            cause: None,
            meaning: Meaning::News,
        });
    }

    /// A write wakes the key `me`. `object` and `uid` are digests of the written object's key and
    /// uid. Returns whether it counts as a loop.
    pub(super) fn wake(
        &mut self,
        me: Author,
        origin: Origin,
        object: u64,
        uid: u64,
        authorship: &Authorship,
    ) -> bool {
        let lineage = origin.lineage;
        let overwrites_ours = || {
            let ours = authorship.last_write(me, uid);
            ours.is_some_and(|depth| lineage.depth <= depth.saturating_add(REACH))
        };
        // A lineage that is much shallower than the streak has begun afresh.
        let is_current = lineage.depth.saturating_add(REACH) >= self.depth;
        let mut meaning = Meaning::News;
        if is_current && (lineage.includes(me) || overwrites_ours()) {
            meaning = Meaning::CameRound;
            if lineage.author() != me {
                self.partner = Some(lineage.author());
                if self.visited.len() < MOST_VISITED && self.visited.insert(object) {
                    meaning = Meaning::Progress;
                }
            }
        }
        let wakes = self.wakes.get_or_insert(Wakes {
            cause: Some(lineage),
            meaning,
        });
        wakes.meaning = wakes.meaning.max(meaning);
        if wakes
            .cause
            .is_some_and(|cause| lineage.depth <= cause.depth)
        {
            wakes.cause = Some(lineage);
        }
        meaning == Meaning::CameRound
    }

    /// How long a change that has come round must wait. A `limit` of zero means none.
    pub(super) fn delay(&self, limit: u32) -> Duration {
        match self.streak.checked_sub(limit) {
            Some(times) if limit > 0 => doubled(FIRST_DELAY, times, LONGEST_DELAY),
            _ => Duration::ZERO,
        }
    }

    pub(super) fn begin(&mut self, me: Author) -> Step {
        let wakes = self.wakes.take();
        let lineage = Lineage::new(me, wakes.and_then(|wakes| wakes.cause));
        let mut streak = None;
        let meaning = wakes.map_or(Meaning::News, |wakes| wakes.meaning);
        if meaning == Meaning::News {
            self.visited.clear();
        }
        if meaning != Meaning::CameRound {
            *self = Self {
                depth: lineage.depth,
                visited: take(&mut self.visited),
                ..Self::default()
            };
        } else if lineage.depth > self.depth {
            self.depth = lineage.depth;
            self.streak = self.streak.saturating_add(1);
            streak = Some(self.streak);
        }
        Step {
            lineage,
            streak,
            partner: self.partner,
        }
    }

    /// Whether it may be forgotten after a run that wrote nothing. Nearly every write is followed by
    /// one such run, which is no loop.
    pub(super) fn is_blank(&self) -> bool {
        self.streak <= 1 && self.wakes.is_none() && self.visited.is_empty()
    }
}
