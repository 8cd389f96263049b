//! The open watches: what each has yet to send, and when. Plain state, which a response body drives by asking.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use tokio::{sync::Notify, time::Instant};

use super::{reply::error_event, view::View};
use crate::fake::{
    failure::Failure,
    server::{Change, Kind, Object, Selector},
};

const BOOKMARK_EVERY: Duration = Duration::from_secs(60);
const LAST_BOOKMARK_BEFORE_END: Duration = Duration::from_secs(2);
/// A watch with more unread events than both of these is ended, as a real server ends one that is not read.
const BACKLOG_EVENTS: usize = 100;
const BACKLOG_BYTES: usize = 8 << 20;

/// How the events of one resource reach one link.
#[derive(Clone, Copy)]
pub(crate) enum Delivery {
    Held,
    After(Duration),
}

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
    Wait(Instant, Arc<Notify>),
    End,
    Break,
    Hang,
}

struct Event {
    event_type: &'static str,
    object: Arc<Object>,
    at: Instant,
}

pub(super) struct Watch {
    link: usize,
    view: View,
    selector: Selector,
    /// Changes up to this version are not sent.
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

impl Watch {
    pub(super) fn new(
        link: usize,
        view: View,
        selector: Selector,
        after: u64,
        timeout: Duration,
        bookmarks: bool,
    ) -> Self {
        let now = Instant::now();
        let mut watch = Self {
            link,
            view,
            selector,
            after,
            initial: VecDeque::new(),
            marks_initial_end: false,
            events: VecDeque::new(),
            backlog_bytes: 0,
            next_bookmark: None,
            deadline: now + timeout,
            ending: None,
            wake: Arc::default(),
        };
        if bookmarks {
            watch.plan_bookmark(now);
        }
        watch
    }

    pub(super) fn start_with<'a>(
        &mut self,
        objects: impl Iterator<Item = &'a Arc<Object>>,
        mark_end: bool,
    ) {
        self.initial = objects
            .filter(|object| self.selector.matches(object))
            .cloned()
            .collect();
        self.marks_initial_end = mark_end;
    }

    pub(super) fn offer(&mut self, change: &Change) {
        let version = change.after.version;
        if self.ending.is_some()
            || version <= self.after
            || change.collection != self.view.kind.collection
        {
            return;
        }
        let before = change
            .before
            .as_ref()
            .filter(|before| self.selector.matches(before));
        let (event_type, object) = match (
            before,
            !change.deleted && self.selector.matches(&change.after),
        ) {
            (None, false) => return,
            (None, true) => ("ADDED", change.after.clone()),
            (Some(_), true) => ("MODIFIED", change.after.clone()),
            (Some(_), false) if change.deleted => ("DELETED", change.after.clone()),
            (Some(before), false) => ("DELETED", before.at_version(version)),
        };
        self.backlog_bytes += object.size;
        self.events.push_back(Event {
            event_type,
            object,
            at: change.at,
        });
        if self.events.len() > BACKLOG_EVENTS && self.backlog_bytes > BACKLOG_BYTES {
            self.ending = Some(Ending::Clean);
        }
        self.wake.notify_one();
    }

    fn plan_bookmark(&mut self, now: Instant) {
        let last = self
            .deadline
            .checked_sub(LAST_BOOKMARK_BEFORE_END)
            .filter(|last| *last > now);
        self.next_bookmark = last.map(|last| last.min(now + BOOKMARK_EVERY));
    }

    fn step(&mut self, delivery: Delivery, revision: u64, now: Instant) -> Step {
        if let Some(object) = self.initial.pop_front() {
            return Step::Send(self.view.event("ADDED", &object).into());
        }
        if std::mem::take(&mut self.marks_initial_end) {
            return Step::Send(self.view.bookmark(self.after, true).into());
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
            return Step::Send(self.view.event(event.event_type, &event.object).into());
        }
        if let Some(ending) = self.ending.filter(|_| self.events.is_empty()) {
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
                return Step::Send(self.view.bookmark(revision, false).into());
            }
        }
        Step::Wait(
            due.into_iter()
                .chain(self.next_bookmark)
                .fold(self.deadline, Instant::min),
            self.wake.clone(),
        )
    }

    fn finish(&mut self, ending: Ending, revision: u64) -> Step {
        let (last_words, then) = match ending {
            Ending::Clean => return Step::End,
            Ending::Broken => return Step::Break,
            Ending::Silence => return Step::Hang,
            Ending::Expired => (
                error_event(&Failure::expired(self.after, revision)),
                Ending::Clean,
            ),
            Ending::Cut => (
                Bytes::from_static(br#"{"type":"MODIFIED","object":{"metadata":{"na"#),
                Ending::Broken,
            ),
        };
        self.ending = Some(then);
        Step::Send(last_words)
    }
}

#[derive(Default)]
pub(crate) struct Watches {
    open: BTreeMap<u64, Watch>,
    last_id: u64,
}

impl Watches {
    pub(super) fn open(&mut self, watch: Watch) -> u64 {
        self.last_id += 1;
        self.open.insert(self.last_id, watch);
        self.last_id
    }

    pub(crate) fn close(&mut self, id: u64) {
        self.open.remove(&id);
    }

    pub(crate) fn publish(&mut self, change: &Change) {
        self.open.values_mut().for_each(|watch| watch.offer(change));
    }

    /// `look_up` says how a link receives a kind, and which version that kind's cache has reached.
    pub(crate) fn step(
        &mut self,
        id: u64,
        look_up: impl Fn(usize, &Kind) -> (Delivery, u64),
    ) -> Step {
        let Some(watch) = self.open.get_mut(&id) else {
            return Step::End;
        };
        let (delivery, revision) = look_up(watch.link, &watch.view.kind);
        watch.step(delivery, revision, Instant::now())
    }

    /// Ends the watches of one link, or of all, at once: what they have not sent is lost. A silent one stays silent.
    pub(crate) fn interrupt(&mut self, link: Option<usize>, ending: Ending) {
        for watch in self
            .open
            .values_mut()
            .filter(|watch| link.is_none_or(|link| watch.link == link))
        {
            watch.initial.clear();
            watch.events.clear();
            watch.marks_initial_end = false;
            if !matches!(watch.ending, Some(Ending::Silence)) {
                watch.ending = Some(ending);
            }
            watch.wake.notify_one();
        }
    }

    /// Ends the watches of a collection once they have sent what they hold.
    pub(crate) fn retire(&mut self, collection: &str) {
        for watch in self
            .open
            .values_mut()
            .filter(|watch| &*watch.view.kind.collection == collection)
        {
            watch.ending.get_or_insert(Ending::Clean);
            watch.wake.notify_one();
        }
    }

    /// Makes the watches of a link look at its faults again.
    pub(crate) fn wake(&self, link: usize) {
        self.open
            .values()
            .filter(|watch| watch.link == link)
            .for_each(|watch| watch.wake.notify_one());
    }

    /// The link and the resource of each watch that has events to send.
    pub(crate) fn backlogs(&self) -> impl Iterator<Item = (usize, &str)> {
        let waiting = self
            .open
            .values()
            .filter(|watch| !watch.events.is_empty() || !watch.initial.is_empty());
        waiting.map(|watch| (watch.link, watch.view.kind.plural.as_str()))
    }

    pub(crate) fn resource_of(&self, id: u64) -> &str {
        self.open
            .get(&id)
            .map_or("", |watch| &watch.view.kind.plural)
    }
}
