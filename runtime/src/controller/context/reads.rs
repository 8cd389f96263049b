//! Reads from the caches, and the subscriptions that they make.

use std::{any::Any, sync::Arc};

use super::state::Context;
use crate::{
    controller::trigger::KindHandler,
    error::{Error, Result, short_name},
    object::Object,
    store::Query,
};

impl<K: Object> Context<K> {
    /// The object with this key, if it exists.
    ///
    /// Fails if `T` is not declared, if the key is outside the cached namespaces, or if the object
    /// does not decode.
    pub async fn get<T: Object>(&self, key: T::Key) -> Result<Option<Arc<T>>, Error> {
        let kind = self.kind::<T>()?;
        // Subscribing comes first, so a change during the read is not lost.
        self.keep(kind.tracker.track_key(self.key().clone(), key.clone()));
        kind.cache.get(&key, &self.controller.write_wait).await
    }

    /// The objects that `query` selects, in key order. An object that does not decode appears in
    /// the last state that did, if there was one, so that it stops nobody else.
    pub async fn list<T: Object>(&self, query: Query<T>) -> Result<Vec<Arc<T>>, Error> {
        let tracker = &self.kind::<T>()?.tracker;
        self.keep(tracker.track_query(self.key().clone(), query.clone()));
        self.scan(query).await
    }

    /// Like [`list`](Self::list), but without subscribing: for wide reads whose changes should not
    /// wake this key.
    pub async fn scan<T: Object>(&self, query: Query<T>) -> Result<Vec<Arc<T>>, Error> {
        let cache = &self.kind::<T>()?.cache;
        cache.list(&query, &self.controller.write_wait).await
    }

    /// Whether the CRD of an [optional](crate::Controller::optional) kind is installed, or its source
    /// has answered. The key is reconciled again when that changes.
    ///
    /// A kind that is not installed has no objects. A source that has never answered cannot be read.
    ///
    /// ```
    /// use trimtab::{Kind, k8s_openapi::api::core::v1::Service, prelude::*};
    ///
    /// async fn apply_if_installed<T: Kind + serde::Serialize>(cx: &Context<Service>, child: T) -> Outcome {
    ///     if cx.installed::<T>().await? {
    ///         cx.apply_owned(child).await?;
    ///     }
    ///     Ok(Action::done())
    /// }
    /// ```
    pub async fn installed<T: Object>(&self) -> Result<bool, Error> {
        let kind = self.kind::<T>()?;
        self.keep(kind.tracker.track_presence(self.key().clone()));
        Ok(kind.cache.is_present())
    }

    pub(super) fn find_kind<T: Object>(&self) -> Option<&KindHandler<K, T>> {
        let mut kinds = self.controller.kinds.iter();
        kinds.find_map(|kind| (&**kind as &dyn Any).downcast_ref())
    }

    fn kind<T: Object>(&self) -> Result<&KindHandler<K, T>> {
        self.find_kind().ok_or_else(|| {
            Error::config(format!(
                "controller {:?} cannot read {}; add it to `reads(..)`",
                self.controller.name,
                short_name::<T>()
            ))
        })
    }
}
