//! Where a controller's cache of one type comes from.

use std::{any::Any, fmt};

use crate::{
    cluster::{InformerFactory, Kind, Scope, Watch, scope_of},
    error::{Error, Result},
    informer::Informer,
    object::Object,
};

/// What [`Controller::source`](super::Controller::source) takes: a [`Watch`], or an [`Informer`] over any backend.
///
/// An informer of a Kubernetes kind must be the manager's own, because no other hears of its writes.
pub struct CacheSource<T: Object>(pub(super) Box<dyn Recipe<T>>);

/// `namespaces` are the controller's, for a kind that has none of its own.
pub(super) trait Recipe<T: Object>: Any + Send {
    /// `None` if it is not in a cluster.
    fn scope(&self, namespaces: &[String]) -> Result<Option<Scope>>;

    fn informer(&self, namespaces: &[String], factory: &InformerFactory) -> Result<Informer<T>>;
}

impl<T: Kind> Recipe<T> for Watch<T> {
    fn scope(&self, namespaces: &[String]) -> Result<Option<Scope>> {
        Ok(Some(
            Watch::scope(&self.clone().default_namespaces(namespaces))?.clone(),
        ))
    }

    fn informer(&self, namespaces: &[String], factory: &InformerFactory) -> Result<Informer<T>> {
        factory.informer(self.clone().default_namespaces(namespaces))
    }
}

impl<T: Object> Recipe<T> for Informer<T> {
    fn scope(&self, _: &[String]) -> Result<Option<Scope>> {
        Ok(scope_of(self).cloned())
    }

    fn informer(&self, _: &[String], factory: &InformerFactory) -> Result<Informer<T>> {
        if scope_of(self).is_some() && !factory.set().contains(self) {
            return Err(Error::config(format!(
                "the informer of {} is from another factory, and would not show this manager's writes; \
                 give a `Watch`, or an informer from `Manager::informers`",
                self.name()
            )));
        }
        factory
            .set()
            .add(self, factory.registry())
            .map(|()| self.clone())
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
