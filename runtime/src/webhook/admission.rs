//! What a handler can ask of its request, and of the manager.

use std::{any::Any, fmt, sync::Arc};

use k8s_openapi::api::authentication::v1::UserInfo;
use parking_lot::Mutex;
use prometheus::Histogram;

use crate::{
    cluster::{AnyCache, Cache, Cluster},
    error::{Error, Result, short_name},
    object::Object,
    store::Query,
};

/// What all the requests of one manager can read.
pub(super) struct Caches {
    pub(super) cluster: Arc<Cluster>,
    /// Each is a [`Cache`] that `Webhooks::reads` has asked for.
    pub(super) declared: Vec<Arc<dyn Any + Send + Sync>>,
    pub(super) write_wait: Histogram,
}

/// One write that is being admitted.
///
/// ```
/// use trimtab::{Key, k8s_openapi::api::core::v1::ConfigMap, webhook::{Admission, Denial}};
///
/// async fn check_template(cx: &Admission, namespace: &str, name: &str) -> Result<(), Denial> {
///     if cx.get::<ConfigMap>(Key::new(namespace, name)).await?.is_none() {
///         cx.warn("the template does not exist yet");
///     }
///     Ok(())
/// }
/// ```
pub struct Admission {
    user: UserInfo,
    is_dry_run: bool,
    warnings: Mutex<Vec<String>>,
    caches: Arc<Caches>,
}

impl Admission {
    pub(super) fn new(user: UserInfo, is_dry_run: bool, caches: Arc<Caches>) -> Self {
        Self {
            user,
            is_dry_run,
            warnings: Mutex::default(),
            caches,
        }
    }

    /// Who sent the write.
    pub fn user(&self) -> &UserInfo {
        &self.user
    }

    /// Whether nothing will be stored. A handler must have no side effects then.
    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }

    /// Shows `message` to whoever sent the write, whether it is admitted or not.
    pub fn warn(&self, message: impl AsRef<str>) {
        // The server drops a warning that has a line break.
        let line = message.as_ref().replace(char::is_control, " ");
        self.warnings.lock().push(line);
    }

    /// The cached object with this key. `T` must be in [`Webhooks::reads`](super::Webhooks::reads), or
    /// have one cache in the manager's controllers. It waits for that cache's first list.
    ///
    /// If the cache lacks the object, the server is asked, so one that has just been created is found.
    /// One that the cache has can trail other processes' writes.
    pub async fn get<T: Object>(&self, key: T::Key) -> Result<Option<Arc<T>>, Error> {
        self.cache::<T>()
            .await?
            .get_confirmed(&key, &self.caches.write_wait)
            .await
    }

    /// The cached objects that `query` selects, as for [`get`](Self::get). The server is not asked, so
    /// this cannot enforce a limit exactly.
    pub async fn list<T: Object>(&self, query: Query<T>) -> Result<Vec<Arc<T>>, Error> {
        self.cache::<T>()
            .await?
            .list(&query, &self.caches.write_wait)
            .await
    }

    async fn cache<T: Object>(&self) -> Result<Arc<Cache<T>>> {
        let declared = self.caches.declared.iter();
        let mut found: Vec<Arc<Cache<T>>> = declared
            .filter_map(|cache| cache.clone().downcast().ok())
            .collect();
        if found.is_empty() {
            found = self.caches.cluster.caches.of_type();
        }
        let [cache] = &*found else {
            return Err(Error::config(format!(
                "a webhook cannot read {}, of which the manager has {} caches; name one in `Webhooks::reads`",
                short_name::<T>(),
                found.len()
            )));
        };
        cache.synced().await;
        Ok(cache.clone())
    }

    pub(super) fn into_warnings(self) -> Vec<String> {
        self.warnings.into_inner()
    }
}

impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admission").finish_non_exhaustive()
    }
}
