//! Bounds how many lists are in flight.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::notifier::Notifier;

const SLOTS: usize = 4;
/// A list that takes longer no longer counts, so that a few that hang cannot stop all the others.
const LAPSE: Duration = Duration::from_secs(10);

/// A semaphore whose permits lapse. They are given out in the order of asking, and nothing else is
/// locked while `taken` is.
#[derive(Default)]
pub(super) struct ListSlots {
    taken: Mutex<Taken>,
    /// Held by the first of those who wait.
    turn: tokio::sync::Mutex<()>,
    on_release: Notifier,
}

#[derive(Default)]
struct Taken {
    /// When each slot lapses, by its id. Both only grow.
    lapses: BTreeMap<u64, Instant>,
    last_id: u64,
}

impl Taken {
    /// The id of a new slot, or when the oldest lapses.
    fn take(&mut self, now: Instant) -> Result<u64, Instant> {
        self.lapses.retain(|_, lapse| *lapse > now);
        if let Some((_, oldest)) = self.lapses.first_key_value()
            && self.lapses.len() >= SLOTS
        {
            return Err(*oldest);
        }
        self.last_id += 1;
        self.lapses.insert(self.last_id, now + LAPSE);
        Ok(self.last_id)
    }
}

/// Kept until the list has been read, or the watch is open.
pub(crate) struct ListSlot {
    slots: Arc<ListSlots>,
    id: u64,
}

impl ListSlots {
    pub(super) async fn take(self: &Arc<Self>) -> ListSlot {
        let _turn = self.turn.lock().await;
        loop {
            let released = self.on_release.next();
            let taken = self.taken.lock().take(Instant::now());
            match taken {
                Ok(id) => {
                    let slots = self.clone();
                    return ListSlot { slots, id };
                }
                Err(lapse) => {
                    // Whichever comes first, the next step is to ask again.
                    let _ = timeout_at(lapse, released).await;
                }
            }
        }
    }
}

impl Drop for ListSlot {
    fn drop(&mut self) {
        self.slots.taken.lock().lapses.remove(&self.id);
        self.slots.on_release.notify();
    }
}
