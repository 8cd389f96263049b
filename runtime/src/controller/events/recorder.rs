//! Takes Events from reconciles, and writes them from tasks of its own.

use std::{collections::BTreeMap, mem::replace, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use kube::core::ApiResource;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::{
    correlator::{Correlator, Due},
    event::{Occurrence, Subject},
    sink::EventSink,
};
use crate::{
    cluster::{Cluster, is_namespace_terminating, redact},
    queue::{Priority, Retry, WorkQueue},
};

const SENDERS: usize = 4;
const MOST_WAITING: usize = 10_000;
/// Up to this many objects are remembered although none of their Events waits.
const REMEMBERED_OBJECTS: usize = 4096;
const WRITE_DEADLINE: Duration = Duration::from_secs(5);
const FLUSH_DEADLINE: Duration = Duration::from_secs(2);

/// The Events of one controller.
///
/// An object with Events that wait is in `queue`, so one sender at a time writes them, in order.
/// The queue's lock is taken while `table` is held.
pub(crate) struct EventRecorder {
    sink: EventSink,
    queue: WorkQueue<Subject>,
    table: Mutex<Table>,
}

struct Table {
    objects: BTreeMap<Subject, Correlator>,
    /// The sum over `objects`.
    waiting: usize,
    /// The number of objects at which those with nothing to write are forgotten.
    next_cleanup: usize,
    /// An Event was dropped since nothing last waited.
    has_overflowed: bool,
}

impl Table {
    /// Every change of a correlator goes through here, which keeps `waiting` right.
    fn change<T>(
        &mut self,
        subject: &Subject,
        change: impl FnOnce(&mut Correlator) -> T,
    ) -> Option<T> {
        let correlator = self.objects.get_mut(subject)?;
        self.waiting -= correlator.waiting();
        let result = change(correlator);
        self.waiting += correlator.waiting();
        self.has_overflowed &= self.waiting > 0;
        Some(result)
    }

    fn add_if_new(&mut self, subject: &Subject, now: Instant) {
        if self.objects.contains_key(subject) {
            return;
        }
        if self.objects.len() >= self.next_cleanup {
            self.objects
                .retain(|_, correlator| correlator.waiting() > 0);
            self.next_cleanup = self.objects.len() + REMEMBERED_OBJECTS;
        }
        self.objects.insert(subject.clone(), Correlator::new(now));
    }
}

impl EventRecorder {
    /// `resource` is the reconciled kind, if that is read from a cluster.
    pub(crate) fn new(
        controller: &str,
        cluster: Arc<Cluster>,
        resource: Option<ApiResource>,
    ) -> Self {
        Self {
            sink: EventSink {
                controller: controller.to_owned(),
                cluster,
                resource,
            },
            queue: WorkQueue::new(controller, Retry::default()),
            table: Mutex::new(Table {
                objects: BTreeMap::new(),
                waiting: 0,
                next_cleanup: REMEMBERED_OBJECTS,
                has_overflowed: false,
            }),
        }
    }

    pub(crate) fn record(&self, subject: Subject, occurrence: Occurrence) {
        let now = Instant::now();
        let mut table = self.table.lock();
        if table.waiting >= MOST_WAITING {
            if !replace(&mut table.has_overflowed, true) {
                tracing::warn!("{MOST_WAITING} Events wait to be written, so new ones are dropped");
            }
            return;
        }
        table.add_if_new(&subject, now);
        table.change(&subject, |correlator| {
            correlator.add(occurrence, now);
            self.schedule(&subject, correlator, now);
        });
    }

    fn schedule(&self, subject: &Subject, correlator: &Correlator, now: Instant) {
        match correlator.next_due(now) {
            Some(Duration::ZERO) => self.queue.add(subject.clone(), Priority::High),
            Some(delay) => self.queue.add_after(subject.clone(), delay),
            None => {}
        }
    }

    /// The tasks that write. They never end.
    pub(crate) fn senders(self: &Arc<Self>) -> impl Iterator<Item = BoxFuture<'static, ()>> {
        (0..SENDERS).map(|_| self.clone().keep_sending().boxed())
    }

    async fn keep_sending(self: Arc<Self>) {
        while let Some(work) = self.queue.take().await {
            // Events merge while they wait here, and their deadline has not begun.
            self.sink.cluster.transport.hold_over().await;
            let subject = work.key();
            let now = Instant::now();
            let due = self.table.lock().change(subject, |correlator| {
                let due = correlator.take(now);
                self.schedule(subject, correlator, now);
                due
            });
            if let Some(Some(due)) = due {
                Box::pin(self.send(subject, due)).await;
            }
        }
    }

    async fn send(&self, subject: &Subject, due: Due) {
        let identity = &due.occurrence.identity;
        let write = self.sink.write(subject, &due.occurrence, due.stored_count);
        let (controller, key, reason) = (&self.sink.controller, &subject.key, &identity.reason);
        match timeout(WRITE_DEADLINE, write).await {
            Ok(Ok(count)) => {
                let mut table = self.table.lock();
                table.change(subject, |correlator| correlator.stored(identity, count));
            }
            Ok(Err(error)) if redact::find_status(&error).is_some_and(is_namespace_terminating) => {
            }
            Ok(Err(error)) => {
                tracing::warn!(controller, %key, reason, %error, "an Event was not recorded")
            }
            Err(_) => tracing::warn!(controller, %key, reason, "an Event was not recorded in time"),
        }
    }

    /// Gives the senders a moment to write all that waits. For the end of a controller.
    pub(crate) async fn flush(&self) {
        let now = Instant::now();
        for (subject, correlator) in &mut self.table.lock().objects {
            correlator.release_merged(now);
            self.schedule(subject, correlator, now);
        }
        if timeout(FLUSH_DEADLINE, self.queue.drained()).await.is_err() {
            let controller = &self.sink.controller;
            tracing::warn!(
                controller,
                "some Events were not recorded before the shutdown"
            );
        }
    }
}
