//! What an informer reads. It is a [`ListerWatcher`] that can also hand an object over as bytes.

use std::cmp::Ordering;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};

use super::{ListerWatcher, SourceError, SourceEvent, SourceStream};
use crate::{
    object::{Claims, Object, Revision},
    store::Content,
};

pub(crate) type FeedStream<K> = BoxStream<'static, Result<FeedEvent<K>, SourceError>>;

/// Its methods are those of [`ListerWatcher`].
#[async_trait]
pub(crate) trait Feed<K: Object>: Send + Sync + 'static {
    async fn list(&self) -> Result<FeedStream<K>, SourceError>;

    async fn watch(&self, after: &str) -> Result<FeedStream<K>, SourceError>;

    async fn compare_with(&self, version: &str) -> Result<Option<Ordering>, SourceError>;
}

/// A [`SourceEvent`].
pub(crate) struct FeedEvent<K: Object> {
    pub(crate) version: String,
    pub(crate) news: News<K>,
}

pub(crate) enum News<K: Object> {
    /// The content is the reason if the object cannot be decoded.
    Changed(K::Key, Revision, Result<Content<K>, String>, Claims),
    Deleted(K::Key, Option<Content<K>>),
    Listed,
    Bookmark,
}

impl<K: Object> From<SourceEvent<K>> for FeedEvent<K> {
    fn from(event: SourceEvent<K>) -> Self {
        let (news, version) = match event {
            SourceEvent::Changed { object, version } => {
                let revision = Revision::new(object.incarnation(), &version);
                let news =
                    News::Changed(object.key(), revision, Ok(object.into()), Claims::default());
                (news, version)
            }
            SourceEvent::Undecodable {
                key,
                incarnation,
                version,
                reason,
            } => {
                let revision = Revision::new(incarnation.as_deref(), &version);
                let news = News::Changed(key, revision, Err(reason), Claims::default());
                (news, version)
            }
            SourceEvent::Deleted { key, last, version } => {
                (News::Deleted(key, last.map(Content::from)), version)
            }
            SourceEvent::Listed { version } => (News::Listed, version),
            SourceEvent::Bookmark { version } => (News::Bookmark, version),
        };
        Self { version, news }
    }
}

/// The feed of a user's backend.
pub(crate) struct Backend<L>(pub(crate) L);

fn convert<K: Object>(stream: SourceStream<K>) -> FeedStream<K> {
    stream.map_ok(FeedEvent::from).boxed()
}

#[async_trait]
impl<K: Object, L: ListerWatcher<K>> Feed<K> for Backend<L> {
    async fn list(&self) -> Result<FeedStream<K>, SourceError> {
        self.0.list().await.map(convert)
    }

    async fn watch(&self, after: &str) -> Result<FeedStream<K>, SourceError> {
        self.0.watch(after).await.map(convert)
    }

    async fn compare_with(&self, version: &str) -> Result<Option<Ordering>, SourceError> {
        self.0.compare_with(version).await
    }
}
