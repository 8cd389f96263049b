//! Follows one source: lists it, watches it, resumes, and lists again only when it must.

use std::{cmp::Ordering, panic::AssertUnwindSafe, time::Duration};

use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, timeout};

use super::{
    fifo::{Delta, Listing, Staged},
    metrics::{ListCause, RestartCause},
    partition::Partition,
    shared::Shared,
};
use crate::{
    clock::{Clock, doubled},
    error::contain,
    object::{Claims, Object, Revision},
    pacer::Pacer,
    source::{FeedEvent, FeedStream, News, Remedy, SourceError},
    store::{ABSENT, Content, UndecodableObject},
};

const FIRST_DELAY: Duration = Duration::from_millis(200);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A source may ask for a longer wait, but not for so long that the informer looks dead.
const LONGEST_REQUESTED_DELAY: Duration = Duration::from_secs(600);
/// A watch that lasted this long, or brought this many events, resets the backoff.
const HEALTHY_TIME: Duration = Duration::from_secs(10);
const HEALTHY_EVENTS: usize = 100;
/// A usual error is worth a warning after this many short rounds.
const QUIET_ROUNDS: u32 = 3;
/// An API server sends a bookmark every minute.
const SILENT_AFTER: Duration = Duration::from_secs(70);

enum Step {
    List(ListCause),
    /// `suspect` asks first whether the source's version has gone backwards.
    Watch {
        suspect: bool,
    },
}

/// How a watch ended, if not by an error.
enum End {
    Closed,
    Silent,
    Rewound,
    /// Somebody wants a new list or a new watch.
    Interrupted,
}

/// How long to wait before the next step.
#[derive(Default)]
struct Pause {
    /// Even if a list or a watch is asked for meanwhile.
    at_least: Duration,
    usual: Duration,
}

/// Feeds one partition into the FIFO, as client-go's Reflector does.
///
/// It works in rounds: a list and then a watch, or a watch alone. A list is pushed whole or not at
/// all, and a watch resumes from the version of the last delta that was pushed. It takes the FIFO's
/// lock and the store's, one at a time, and never across an `await`.
pub(super) struct Reflector<'a, K: Object> {
    informer: &'a Shared<K>,
    partition: &'a Partition<K>,
    index: u32,
    clock: &'a Clock,
    step: Step,
    /// For Kubernetes, the `resourceVersion` to resume from.
    version: String,
    /// Set from a rewind until the next complete list, because old versions may have been given out
    /// again.
    distrust_versions: bool,
    /// How many rounds in a row have had no healthy watch.
    short_rounds: u32,
}

impl<'a, K: Object> Reflector<'a, K> {
    pub(super) fn new(informer: &'a Shared<K>, index: usize, clock: &'a Clock) -> Self {
        Self {
            informer,
            partition: &informer.partitions[index],
            index: index as u32,
            clock,
            step: Step::List(ListCause::Initial),
            version: String::new(),
            distrust_versions: false,
            short_rounds: 0,
        }
    }

    pub(super) async fn run(mut self) {
        loop {
            let ended = AssertUnwindSafe(self.round()).catch_unwind().await;
            let ended = ended.unwrap_or_else(|_| Err(SourceError::refused("the source panicked")));
            let pause = self.choose_step(ended);
            if !pause.usual.is_zero() {
                // A new leader must not sit out the backoff of an outage that is over.
                let hurried = async {
                    sleep(pause.at_least).await;
                    self.informer.requested(self.partition).await;
                };
                let _ = timeout(pause.usual, hurried).await;
            }
        }
    }

