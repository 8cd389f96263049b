//! What a controller has declared about one type, before it runs.

use std::{any::Any, sync::Arc};

use kube::core::ObjectMeta;

use super::{
    CacheSource, Grant, Predicate,
    dispatcher::Dispatcher,
    source::Recipe,
    tracker::Tracker,
    wiring::{AnyWiring, Route, Wiring},
};
use crate::{
    cluster::{InformerFactory, Scope},
    error::{Error, Result, short_name},
    object::Object,
    store::Store,
};

/// The mapper of `owns` needs the reconciled kind's scope, which is final only when the controller starts.
pub(super) type LateRoute<K, T> = Box<dyn FnOnce(Option<&Scope>) -> Result<Route<K, T>> + Send>;

pub(super) struct Declaration<K: Object, T: Object> {
    pub(super) source: Option<CacheSource<T>>,
    pub(super) routes: Vec<LateRoute<K, T>>,
    /// Set by `reads`. Without it, reads share the predicate of `owns`.
    pub(super) reads: Option<Option<Predicate<T>>>,
    pub(super) owns_predicate: Option<Predicate<T>>,
    pub(super) child_meta: Option<fn(&T) -> &ObjectMeta>,
}

impl<K: Object, T: Object> Declaration<K, T> {
    pub(super) fn new() -> Self {
        Self {
            source: None,
            routes: Vec::new(),
            reads: None,
            owns_predicate: None,
            child_meta: None,
        }
    }

    pub(super) fn recipe(&self) -> Result<&dyn Recipe<T>> {
        let missing = || {
            Error::config(format!(
                "{} has no cache; give it one with `cache` or `source`",
                short_name::<T>()
            ))
        };
        self.source
            .as_ref()
            .map(|source| &*source.0)
            .ok_or_else(missing)
    }
}

/// What every wiring of one controller shares.
pub(super) struct Site<'a, K: Object> {
    pub(super) factory: &'a InformerFactory,
    pub(super) namespaces: &'a [String],
    pub(super) scope: Option<&'a Scope>,
    pub(super) reconciled: &'a Store<K>,
    pub(super) dispatcher: &'a Arc<Dispatcher<K>>,
}

pub(super) trait AnyDeclaration<K: Object>: Any + Send {
    fn grant(&self, namespaces: &[String]) -> Result<Option<Grant>>;

    fn is_owned(&self) -> bool;

    fn connect(self: Box<Self>, site: &Site<'_, K>) -> Result<Arc<dyn AnyWiring<K>>>;
}

impl<K: Object, T: Object> AnyDeclaration<K> for Declaration<K, T> {
    fn grant(&self, namespaces: &[String]) -> Result<Option<Grant>> {
        let verbs = ["list", "watch", "get", "create", "patch", "delete"];
        let verbs = if self.is_owned() {
            &verbs[..]
        } else {
            &verbs[..2]
        };
        Ok(self
            .recipe()?
            .scope(namespaces)?
            .map(|scope| Grant::new(&scope.resource, &scope.namespaces, verbs)))
    }

    fn is_owned(&self) -> bool {
        self.child_meta.is_some()
    }

    fn connect(self: Box<Self>, site: &Site<'_, K>) -> Result<Arc<dyn AnyWiring<K>>> {
        let informer = self.recipe()?.informer(site.namespaces, site.factory)?;
        Ok(Arc::new(Wiring {
            tracker: Tracker::new(informer.name()),
            informer,
            reconciled: site.reconciled.clone(),
            dispatcher: site.dispatcher.clone(),
            routes: self
                .routes
                .into_iter()
                .map(|route| route(site.scope))
                .collect::<Result<_>>()?,
            read_predicate: self.reads.unwrap_or(self.owns_predicate),
            child_meta: self.child_meta,
        }))
    }
}
