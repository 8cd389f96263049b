//! Decides which encoded objects also stay decoded.
//!
//! In a small cache, any that has been read. In a large one, an object joins the working set at its
//! fourth read in a row, each within 10 s of the last, and leaves it after 10 to 20 s without one.
//! So a pass over everything, even by three controllers, leaves nothing decoded.

use std::{
    mem::take,
    sync::{
        Arc, Weak,
        atomic::{
            AtomicBool,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::value::Encoded;
use crate::{notifier::Notifier, pacer::Pacer};

const STREAK: u8 = 4;
const SOON: Duration = Duration::from_secs(10);
/// A cache is large from this weight on, in KiB, until it is down to half of it.
const LARGE: usize = 2048;
/// Under this weight, zstd's samples and tables would take more memory than they save.
const TINY: usize = 128;
/// A decoded object is not small however short its bytes are, so 1,024 of any size are a large
/// cache.
const LEAST_WEIGHT: u16 = 2;

/// Every object that stays decoded is among `members`. An object's own lock is never taken under
/// that of `members`.
pub(crate) struct WorkingSet<K> {
    members: Mutex<Vec<Weak<Encoded<K>>>>,
    is_small: AtomicBool,
    is_tiny: AtomicBool,
    is_always_large: bool,
    /// Notified when a large cache gets its first member.
    on_first_member: Notifier,
    began: Instant,
}

impl<K> Encoded<K> {
    /// `length` is that of the bytes before compression.
    pub(super) fn new(bytes: Box<[u8]>, length: usize, is_terminating: bool) -> Self {
        let weight = u16::try_from(length / 1024).unwrap_or(u16::MAX);
        Self {
            bytes,
            decoded: Mutex::new(None),
            last_read: 0.into(),
            streak: 0.into(),
            weight: weight.max(LEAST_WEIGHT),
            is_terminating,
        }
    }

    /// Counts as a read if the object is there.
    pub(super) fn read_if_decoded(&self) -> Option<Arc<K>> {
        let object = self.decoded.lock().clone()?;
        self.streak.store(STREAK, Relaxed);
        Some(object)
    }

    /// If the state before this was read again and again, this one stays decoded from its first
    /// read.
    pub(super) fn succeed(&self, before: &Self) {
        if before.decoded.lock().is_some() {
            self.streak.store(STREAK, Relaxed);
        }
    }

    fn release(&self) {
        // Freed outside the lock.
        let _object = self.decoded.lock().take();
        self.streak.store(0, Relaxed);
    }
}

impl<K> WorkingSet<K> {
    pub(super) fn new(is_always_large: bool) -> Self {
        Self {
            members: Mutex::default(),
            is_small: AtomicBool::new(!is_always_large),
            is_tiny: AtomicBool::new(!is_always_large),
            is_always_large,
            on_first_member: Notifier::default(),
            began: Instant::now(),
        }
    }

    pub(super) fn is_small(&self) -> bool {
        self.is_small.load(SeqCst)
    }

    /// Whether the store has never been worth compressing.
    pub(super) fn is_tiny(&self) -> bool {
        self.is_tiny.load(Relaxed)
    }

    /// Counts a read of an object that is not decoded, and says whether it should stay so after it.
    pub(super) fn count_read(&self, encoded: &Encoded<K>) -> bool {
        if self.is_small() {
            return true;
        }
        // Two readers may count as one, which only delays the object by a read.
        let now = self.began.elapsed().as_secs() as u32;
        let since = now.saturating_sub(encoded.last_read.swap(now, Relaxed));
        let streak = match encoded.streak.load(Relaxed) {
            STREAK => STREAK,
            streak if u64::from(since) < SOON.as_secs() => streak + 1,
            _ => 1,
        };
        encoded.streak.store(streak, Relaxed);
        streak == STREAK
    }

    /// Returns the object that stays, which is another reader's if that came first.
    pub(super) fn keep(&self, encoded: &Arc<Encoded<K>>, object: Arc<K>) -> Arc<K> {
        {
            let mut decoded = encoded.decoded.lock();
            if let Some(first) = &*decoded {
                return first.clone();
            }
            *decoded = Some(object.clone());
        }
        let mut members = self.members.lock();
        if members.len() == members.capacity() {
            // A small cache is never swept, and its replaced objects would add up.
            members.retain(|member| member.strong_count() > 0);
            let alive = members.len();
            members.reserve(alive);
        }
        members.push(Arc::downgrade(encoded));
        if members.len() == 1 {
            self.on_first_member.notify();
        }
        object
    }

    /// The store has this weight now.
    pub(crate) fn weigh(&self, weight: usize) {
        if weight < LARGE / 2 && !self.is_always_large {
            self.is_small.store(true, SeqCst);
        }
        self.grow_to(weight);
    }

    /// The store will have at least this weight. One that becomes large starts with no members.
    pub(crate) fn grow_to(&self, weight: usize) {
        if weight >= TINY {
            self.is_tiny.store(false, Relaxed);
        }
        if weight >= LARGE && self.is_small.swap(false, SeqCst) {
            let members = take(&mut *self.members.lock());
            for member in members.iter().filter_map(Weak::upgrade) {
                member.release();
            }
        }
    }

    /// Lets go of the objects that are no longer read. It sets no timer while there are none.
    pub(crate) async fn keep_sweeping(&self) {
        loop {
            let has_work = || !self.is_small() && !self.members.lock().is_empty();
            self.on_first_member.wait_until(has_work).await;
            sleep(SOON).await;
            if !self.is_small() {
                self.sweep().await;
            }
        }
    }

    async fn sweep(&self) {
        let mut pacer = Pacer::new();
        let mut place = 0;
        loop {
            let idle = {
                let mut members = self.members.lock();
                let Some(member) = members.get(place).map(Weak::upgrade) else {
                    break;
                };
                if member.is_some_and(|member| member.streak.swap(0, Relaxed) > 0) {
                    place += 1;
                    None
                } else {
                    members.swap_remove(place).upgrade()
                }
            };
            if let Some(member) = idle {
                member.release();
            }
            pacer.step().await;
        }
        self.members.lock().shrink_to_fit();
    }
}
