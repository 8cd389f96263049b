//! One open watch: what it has yet to send, and when.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{sync::Notify, time::Instant};

use super::view::View;
use crate::fake::{
    base::Failure,
    kinds::Kind,
    storage::{Change, Object, Selector},
};

const BOOKMARK_EVERY: Duration = Duration::from_secs(60);
const LAST_BOOKMARK_BEFORE_END: Duration = Duration::from_secs(2);
const CONVERSION_RETRY: Duration = Duration::from_secs(1);
/// A watch with more unread events than both of these is ended, as a real server ends one that is
/// not read.
const BACKLOG_EVENTS: usize = 100;
const BACKLOG_BYTES: usize = 8 << 20;

/// How the events of one resource reach one link.
#[derive(Clone, Copy)]
pub(crate) enum Delivery {
    Held,
    After(Duration),
}

/// How a watch ends before its timeout.
#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Clean,
    Expired,
    /// The connection breaks between two events.
    Broken,
    /// The connection breaks inside an event.
    Cut,
    /// Nothing more is sent, not even the end.
    Silence,
}

/// What the body of a watch does next.
pub(crate) enum Step {
    Send(Bytes),
    /// Ask again at this time, or when notified.
    Wait {
        until: Instant,
        wake: Arc<Notify>,
    },
    End,
    Break,
    Hang,
}

struct Event {
    event_type: &'static str,
    object: Arc<Object>,
    at: Instant,
}

/// The unsent events of one watch. It is plain state, which the response body drives by calling
/// [`Self::step`] under the cluster's lock.
///
/// - It sends the initial objects, the bookmark that ends them, the events in the order of their
///   revisions, and then its ending.
/// - Once it has an ending it takes no more events, so a client never sees a gap.
/// - Whatever adds an event or an ending notifies `wake`.
pub(crate) struct EventQueue {
    /// The index of the link that it came through.
    pub(crate) link: usize,
    view: View,
    selector: Selector,
    /// Changes up to this revision are not sent.
    after: u64,
    /// The state at the start. It stands for a list, so it is neither held nor delayed.
    initial: VecDeque<Arc<Object>>,
    marks_initial_end: bool,
    events: VecDeque<Event>,
    backlog_bytes: usize,
    next_bookmark: Option<Instant>,
    deadline: Instant,
    /// Takes effect once the queued events are sent.
    ending: Option<Ending>,
    wake: Arc<Notify>,
}

impl EventQueue {
    pub(super) fn new(
        link: usize,
        view: View,
        selector: Selector,
        after: u64,
        timeout: Duration,
    ) -> Self {
        Self {
            link,
            view,
            selector,
            after,
            initial: VecDeque::new(),
            marks_initial_end: false,
            events: VecDeque::new(),
            backlog_bytes: 0,
            next_bookmark: None,
            deadline: Instant::now() + timeout,
            ending: None,
            wake: Arc::default(),
        }
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.view.kind
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.events.is_empty() || !self.initial.is_empty()
    }

    pub(crate) fn next_bookmark(&self) -> Option<Instant> {
        self.next_bookmark
    }

    pub(super) fn send_bookmarks(&mut self) {
        self.plan_bookmark(Instant::now());
    }