    fn choose_step(&mut self, ended: Result<End, SourceError>) -> Pause {
        let informer = &self.informer.name;
        let was_watching = matches!(self.step, Step::Watch { .. });
        let mut at_least = Duration::ZERO;
        let (step, cause) = match ended {
            Ok(End::Interrupted) => {
                self.partition.set_restart_requested(false);
                self.step = if self.partition.is_list_requested() {
                    Step::List(ListCause::Requested)
                } else {
                    Step::Watch { suspect: false }
                };
                return Pause::default();
            }
            Ok(End::Closed) => (Step::Watch { suspect: false }, RestartCause::Closed),
            Ok(End::Silent) => (Step::Watch { suspect: true }, RestartCause::Silent),
            Ok(End::Rewound) => {
                tracing::warn!(
                    informer,
                    "the resourceVersion went backwards, as after an etcd restore; listing again"
                );
                self.distrust_versions = true;
                (Step::List(ListCause::Rewound), RestartCause::Expired)
            }
            Err(error) => {
                let next = match error.remedy {
                    Remedy::Relist => (Step::List(ListCause::Expired), RestartCause::Expired),
                    Remedy::Retry if was_watching => {
                        (Step::Watch { suspect: true }, RestartCause::Error)
                    }
                    Remedy::Retry | Remedy::Refused => {
                        (Step::List(ListCause::Error), RestartCause::Error)
                    }
                };
                if error.remedy == Remedy::Relist {
                    tracing::info!(informer, %error, "listing again");
                } else {
                    if error.is_usual && self.short_rounds < QUIET_ROUNDS {
                        tracing::debug!(informer, %error, "the source is not ready; retrying");
                    } else {
                        tracing::warn!(informer, %error, "cannot follow the source; retrying");
                    }
                    at_least = error.wait.clamp(FIRST_DELAY, LONGEST_REQUESTED_DELAY);
                }
                self.partition.report(error);
                self.informer.applied.notify();
                next
            }
        };
        if was_watching {
            tracing::debug!(informer, version = self.version, ?cause, "the watch ended");
            self.informer.metrics.restarted(cause);
        }
        self.step = step;
        let backoff = match self.short_rounds {
            0 => Duration::ZERO,
            rounds => doubled(FIRST_DELAY, rounds - 1, LONGEST_DELAY),
        };
        self.short_rounds = self.short_rounds.saturating_add(1);
        Pause {
            at_least,
            usual: self.clock.jitter(backoff.max(at_least)),
        }
    }

    async fn round(&mut self) -> Result<End, SourceError> {
        let stream = match self.step {
            Step::List(cause) => Some(self.list(cause).await?),
            Step::Watch { .. } => None,
        };
        let requested = self.informer.requested(self.partition);
        tokio::select! {
            biased;
            () = requested => Ok(End::Interrupted),
            end = self.watch(stream) => end,
        }
    }

    /// Returns the rest of the stream, which may go on as a watch.
    async fn list(&mut self, cause: ListCause) -> Result<FeedStream<K>, SourceError> {
        // What is staged is the difference from the store, so the store must be up to date.
        self.informer.drained().await;
        self.informer.metrics.listed(cause);
        // A list does more than a new watch would.
        self.partition.set_restart_requested(false);
        let number = self.partition.begin_list();
        let mut listing = Listing {
            number,
            changed: Vec::new(),
            unchanged: Vec::new(),
        };
        let mut stream = self.partition.source.list().await?;
        let mut pacer = Pacer::new();
        let mut weight = 0;
        loop {
            pacer.step().await;
            let Some(event) = stream.next().await.transpose()? else {
                return Err(SourceError::retry("the list ended before it was complete"));
            };
            self.partition.heard();
            let FeedEvent { version, news } = event;
            match news {
                News::Changed(key, revision, content, claims) => {
                    if content.is_ok()
                        && let Some(key) = self.known(&key, revision)
                    {
                        listing.unchanged.push(key);
                        continue;
                    }
                    let staged = self.stage(&key, revision, content, claims);
                    if let Staged::Stored(entry) = &staged
                        && let Some(working_set) = self.informer.store.codec().working_set()
                    {
                        weight += entry.value.weight();
                        working_set.grow_to(weight);
                    }
                    listing.changed.push((key, staged));
                }
                News::Deleted(..) => return Err(SourceError::retry("the list held a deletion")),
                News::Bookmark => {}
                News::Listed => {
                    tracing::debug!(
                        informer = self.informer.name,
                        version,
                        changed = listing.changed.len(),
                        "listed"
                    );
                    let changed = &mut listing.changed;
                    changed.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
                    listing.unchanged.sort_unstable();
                    self.step = Step::Watch { suspect: false };
                    self.distrust_versions = false;
                    if (version == ABSENT) != (self.version == ABSENT) {
                        // The rounds before this one failed for a reason that is known now.
                        self.short_rounds = 0;
                    }
                    self.push(version, Delta::Replaced(listing));
                    return Ok(stream);
                }
            }
        }
    }

