//! One replica's part in the protocol, without I/O.
//!
//! Each replica has a Lease that lists its claims. It uses a bucket only after it has stored a claim
//! to it, and a list begun after that shows no other claim. Of two rivals, the later one to write
//! must see the earlier, so they cannot both succeed. The claim stays until the bucket is released.
//!
//! A Lease that has not changed for its duration, by the observer's clock, is released by an update
//! with its `resourceVersion`. Its replica has passed its deadline by then, and can never renew it.
//!
//! If every replica listed all the time, the traffic would grow with the square of their number. So
//! only the leader does, and puts a digest of what it saw into its Lease. The others read that, and
//! list when they have seen something else, or when the leader is silent.

use std::{collections::BTreeMap, mem::take, time::Duration};

use tokio::time::Instant;

use super::{
    plan::plan,
    record::{Entry, LEADERSHIP, Record},
};
use crate::{
    clock::after,
    controller::{Bucket, Buckets, DeletionId},
};

/// A handover takes two looks and a catch-up.
const LOOKS_PER_RENEWAL: u32 = 4;

/// What to do next. Each request is finished or given up before the next begins.
#[derive(Debug)]
pub(super) enum Step {
    /// Store this in the replica's own Lease, with the `resourceVersion` as a precondition.
    Write(Record),
    List,
    /// Get the leader's Lease.
    Get(String),
    /// Store this over an expired Lease.
    Revoke(Entry),
    Delete(Entry),
    SleepUntil(Instant),
    /// The deadline has passed, so others may take the buckets.
    Lost,
}

struct Peer {
    entry: Entry,
    digest: u64,
    /// When it was first seen as it is.
    since: Instant,
    /// It was deleted without a release, which does not stop its replica.
    is_missing: bool,
}

impl Peer {
    fn has_expired(&self, now: Instant) -> bool {
        now >= after(self.since, self.entry.duration)
    }
}

/// Invariants: `held` is part of the claims of `stored` and of every later write, and no other
/// replica holds any of it before `deadline`.
pub(super) struct Member {
    /// That of its Lease.
    name: String,
    renew: Duration,
    retry: Duration,
    /// What its Lease should say, but for `finished`.
    record: Record,
    finished: Vec<DeletionId>,
    /// `None` if the last write failed, or there was none.
    stored: Option<Record>,
    stored_digest: u64,
    deadline: Option<Instant>,
    /// How long the last successful write took.
    write_time: Duration,
    held: Buckets,
    /// What the plan gives it.
    share: Buckets,
    /// By name. `None` until the first list.
    peers: Option<BTreeMap<String, Peer>>,
    /// Held buckets that it has wanted lately, and until when it says so.
    kept: BTreeMap<Bucket, Instant>,
    chores: Vec<Step>,
    has_news: bool,
    /// Whether a read has had its turn since the last write.
    has_looked: bool,
    must_list: bool,
    next_write: Instant,
    next_look: Instant,
    paused_until: Instant,
}

impl Member {
    pub(super) fn new(
        name: String,
        layout: String,
        renew: Duration,
        retry: Duration,
        now: Instant,
    ) -> Self {
        Self {
            name,
            renew,
            retry,
            record: Record {
                layout,
                ..Record::default()
            },
            finished: Vec::new(),
            stored: None,
            stored_digest: 0,
            deadline: None,
            write_time: Duration::ZERO,
            held: Buckets::new(),
            share: Buckets::new(),
            peers: None,
            kept: BTreeMap::new(),
            chores: Vec::new(),
            has_news: false,
            has_looked: false,
            must_list: true,
            next_write: now,
            next_look: now,
            paused_until: now,
        }
    }

