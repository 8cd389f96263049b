//! Where an informer's objects come from: the [`ListerWatcher`] trait, and two backends for
//! anything that is not Kubernetes. The Kubernetes backend is made from a [`Watch`](crate::Watch).

mod feed;
mod memory;
mod poll;

use std::{cmp::Ordering, fmt, time::Duration};

/// The attribute that an implementation of [`ListerWatcher`] needs.
pub use async_trait::async_trait;
use futures::stream::BoxStream;

pub(crate) use self::feed::{Backend, Feed, FeedEvent, FeedStream, News};
pub use self::{memory::Memory, poll::Poll};
use crate::object::Object;

/// What a list or a watch yields. An error ends it.
pub type SourceStream<K> = BoxStream<'static, Result<SourceEvent<K>, SourceError>>;

/// A collection that can be listed, and then watched from the list's version.
///
/// A version is opaque text, which in Kubernetes is the `resourceVersion`. A backend sets its own
/// deadlines: an informer waits as long as a call or a stream does.
///
/// ```
/// use futures::{StreamExt, stream};
/// use trimtab::source::{ListerWatcher, SourceError, SourceEvent, SourceStream, async_trait};
/// # struct Region(&'static str);
/// # impl trimtab::Object for Region {
/// #     type Key = &'static str;
/// #     fn key(&self) -> &'static str { self.0 }
/// # }
///
/// struct Fixed;
///
/// #[async_trait]
/// impl ListerWatcher<Region> for Fixed {
///     async fn list(&self) -> Result<SourceStream<Region>, SourceError> {
///         let region = SourceEvent::Changed { object: Region("north"), version: "1".into() };
///         let end = SourceEvent::Listed { version: "1".into() };
///         Ok(stream::iter([Ok(region), Ok(end)]).boxed())
///     }
///
///     async fn watch(&self, _after: &str) -> Result<SourceStream<Region>, SourceError> {
///         Ok(stream::pending().boxed())
///     }
/// }
/// ```
#[async_trait]
pub trait ListerWatcher<K: Object>: Send + Sync + 'static {
    /// Yields every object once, as of now or later, and then [`SourceEvent::Listed`]. It may go on
    /// as a watch from there.
    async fn list(&self) -> Result<SourceStream<K>, SourceError>;

    /// Yields every change after this version, in order. When the stream ends, the informer resumes
    /// it.
    async fn watch(&self, after: &str) -> Result<SourceStream<K>, SourceError>;

    /// How the source's current version compares with `version`, if versions have an order.
    ///
    /// This is asked after a broken or silent watch. `Less` means that the version went backwards,
    /// as a `resourceVersion` does after an etcd restore, and makes the informer start afresh.
    async fn compare_with(&self, version: &str) -> Result<Option<Ordering>, SourceError> {
        let _ = version;
        Ok(None)
    }
}

/// One item of a [`SourceStream`].
#[derive(Debug)]
#[non_exhaustive]
pub enum SourceEvent<K: Object> {
    /// An object is in the list, is new, or has changed.
    Changed {
        /// Its state.
        object: K,
        /// The version of its last change. A later list skips an object whose version is the same
        /// and not empty.
        version: String,
    },
    /// An object exists, but cannot be decoded and is skipped. It is not taken as deleted.
    Undecodable {
        /// Its key.
        key: K::Key,
        /// Its [`Object::incarnation`].
        incarnation: Option<String>,
        /// The version of its last change.
        version: String,
        /// What is wrong. This is logged, so it must not quote the object.
        reason: String,
    },
    /// An object is gone.
    Deleted {
        /// Its key.
        key: K::Key,
        /// Its final state, if known.
        last: Option<K>,
        /// The version of the deletion.
        version: String,
    },
    /// The list is complete.
    Listed {
        /// The version to watch from.
        version: String,
    },
    /// Nothing has changed up to a version.
    Bookmark {
        /// The version to resume from.
        version: String,
    },
}

/// Why a list or a watch failed, and what the informer should do about it. It backs off in every
/// case.
#[derive(Clone, Debug)]
pub struct SourceError {
    pub(crate) remedy: Remedy,
    pub(crate) wait: Duration,
    /// It is worth a warning only if it keeps coming.
    pub(crate) is_usual: bool,
    /// The source says that it has no such collection.
    pub(crate) is_missing: bool,
    message: String,
}

/// What an informer does about a [`SourceError`], as its constructor of the same name describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    Retry,
    Relist,
    Refused,
}

impl SourceError {
    fn new(remedy: Remedy, message: impl Into<String>) -> Self {
        Self {
            remedy,
            wait: Duration::ZERO,
            is_usual: false,
            is_missing: false,
            message: message.into(),
        }
    }

    /// A passing fault. A watch resumes from its last version.
    pub fn retry(message: impl Into<String>) -> Self {
        Self::new(Remedy::Retry, message)
    }

    /// The watch cannot resume, so the informer must list again.
    pub fn relist(message: impl Into<String>) -> Self {
        Self::new(Remedy::Relist, message)
    }

    /// Somebody has to act, for example to grant a permission. The informer is unhealthy until a
    /// list works again.
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(Remedy::Refused, message)
    }

    /// Asks the informer to wait at least this long.
    #[must_use]
    pub fn not_before(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    pub(crate) fn missing(self) -> Self {
        Self {
            is_missing: true,
            ..self
        }
    }

    pub(crate) fn usual(self) -> Self {
        Self {
            is_usual: true,
            ..self
        }
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SourceError {}
