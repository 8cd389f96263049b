//! A backend for collections that can only be listed.

use std::{cmp::Ordering, fmt, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};

use super::{ListerWatcher, Memory, SourceError, SourceStream, async_trait, memory::parse};
use crate::{error::Failure, object::Object};

/// A call may take as long as the interval, and at least this long.
const DEADLINE: Duration = Duration::from_secs(60);

type List<K> = Box<dyn Fn() -> BoxFuture<'static, Result<Vec<K>, Failure>> + Send + Sync>;

/// Calls a function again and again, and turns the differences between its answers into events.
///
/// A call that fails, or takes longer than both the interval and a minute, changes nothing and is retried.
/// Its error is logged as it is.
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
    async fn refresh(&self) -> Result<(), SourceError> {
        match tokio::time::timeout(self.interval.max(DEADLINE), (self.list)()).await {
            Ok(Ok(objects)) => {
                self.known.replace(objects);
                Ok(())
            }
            Ok(Err(failure)) if failure.is_terminal() => {
                Err(SourceError::refused(format!("cannot poll: {failure}")))
            }
            Ok(Err(failure)) => Err(SourceError::retry(format!("cannot poll: {failure}"))),
            Err(_) => Err(SourceError::retry(
                "cannot poll: the call did not return in time",
            )),
        }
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
            Ok(Some((
                super::SourceEvent::Bookmark {
                    version: version.to_string(),
                },
                (poll, version),
            )))
        };
        Ok(stream::try_unfold((self.0.clone(), parse(after)?), next).boxed())
    }

    /// This comes after a failed call. Without one that works, the next watch would pass for a recovery.
    async fn compare_with(&self, _: &str) -> Result<Option<Ordering>, SourceError> {
        self.0.refresh().await.map(|()| None)
    }
}

impl<K: Object> fmt::Debug for Poll<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poll")
            .field("interval", &self.0.interval)
            .finish_non_exhaustive()
    }
}