    /// Until when it may work. `None` until its Lease exists.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(super) fn held(&self) -> &Buckets {
        &self.held
    }

    /// What it holds and should give up.
    pub(super) fn surplus(&self) -> Buckets {
        &self.held - &self.share
    }

    /// The other replicas that hold a Lease.
    pub(super) fn others(&self) -> impl Iterator<Item = &Entry> {
        let entries = self.peers().map(|peer| &peer.entry);
        entries.filter(|entry| entry.holder.is_some())
    }

    /// The layout of a replica that has claims and cannot work beside this one.
    pub(super) fn rival_layout(&self) -> Option<&str> {
        let mut records = self.others().map(|entry| &entry.record);
        let rival = records.find(|it| it.layout != self.record.layout && !it.claims.is_empty())?;
        Some(&rival.layout)
    }

    fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.peers.iter().flat_map(BTreeMap::values)
    }

    pub(super) fn ask_for(&mut self, is_available: bool, mut wants: Buckets, now: Instant) {
        // The others want a bucket until they hear that its deletion is finished.
        let until = after(now, self.retry.saturating_mul(3));
        self.kept.extend(
            wants
                .intersection(&self.held)
                .map(|&bucket| (bucket, until)),
        );
        self.kept.retain(|_, until| now < *until);
        wants.extend(self.kept.keys());
        if (is_available, &wants) != (self.record.is_available, &self.record.wants) {
            self.record.is_available = is_available;
            self.record.wants = wants;
            self.replan();
        }
    }

    /// Whether anybody's claims may have changed since the last call.
    pub(super) fn take_news(&mut self) -> bool {
        take(&mut self.has_news)
    }

    /// Whether it has a Lease, and another request can go ahead of its renewal.
    pub(super) fn has_time_to_spare(&self, now: Instant) -> bool {
        let is_early = |deadline| now < self.next_write || after(now, self.renew / 2) < deadline;
        self.stored.is_some() && self.deadline.is_some_and(is_early)
    }

    /// How long another request may take, if a renewal as slow as the last one is to be in time.
    pub(super) fn time_to_spare(&self, now: Instant) -> Duration {
        let reserve = (self.write_time + self.retry / 5).min(self.renew / 2);
        let left = self
            .deadline
            .map(|deadline| deadline.saturating_duration_since(now));
        left.unwrap_or(self.renew).saturating_sub(reserve)
    }

    /// These go out with the next write, and cause none.
    pub(super) fn tell(&mut self, finished: Vec<DeletionId>) {
        self.finished = finished;
    }

    /// Nothing runs in these buckets any more, and no write from them can still land.
    pub(super) fn release(&mut self, buckets: &Buckets) {
        self.held = &self.held - buckets;
        self.replan();
    }

    pub(super) fn next(&mut self, now: Instant) -> Step {
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            return Step::Lost;
        }
        if now < self.paused_until {
            return Step::SleepUntil(self.paused_until);
        }
        let is_stored = self
            .stored
            .as_ref()
            .is_some_and(|stored| stored.asks_the_same(&self.record));
        // Writes that take longer than the period must still leave turns for reads.
        let is_due = now >= self.next_write && (self.has_looked || !self.has_time_to_spare(now));
        if !is_stored || is_due {
            self.stored = None;
            self.has_looked = false;
            let finished = self.finished.clone();
            return Step::Write(Record {
                finished,
                ..self.record.clone()
            });
        }
        if let Some(chore) = self.chores.pop() {
            return chore;
        }
        self.has_looked = true;
        if self.must_list {
            return Step::List;
        }
        if now < self.next_look {
            return Step::SleepUntil(self.next_look.min(self.next_write));
        }
        self.next_look = after(now, self.retry / LOOKS_PER_RENEWAL);
        let is_waiting =
            self.record.claims != self.held || self.peers().any(|peer| peer.is_missing);
        match self.leader().filter(|_| !is_waiting) {
            Some(leader) => Step::Get(leader.entry.name.clone()),
            None => Step::List,
        }
    }

    fn leader(&self) -> Option<&Peer> {
        self.peers()
            .find(|peer| peer.entry.record.claims.contains(&LEADERSHIP))
    }

    /// A request has failed. If it was a write, it may still be stored.
    pub(super) fn failed(&mut self, now: Instant) {
        self.paused_until = after(now, self.retry / (2 * LOOKS_PER_RENEWAL));
    }

    /// `began` is when the write was sent, because others count from when they see it.
    pub(super) fn wrote(&mut self, record: Record, began: Instant, now: Instant) {
        self.write_time = now - began;
        self.deadline = Some(after(began, self.renew));
        self.next_write = after(began, self.retry);
        self.must_list |= record.claims != self.held;
        self.stored_digest = record.digest(&self.name);
        self.stored = Some(record);
    }

    /// Returns the buckets that have become this replica's.
    pub(super) fn listed(&mut self, entries: Vec<Entry>, now: Instant) -> Buckets {
        self.must_list = false;
        let before = self.outline();
        let mut known = take(&mut self.peers).unwrap_or_default();
        let mut peers = BTreeMap::new();
        for entry in entries.into_iter().filter(|entry| entry.name != self.name) {
            let old = known.remove(&entry.name);
            peers.insert(entry.name.clone(), observed(old, entry, now));
        }
        for (name, mut gone) in known {
            if !gone.is_missing {
                gone.is_missing = true;
                gone.since = now;
            }
            if gone.entry.holder.is_some() && !gone.has_expired(now) {
                peers.insert(name, gone);
            }
        }
        self.peers = Some(peers);
        self.chores = self.find_chores(now);

        let claimed = self.stored.iter().flat_map(|stored| &stored.claims);
        let new = claimed
            .copied()
            .filter(|bucket| !self.held.contains(bucket));
        let taken: Buckets = new.filter(|&bucket| self.is_free(bucket)).collect();
        self.held.extend(&taken);
        if !taken.is_empty() || self.outline() != before {
            self.replan();
        }
        taken
    }

    /// Changes if anything about the peers does, but for their renewals.
    fn outline(&self) -> Option<Vec<(u64, bool, bool)>> {
        let outline = |peer: &Peer| (peer.digest, peer.is_missing, peer.entry.holder.is_some());
        Some(self.peers.as_ref()?.values().map(outline).collect())
    }

    fn find_chores(&self, now: Instant) -> Vec<Step> {
        let mut chores = Vec::new();
        for peer in self
            .peers()
            .filter(|peer| !peer.is_missing && peer.has_expired(now))
        {
            if peer.entry.holder.is_some() {
                chores.push(Step::Revoke(peer.entry.clone().released()));
            } else if self.held.contains(&LEADERSHIP) {
                // Not at once, so that everybody reads which deletions it has finished.
                chores.push(Step::Delete(peer.entry.clone()));
            }
        }
        chores
    }

    /// A revocation has been stored, by this replica or another.
    pub(super) fn revoked(&mut self) {
        self.must_list = true;
    }

    /// Takes the answer to a [`Step::Get`].
    pub(super) fn got(&mut self, leader: Option<Entry>, now: Instant) {
        self.must_list = true;
        let (Some(entry), Some(peers)) = (leader, &mut self.peers) else {
            return;
        };
        let old = peers.remove(&entry.name);
        let old_digest = old.as_ref().map(|old| old.digest);
        let leader = observed(old, entry, now);
        let digests = peers.values().map(|peer| peer.digest);
        let view = digests.fold(self.stored_digest, u64::wrapping_add);
        let record = &leader.entry.record;
        let is_silent = now > after(leader.since, self.retry.saturating_mul(2));
        self.must_list = is_silent || record.view != view || !record.claims.contains(&LEADERSHIP);
        let has_changed = old_digest != Some(leader.digest);
        peers.insert(leader.entry.name.clone(), leader);
        if has_changed {
            self.replan();
        }
    }

    /// Whether no other replica can be using it.
    fn is_free(&self, bucket: Bucket) -> bool {
        self.peers().all(|peer| {
            let Record { layout, claims, .. } = &peer.entry.record;
            // A Lease that has gone may have had more claims than were seen.
            !peer.is_missing
                && (claims.is_empty()
                    || (*layout == self.record.layout && !claims.contains(&bucket)))
        })
    }

    fn replan(&mut self) {
        self.has_news = true;
        self.share = self.planned_share();
        self.share.extend(self.held.get(&LEADERSHIP));
        let new = self.share.difference(&self.held).copied();
        let mut claims: Buckets = new.filter(|&bucket| self.is_free(bucket)).collect();
        claims.extend(&self.held);
        self.record.claims = claims;
        self.record.view = 0;
        if self.held.contains(&LEADERSHIP) {
            let present = self.peers().filter(|peer| !peer.is_missing);
            self.record.view = present.map(|peer| peer.digest).fold(0, u64::wrapping_add);
        }
    }

    fn planned_share(&self) -> Buckets {
        if !self.record.is_available || self.peers.is_none() {
            return Buckets::new();
        }
        let present = self.peers().filter(|peer| !peer.is_missing);
        let mut members: BTreeMap<_, _> = present
            .map(|peer| (&peer.entry.name, &peer.entry.record))
            .chain([(&self.name, &self.record)])
            .filter(|(_, record)| record.is_available)
            .collect();
        // The layout that is at work stays. If none is, the first replica's begins.
        let at_work = members.values().find(|record| !record.claims.is_empty());
        let layout = at_work
            .or(members.values().next())
            .map(|record| &record.layout);
        if self.held.is_empty() && layout != Some(&self.record.layout) {
            return Buckets::new();
        }
        members.retain(|_, record| record.layout == self.record.layout);
        let own = members.keys().position(|name| **name == self.name);
        let holders = plan(&members.into_values().collect::<Vec<_>>());
        let ours = holders.into_iter().filter(|(_, index)| Some(*index) == own);
        ours.map(|(bucket, _)| bucket).collect()
    }
}

fn observed(old: Option<Peer>, entry: Entry, now: Instant) -> Peer {
    match old {
        Some(old) if !old.is_missing && old.entry.resource_version == entry.resource_version => old,
        Some(old) if old.entry.record == entry.record => Peer {
            entry,
            since: now,
            is_missing: false,
            ..old
        },
        _ => Peer {
            digest: entry.record.digest(&entry.name),
            entry,
            since: now,
            is_missing: false,
        },
    }
}

#[cfg(test)]
mod tests;
