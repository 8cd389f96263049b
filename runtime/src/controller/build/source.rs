//! Where a controller's cache of one type comes from.

use std::{any::Any, fmt, sync::Arc};

use crate::{
    cluster::{Cache, Cluster, Kind, Scope, Watch, scope_of},
    error::Result,
    informer::Informer,
    object::Object,
};

/// What [`Controller::source`](crate::Controller::source) takes: a [`Watch`], or an [`Informer`]
/// over any backend.
///
/// An informer of a Kubernetes kind must be the manager's own, because no other hears of its
/// writes.
pub struct CacheSource<T: Object>(pub(super) Box<dyn Recipe<T>>);

/// Makes a cache. `namespaces` are the controller's, for a kind that has none of its own.
pub(super) trait Recipe<T: Object>: Any + Send {
    /// `None` if it is not in a cluster.
    fn scope(&self, namespaces: &[String]) -> Result<Option<Scope>>;

    fn cache(&self, namespaces: &[String], cluster: &Cluster) -> Result<Arc<Cache<T>>>;
}

impl<T: Kind> Recipe<T> for Watch<T> {
    fn scope(&self, namespaces: &[String]) -> Result<Option<Scope>> {
        let watch = self.clone().default_namespaces(namespaces);
        Ok(Some(watch.scope()?.clone()))
    }

    fn cache(&self, namespaces: &[String], cluster: &Cluster) -> Result<Arc<Cache<T>>> {
        cluster.cache(&self.clone().default_namespaces(namespaces))
    }
}

impl<T: Object> Recipe<T> for Informer<T> {
    fn scope(&self, _: &[String]) -> Result<Option<Scope>> {
        Ok(scope_of(self).cloned())
    }

    fn cache(&self, _: &[String], cluster: &Cluster) -> Result<Arc<Cache<T>>> {
        cluster.caches.for_informer(self)
    }
}

impl<T: Kind> From<Watch<T>> for CacheSource<T> {
    fn from(watch: Watch<T>) -> Self {
        Self(Box::new(watch))
    }
}

impl<T: Object> From<Informer<T>> for CacheSource<T> {
    fn from(informer: Informer<T>) -> Self {
        Self(Box::new(informer))
    }
}

impl<T: Object> fmt::Debug for CacheSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheSource").finish_non_exhaustive()
    }
}
