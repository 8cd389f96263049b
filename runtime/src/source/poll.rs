//! A backend for collections that can only be listed.

use std::{cmp::Ordering, fmt, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};

use super::{
    ListerWatcher, SourceError, SourceEvent, SourceStream, async_trait,
    memory::{Memory, parse_version},
};
use crate::{error::Failure, object::Object};

/// A call may take as long as the interval, and at least this long.
const DEADLINE: Duration = Duration::from_secs(60);

type List<K> = Box<dyn Fn() -> BoxFuture<'static, Result<Vec<K>, Failure>> + Send + Sync>;

/// Calls a function again and again, and turns the differences between its answers into events.
///
/// A call that fails, or takes longer than both the interval and a minute, changes nothing and is
/// retried. Its error is logged as it is.
///
/// ```
/// use std::time::Duration;
/// use trimtab::{informer::Informer, source::Poll};
/// # #[derive(Clone, PartialEq)] struct Disk(u64);
/// # impl trimtab::Object for Disk { type Key = u64; fn key(&self) -> u64 { self.0 } }
/// # async fn cloud_disks() -> std::io::Result<Vec<Disk>> { Ok(vec![]) }
///
/// let inventory = Poll::new(Duration::from_secs(30), || async { Ok(cloud_disks().await?) });
/// let informer = Informer::builder("disks", inventory).build();
/// ```
pub struct Poll<K: Object>(Arc<Shared<K>>);

/// The function, and its last answer that worked. Lists and watches are served from `known`, whose
/// lock is the only one. It runs no task: a watch calls the function when it has caught up.
struct Shared<K: Object> {
    interval: Duration,
    list: List<K>,
    known: Memory<K>,
}

impl<K: Object + Clone + PartialEq> Poll<K> {
    /// Calls `list` with `interval` between one answer and the next call.
    pub fn new<F>(interval: Duration, list: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<K>, Failure>> + Send + 'static,
    {
        let interval = interval.max(Duration::from_millis(1));
        Self(Arc::new(Shared {
            interval,
            list: Box::new(move || list().boxed()),
            known: Memory::new(),
        }))
    }
}

impl<K: Object + Clone + PartialEq> Shared<K> {
    /// Calls the function once, and records how its answer differs from the last.
    async fn refresh(&self) -> Result<(), SourceError> {
        let deadline = self.interval.max(DEADLINE);
        let Ok(answer) = tokio::time::timeout(deadline, (self.list)()).await else {
            return Err(SourceError::retry(
                "cannot poll: the call did not return in time",
            ));
        };
        let objects = answer.map_err(|failure| {
            let message = format!("cannot poll: {failure}");
            if failure.is_terminal() {
                SourceError::refused(message)
            } else {
                SourceError::retry(message)
            }
        })?;
        self.known.replace(objects);
        Ok(())
    }
}

#[async_trait]
impl<K: Object + Clone + PartialEq> ListerWatcher<K> for Poll<K> {
    async fn list(&self) -> Result<SourceStream<K>, SourceError> {
        self.0.refresh().await?;
        self.0.known.list().await
    }

    async fn watch(&self, after: &str) -> Result<SourceStream<K>, SourceError> {
        let next = |(poll, version): (Arc<Shared<K>>, u64)| async move {
            if let Some(event) = poll.known.next_after(version) {
                return Ok(Some((event?, (poll, version + 1))));
            }
            tokio::time::sleep(poll.interval).await;
            poll.refresh().await?;
            // The bookmark tells the informer that the source was heard.
            let bookmark = SourceEvent::Bookmark {
                version: version.to_string(),
            };
            Ok(Some((bookmark, (poll, version))))
        };
        Ok(stream::try_unfold((self.0.clone(), parse_version(after)?), next).boxed())
    }

    /// This comes after a failed call. Without one that works, the next watch would pass for a
    /// recovery.
    async fn compare_with(&self, _: &str) -> Result<Option<Ordering>, SourceError> {
        self.0.refresh().await?;
        Ok(None)
    }
}

impl<K: Object> fmt::Debug for Poll<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poll")
            .field("interval", &self.0.interval)
            .finish_non_exhaustive()
    }
}
