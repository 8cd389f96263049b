//! An informer's changes as a stream.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, task::AtomicWaker};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep};

use super::{
    Informer,
    backlog::{Backlog, Item},
    listener::{Listener, Notice},
};
use crate::{
    clock,
    object::Object,
    store::{Effect, State, Value},
};

/// A resync during a drain would overtake its events, so it tries again this much later.
const AFTER_DRAIN: Duration = Duration::from_millis(1);

/// A change that the store already has.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<K> {
    /// The object is new to this subscriber.
    Added(Arc<K>),
    /// The object changed.
    #[non_exhaustive]
    Updated {
        /// The state that this subscriber was told last.
        old: Arc<K>,
        /// The state now.
        new: Arc<K>,
    },
    /// The object is gone, or has left the informer's scope.
    #[non_exhaustive]
    Deleted {
        /// Its last known state.
        last: Arc<K>,
        /// Whether the deletion was only inferred, as by a relist. Then `last` may not be the final
        /// state.
        missed: bool,
    },
    /// Nothing changed; the subscriber's resync period is over.
    Resync(Arc<K>),
}

impl<K> Event<K> {
    /// The latest state in this event.
    pub fn object(&self) -> &Arc<K> {
        match self {
            Self::Added(object) | Self::Updated { new: object, .. } => object,
            Self::Deleted { last: object, .. } | Self::Resync(object) => object,
        }
    }
}

/// An endless stream of [`Event`]s, which starts with every object that is already cached.
///
/// It blocks nobody. Once it is 1,024 events behind, the events of each key are merged: replaying
/// them still gives the store's state, but an object that came and went meanwhile is not reported.
#[must_use = "a stream does nothing unless it is polled"]
pub struct Subscription<K: Object> {
    informer: Informer<K>,
    inbox: Arc<Inbox<K>>,
    resync: Option<Resync>,
}

struct Resync {
    period: Duration,
    timer: Pin<Box<Sleep>>,
}

/// The listener that fills one subscription. Its lock may be taken under the informer's
/// `listeners` and the store's, and nothing is locked under it.
struct Inbox<K: Object> {
    backlog: Mutex<Backlog<K::Key, Value<K>>>,
    waker: AtomicWaker,
}

impl<K: Object> Inbox<K> {
    fn push_all(&self, state: &State<K>, item: fn(Value<K>) -> Item<Value<K>>) {
        let mut backlog = self.backlog.lock();
        for (key, entry) in state.ordered(|_, _| true) {
            backlog.push(key, item(entry.value.clone()));
        }
    }
}

impl<K: Object> Listener<K> for Inbox<K> {
    fn notify(&self, notice: &Notice<'_, K>) {
        let item = match &notice.change.effect {
            Effect::Added(new) => Item::Added(new.clone()),
            Effect::Updated(old, new) => Item::Updated(old.clone(), new.clone()),
            Effect::Deleted { last, missed, .. } => Item::Deleted {
                last: last.clone(),
                missed: *missed,
            },
        };
        self.backlog.lock().push(&notice.change.key, item);
        self.waker.wake();
    }
}

impl<K: Object> Informer<K> {
    /// A stream of the cached objects and then of every change.
    pub fn subscribe(&self) -> Subscription<K> {
        let inbox = Arc::new(Inbox {
            backlog: Mutex::new(Backlog::new()),
            waker: AtomicWaker::new(),
        });
        self.listen(Arc::downgrade(&inbox) as _, |state| {
            inbox.push_all(state, Item::Added)
        });
        Subscription {
            informer: self.clone(),
            inbox,
            resync: None,
        }
    }
}

impl<K: Object> Subscription<K> {
    /// Also yields every cached object once a `period`, without asking the source. Zero means
    /// never.
    pub fn resync(self, period: Duration) -> Self {
        let resync = (!period.is_zero()).then(|| Resync {
            period,
            timer: Box::pin(tokio::time::sleep(period)),
        });
        Self { resync, ..self }
    }
}

impl<K: Object> Stream for Subscription<K> {
    type Item = Event<K>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event<K>>> {
        let this = &mut *self;
        if let Some(Resync { period, timer }) = &mut this.resync
            && timer.as_mut().poll(cx).is_ready()
        {
            let has_resynced = this
                .informer
                .between_drains(|state| this.inbox.push_all(state, Item::Resync));
            let delay = if has_resynced { *period } else { AFTER_DRAIN };
            timer.as_mut().reset(clock::after(Instant::now(), delay));
            // The timer wakes this task only once it has been polled again.
            cx.waker().wake_by_ref();
        }
        this.inbox.waker.register(cx.waker());
        let Some(item) = this.inbox.backlog.lock().pop() else {
            return Poll::Pending;
        };
        let decode = |value| this.informer.store().codec().read(value);
        Poll::Ready(Some(match item {
            Item::Added(new) => Event::Added(decode(new)),
            Item::Updated(old, new) => Event::Updated {
                old: decode(old),
                new: decode(new),
            },
            Item::Deleted { last, missed } => Event::Deleted {
                last: decode(last),
                missed,
            },
            Item::Resync(same) => Event::Resync(decode(same)),
        }))
    }
}

impl<K: Object> fmt::Debug for Subscription<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription")
            .field(&self.informer.name())
            .finish()
    }
}