    /// The store's own copy of the key, if it has this very state.
    fn known(&self, key: &K::Key, revision: Revision) -> Option<K::Key> {
        let state = self.informer.store.read();
        let (known, entry) = state.entries.get_key_value(key)?;
        let same = !self.distrust_versions
            && entry.revision.is_same_state(revision)
            && !state.undecodable.contains_key(key);
        same.then(|| known.clone())
    }

    async fn watch(&mut self, rest_of_list: Option<FeedStream<K>>) -> Result<End, SourceError> {
        if let Some(mut stream) = rest_of_list {
            // A stream that is over at once was only a list.
            match stream.next().now_or_never() {
                Some(None) => {}
                Some(Some(first)) => {
                    return self
                        .follow(futures::stream::iter([first]).chain(stream).boxed())
                        .await;
                }
                None => return self.follow(stream).await,
            }
        }
        if matches!(self.step, Step::Watch { suspect: true })
            && self.partition.source.compare_with(&self.version).await? == Some(Ordering::Less)
        {
            return Ok(End::Rewound);
        }
        let stream = self.partition.source.watch(&self.version).await?;
        self.follow(stream).await
    }

    async fn follow(&mut self, mut stream: FeedStream<K>) -> Result<End, SourceError> {
        self.partition.recovered();
        let opened = Instant::now();
        let mut events = 0;
        let end = loop {
            tokio::task::coop::consume_budget().await;
            self.informer.has_room().await;
            match stream.next().await {
                Some(Ok(event)) => self.accept(event),
                Some(Err(error)) => break Err(error),
                None if self.partition.silence() >= SILENT_AFTER => break Ok(End::Silent),
                None => break Ok(End::Closed),
            }
            events += 1;
        };
        if opened.elapsed() >= HEALTHY_TIME || events >= HEALTHY_EVENTS {
            self.short_rounds = 0;
        }
        end
    }

    fn accept(&mut self, event: FeedEvent<K>) {
        self.partition.heard();
        let delta = match event.news {
            News::Changed(key, revision, content, claims) => {
                let staged = self.stage(&key, revision, content, claims);
                Delta::Put(key, staged)
            }
            News::Deleted(key, last) => {
                let last = last.and_then(|content| self.transform(content).ok());
                let codec = self.informer.store.codec();
                Delta::Deleted(key, last.map(|content| codec.encode(content)))
            }
            News::Bookmark | News::Listed => Delta::Bookmark,
        };
        self.push(event.version, delta);
    }

    /// The source of an informer with a transform gives no bytes.
    fn transform(&self, mut content: Content<K>) -> Result<Content<K>, String> {
        if let Some(transform) = &self.informer.transform
            && let Content::Object(object) = &mut content
        {
            contain(|| transform(object)).ok_or("the transform panicked")?;
        }
        Ok(content)
    }

    fn stage(
        &self,
        key: &K::Key,
        revision: Revision,
        content: Result<Content<K>, String>,
        claims: Claims,
    ) -> Staged<K> {
        let store = &self.informer.store;
        match content.and_then(|content| self.transform(content)) {
            Ok(content) => {
                let mut entry = store.prepare(key, revision, self.index, content);
                entry.claims = claims;
                Staged::Stored(entry)
            }
            Err(reason) => self.undecodable(key, revision, reason),
        }
    }

    fn undecodable(&self, key: &K::Key, revision: Revision, reason: String) -> Staged<K> {
        tracing::error!(informer = self.informer.name, %key, reason, "an object cannot be decoded and is skipped");
        Staged::Undecodable(Box::new(UndecodableObject {
            revision,
            reason,
            partition: self.index,
        }))
    }

    fn push(&mut self, version: String, delta: Delta<K>) {
        self.version.clone_from(&version);
        self.informer.fifo.lock().push(self.index, version, delta);
        self.informer.pushed.notify();
    }
}
