//! What a controller has declared about one type, before it runs.

use std::{any::Any, sync::Arc};

use kube::core::ObjectMeta;

use super::source::{CacheSource, Recipe};
use crate::{
    cluster::{AnyCache, Cache, Cluster, Grant, Need, Scope, same_resource},
    controller::{
        keys::KeyStates,
        trigger::{
            AnyKindHandler, KindHandler, KindOptions, Labelled, Predicate, ReadTracker, Route,
        },
    },
    error::{Error, Result, short_name},
    object::Object,
};

/// The mapper of `owns` needs the reconciled kind's scope, which is final only when the controller
/// starts.
type LateRoute<K, T> = Box<dyn FnOnce(Option<&Scope>) -> Result<Route<K, T>> + Send>;

/// What a controller of `K` will do with the type `T`. It becomes a [`KindHandler`].
pub(super) struct Declaration<K: Object, T: Object> {
    pub(super) source: Option<CacheSource<T>>,
    pub(super) routes: Vec<LateRoute<K, T>>,
    pub(super) reads: Option<Reads<T>>,
    pub(super) owns: Option<Owns<T>>,
    pub(super) options: KindOptions,
    pub(super) labelled: Option<Labelled<K, T>>,
    mentions: Vec<Mention>,
}

/// What one attribute of the derive says about the type, as it is written there.
struct Mention {
    reconciler: &'static str,
    selectors: &'static str,
    /// Set for a `reads`, to its predicate or to nothing.
    reads: Option<&'static str>,
}

pub(super) struct Reads<T> {
    pub(super) predicate: Option<Predicate<T>>,
}

pub(super) struct Owns<T> {
    pub(super) predicate: Option<Predicate<T>>,
    /// An owned kind is a Kubernetes kind, but that is not in the bounds here.
    pub(super) meta: fn(&T) -> &ObjectMeta,
}

impl<K: Object, T: Object> Declaration<K, T> {
    pub(super) fn new() -> Self {
        Self {
            source: None,
            routes: Vec::new(),
            reads: None,
            owns: None,
            options: KindOptions::default(),
            labelled: None,
            mentions: Vec::new(),
        }
    }

    pub(super) fn mention(
        &mut self,
        reconciler: &'static str,
        selectors: &'static str,
        reads: Option<&'static str>,
    ) {
        self.mentions.push(Mention {
            reconciler,
            selectors,
            reads,
        });
    }

    /// Warns of what the derive refuses to compile if the type is spelled the same each time.
    fn warn_of_clashes(&self) {
        let Some(first) = self.mentions.first() else {
            return;
        };
        let kind = short_name::<T>();
        if self
            .mentions
            .iter()
            .any(|it| it.selectors != first.selectors)
        {
            tracing::warn!(
                controller = first.reconciler,
                "the derive names {kind} twice with different selectors, but a type has one cache, \
                 and objects outside it read as absent; give it the same `labels`, `fields` and \
                 `namespaces` each time, or use another type, such as `PartialObjectMeta<{kind}>`"
            );
        }
        let predicates: Vec<_> = self.mentions.iter().filter_map(|it| it.reads).collect();
        if predicates.windows(2).any(|pair| pair[0] != pair[1]) {
            tracing::warn!(
                controller = first.reconciler,
                "the derive names {kind} in `reads` twice, and only the last predicate counts; \
                 name it once, and join predicates with `Predicate::or`"
            );
        }
    }

    pub(super) fn recipe(&self) -> Result<&dyn Recipe<T>> {
        match &self.source {
            Some(source) => Ok(&*source.0),
            None => Err(Error::config(format!(
                "{} has no cache; give it one with `cache` or `source`",
                short_name::<T>()
            ))),
        }
    }

    /// That of `reads`, and without a `reads` that of `owns`.
    fn read_predicate(&self) -> Option<Predicate<T>> {
        match &self.reads {
            Some(reads) => reads.predicate.clone(),
            None => self.owns.as_ref()?.predicate.clone(),
        }
    }
}

/// What every handler of one controller is built from.
pub(super) struct HandlerInputs<'a, K: Object> {
    pub(super) cluster: &'a Cluster,
    /// The controller's.
    pub(super) namespaces: &'a [String],
    pub(super) reconciled: &'a Cache<K>,
    pub(super) keys: &'a Arc<KeyStates<K>>,
    pub(super) grants: &'a [Grant],
    /// The controller's field manager, and those that it takes over.
    pub(super) field_managers: Vec<&'a str>,
}

/// A [`Declaration`] whose declared type is erased.
pub(super) trait AnyDeclaration<K: Object>: Any + Send {
    /// `None` if the type is not from a cluster. `namespaces` are the controller's.
    fn scope(&self, namespaces: &[String]) -> Result<Option<Scope>>;

    fn is_owned(&self) -> bool;

    fn options(&self) -> KindOptions;

    fn build(self: Box<Self>, inputs: &HandlerInputs<'_, K>) -> Result<Arc<dyn AnyKindHandler<K>>>;
}

impl<K: Object, T: Object> AnyDeclaration<K> for Declaration<K, T> {
    fn scope(&self, namespaces: &[String]) -> Result<Option<Scope>> {
        self.recipe()?.scope(namespaces)
    }

    fn is_owned(&self) -> bool {
        self.owns.is_some()
    }

    fn options(&self) -> KindOptions {
        self.options
    }

    fn build(self: Box<Self>, inputs: &HandlerInputs<'_, K>) -> Result<Arc<dyn AnyKindHandler<K>>> {
        self.warn_of_clashes();
        let cache = self.recipe()?.cache(inputs.namespaces, inputs.cluster)?;
        cache.add_need(if self.options.is_optional {
            Need::Optional
        } else {
            Need::Required
        });
        if cache
            .scope()
            .is_some_and(|scope| may_apply(inputs.grants, scope))
        {
            for manager in &inputs.field_managers {
                cache.keep_claims_of(manager);
            }
        }
        let read_predicate = self.read_predicate();
        let routes = self
            .routes
            .into_iter()
            .map(|route| route(inputs.reconciled.scope()));
        Ok(Arc::new(KindHandler {
            tracker: ReadTracker::new(cache.name()),
            cache,
            reconciled: inputs.reconciled.informer().store().clone(),
            keys: inputs.keys.clone(),
            routes: routes.collect::<Result<_>>()?,
            read_predicate,
            child_meta: self.owns.map(|owns| owns.meta),
            options: self.options,
            labelled: self.labelled.zip(inputs.reconciled.scope().cloned()),
        }))
    }
}

fn may_apply(grants: &[Grant], cached: &Scope) -> bool {
    grants.iter().any(|grant| {
        same_resource(&grant.resource, &cached.resource)
            && grant.verbs.iter().any(|verb| verb == "patch")
    })
}
