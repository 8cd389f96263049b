//! A read that waits until the cache shows the writes that were pending when it began.

use std::time::Duration;

use prometheus::Histogram;
use tokio::time::{Instant, timeout};

use super::{pending_writes::PendingWrites, table::ReadTarget};
use crate::{
    error::{Error, ErrorKind, Result},
    object::Object,
    store::State,
};

const DEADLINE: Duration = Duration::from_secs(30);

/// One read, from try to try.
struct Reader<'a> {
    target: ReadTarget<'a>,
    /// That of the last write before the read. `None` until the first try.
    last_serial: Option<u64>,
}

impl<T: Object> PendingWrites<T> {
    /// Calls `read` with a state that shows every finished write to `target`. `waited` is told how
    /// long that took, if it had to wait.
    pub(crate) async fn read<R>(
        &self,
        target: ReadTarget<'_>,
        waited: &Histogram,
        read: impl Fn(&State<T>) -> R,
    ) -> Result<R> {
        let mut reader = Reader {
            target,
            last_serial: None,
        };
        if let Some(result) = self.try_read(&mut reader, &read) {
            return Ok(result);
        }
        let begun = Instant::now();
        let lists_done = self.informer.lists_done();
        let applied = self.informer.applied();
        let wait = applied.wait_for(|| self.try_read(&mut reader, &read));
        // Boxed, so that the usual read, which does not wait, has a small future.
        let result = Box::pin(timeout(DEADLINE, wait)).await;
        waited.observe(begun.elapsed().as_secs_f64());
        result.map_err(|_| self.give_up(&lists_done))
    }

    /// Like [`read`](Self::read), but gives `None` where that would wait.
    pub(crate) fn read_now<R>(
        &self,
        target: ReadTarget<'_>,
        read: impl FnOnce(&State<T>) -> R,
    ) -> Option<R> {
        let table = self.table.lock();
        let state = self.informer.store().read();
        let is_blocked = table.concerning(target).any(|(id, expectation)| {
            !expectation.is_over(&id.key, &state, &self.keys)
                && expectation.blocks(&id.key, &state, &self.keys)
        });
        (!is_blocked).then(|| read(&state))
    }

    /// Reads, unless a write stands in the way. Then it asks for the live checks that may be needed.
    fn try_read<R>(&self, reader: &mut Reader<'_>, read: impl Fn(&State<T>) -> R) -> Option<R> {
        let mut table = self.table.lock();
        // Checked and read under one lock, or an old event could come between the two.
        let state = self.informer.store().read();
        if table.expectations.is_empty() {
            drop(table);
            return Some(read(&state));
        }
        let is_first_try = reader.last_serial.is_none();
        let last_serial = *reader.last_serial.get_or_insert(table.last_serial);
        let mut is_blocked = false;
        let mut over = Vec::new();
        let mut unchecked = Vec::new();
        for (id, expectation) in table.concerning(reader.target) {
            if expectation.is_over(&id.key, &state, &self.keys) {
                over.push(id.clone());
            } else if id.serial <= last_serial && expectation.blocks(&id.key, &state, &self.keys) {
                is_blocked = true;
                if expectation.is_uncertain() && !expectation.is_check_wanted {
                    unchecked.push(id.clone());
                } else if !is_first_try {
                    // Each drain brings a try, so looking at them all would be quadratic.
                    break;
                }
            }
        }
        for id in &over {
            table.expectations.remove(id);
        }
        for id in &unchecked {
            table.want_check(id);
        }
        drop(table);
        if !unchecked.is_empty() {
            self.for_checker.notify();
        }
        (!is_blocked).then(|| read(&state))
    }

    /// `lists_done` is from when the read began.
    fn give_up(&self, lists_done: &[u64]) -> Error {
        // The watch may be dead without knowing it, and a list meets every expectation. But if a
        // list is what held the watch up, asking for another could keep it from ever running.
        let mut partitions = lists_done.iter().enumerate();
        let was_listing =
            partitions.any(|(partition, done)| self.informer.lists_begun(partition) != *done);
        let is_throttled = self.collection.transport.is_throttled();
        if !was_listing && !is_throttled {
            self.informer.request_list();
        }
        let name = self.informer.name();
        let seconds = DEADLINE.as_secs();
        let mut message = format!("the cache of {name} did not show our own write in {seconds} s");
        if is_throttled {
            message += "; the API server is throttling this client";
        } else if let Some(error) = &self.table.lock().check_error {
            message += &format!("; {error}");
        }
        Error::new(ErrorKind::NotSynced, message)
    }
}