    pub(super) fn start_with<'a>(&mut self, objects: impl Iterator<Item = &'a Arc<Object>>) {
        self.initial = objects
            .filter(|object| self.selector.matches(object))
            .cloned()
            .collect();
    }

    /// Makes a bookmark follow the initial objects, as in a streaming list.
    pub(super) fn mark_initial_end(&mut self) {
        self.marks_initial_end = true;
    }

    /// Queues the event that a change is to this watch, if it is one.
    pub(super) fn offer(&mut self, change: &Change) {
        let after = &change.after;
        if self.ending.is_some()
            || after.revision <= self.after
            || change.collection != self.view.kind.collection
        {
            return;
        }
        let selected_before = change
            .before
            .as_ref()
            .filter(|before| self.selector.matches(before));
        let selected_now = !change.deleted && self.selector.matches(after);
        let event = |event_type, object| Event {
            event_type,
            object,
            at: change.at,
        };
        let event = match selected_before {
            None if selected_now => event("ADDED", after.clone()),
            None => return,
            Some(_) if selected_now => event("MODIFIED", after.clone()),
            Some(_) if change.deleted => event("DELETED", after.clone()),
            // The object has left the selection. The client sees it as it last matched.
            Some(before) => event("DELETED", before.at_revision(after.revision)),
        };
        self.backlog_bytes += event.object.size;
        self.events.push_back(event);
        if self.events.len() > BACKLOG_EVENTS && self.backlog_bytes > BACKLOG_BYTES {
            self.ending = Some(Ending::Clean);
        }
        self.wake.notify_one();
    }

    /// Ends it at once: what it has not sent is lost. A silent one stays silent.
    pub(super) fn interrupt(&mut self, ending: Ending) {
        self.initial.clear();
        self.events.clear();
        self.marks_initial_end = false;
        if !matches!(self.ending, Some(Ending::Silence)) {
            self.ending = Some(ending);
        }
        self.wake();
    }

    /// Ends it once it has sent what it holds.
    pub(super) fn retire(&mut self) {
        self.ending.get_or_insert(Ending::Clean);
        self.wake();
    }

    /// Makes its body ask for the next step.
    pub(super) fn wake(&self) {
        self.wake.notify_one();
    }

    fn plan_bookmark(&mut self, now: Instant) {
        let last = self
            .deadline
            .checked_sub(LAST_BOOKMARK_BEFORE_END)
            .filter(|last| *last > now);
        self.next_bookmark = last.map(|last| last.min(now + BOOKMARK_EVERY));
    }

    /// `revision` is the one that the kind's cache has reached.
    pub(crate) fn step(&mut self, delivery: Delivery, revision: u64, now: Instant) -> Step {
        // A watch stays open and sends nothing while its next object does not convert.
        let kind = self.kind();
        let next = self
            .initial
            .front()
            .or(self.events.front().map(|event| &event.object));
        if next.is_some_and(|next| {
            kind.check_webhook()
                .and_then(|()| kind.check_convertible(&next.value))
                .is_err()
        }) {
            if now >= self.deadline {
                return Step::End;
            }
            return Step::Wait {
                until: now + CONVERSION_RETRY,
                wake: self.wake.clone(),
            };
        }
        if let Some(object) = self.initial.pop_front() {
            return self.send(self.view.event("ADDED", &object));
        }
        if self.marks_initial_end {
            self.marks_initial_end = false;
            return self.send(self.view.initial_events_end(self.after));
        }
        let due = match (self.events.front(), delivery) {
            (Some(event), Delivery::After(lag)) => event.at.checked_add(lag),
            _ => None,
        };
        if let Some(event) = self
            .events
            .pop_front_if(|_| due.is_some_and(|due| due <= now))
        {
            self.backlog_bytes -= event.object.size;
            return self.send(self.view.event(event.event_type, &event.object));
        }
        if let Some(ending) = self.ending
            && self.events.is_empty()
        {
            return self.finish(ending, revision);
        }
        if now >= self.deadline {
            return Step::End;
        }
        if self.next_bookmark.is_some_and(|at| at <= now) {
            self.plan_bookmark(now);
            // A bookmark promises that every earlier event has been sent.
            if self.events.is_empty()
                && revision >= self.after
                && !matches!(delivery, Delivery::Held)
            {
                return self.send(self.view.bookmark(revision));
            }
        }
        let alarms = due.into_iter().chain(self.next_bookmark);
        Step::Wait {
            until: alarms.fold(self.deadline, Instant::min),
            wake: self.wake.clone(),
        }
    }

    fn send(&self, line: Vec<u8>) -> Step {
        Step::Send(self.view.frame(line))
    }

    fn finish(&mut self, ending: Ending, revision: u64) -> Step {
        match ending {
            Ending::Clean => Step::End,
            Ending::Broken => Step::Break,
            Ending::Silence => Step::Hang,
            // These two send something first, and end at the next step.
            Ending::Expired => {
                self.ending = Some(Ending::Clean);
                let failure = Failure::expired(self.after, revision);
                self.send(failure.to_error_event().into())
            }
            Ending::Cut => {
                self.ending = Some(Ending::Broken);
                Step::Send(self.view.fragment())
            }
        }
    }
}
