//! The public builder of a controller. The derive only calls this.

use std::{any::Any, fmt, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt};
use kube::core::ApiResource;
use serde::Serialize;

use super::{
    declaration::{Owns, Reads},
    grants::DeclaredWrite,
    source::CacheSource,
    spec::{AnyControllerSpec, ControllerSpec},
};
use crate::{
    cluster::{Kind, Watch},
    controller::{
        hooks::{Cleanup, Hook, OnDeleted, OnFailure, Reconcile, hook},
        run::{CleanupFinalizer, RunOptions, clearing_condition, set_condition_hook},
        trigger::{Labelled, Predicate, Relation, Route, owner_route},
    },
    error::{Error, short_name},
    object::Object,
    queue::Retry,
    store::Store,
};

/// A controller's name, kind and wiring. Usually [derived](macro@crate::Reconciler); see
/// [`Controller`] for doing it by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a controller",
    note = "put `#[derive(Reconciler)]` and `#[reconciler(kind = ...)]` on it"
)]
pub trait Reconciler: Reconcile<Self::Kind> + Sized {
    /// The type of the objects that it reconciles.
    type Kind: Object;

    /// Labels its metrics and logs, and is its field manager.
    const NAME: &'static str;

    /// Declares its caches, triggers and options.
    fn wire(&self, controller: Controller<Self>) -> Controller<Self>;
}

type KeyOf<R> = <<R as Reconciler>::Kind as Object>::Key;

/// A reconciler with its wiring. Use it to override what the derive declared, or to do without the
/// derive.
///
/// Each type that the controller reconciles, owns, watches or reads has one cache, which is given
/// by [`cache`](Self::cache) or [`source`](Self::source). Mistakes are reported when the manager
/// runs.
///
/// ```
/// use std::sync::Arc;
/// use trimtab::{k8s_openapi::api::core::v1::{ConfigMap, Secret}, prelude::*};
///
/// struct Mirror;
///
/// impl Reconciler for Mirror {
///     type Kind = ConfigMap;
///     const NAME: &str = "mirror";
///
///     fn wire(&self, controller: Controller<Self>) -> Controller<Self> {
///         controller.cache::<ConfigMap>(|watch| watch.labels("mirror=true")).owns::<Secret>(None).cache::<Secret>(|watch| watch)
///     }
/// }
/// # impl Reconcile<ConfigMap> for Mirror {
/// #     async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context<ConfigMap>) -> Outcome { Ok(Action::done()) }
/// # }
///
/// // What is known only at run time goes on top.
/// let controller = Controller::new(Mirror).workers(16).namespaces(["shop"]);
/// ```
#[must_use]
pub struct Controller<R: Reconciler> {
    reconciler: Arc<R>,
    spec: ControllerSpec<R::Kind>,
    /// Whether `resource_names` may limit the last of the writes.
    has_open_write: bool,
}

impl<R: Reconciler> Controller<R> {
    /// Starts from what [`Reconciler::wire`] declares.
    pub fn new(reconciler: R) -> Self {
        let reconciler = Arc::new(reconciler);
        let reconcile = reconcile_hook(&reconciler);
        let mut wired = reconciler.wire(Self {
            reconciler: reconciler.clone(),
            spec: ControllerSpec::new(R::NAME, reconcile),
            has_open_write: false,
        });
        wired.has_open_write = false;
        wired
    }

    /// Replaces [`Reconciler::NAME`]. It is the field manager, so keep it the same from release to
    /// release.
    pub fn name(mut self, name: &str) -> Self {
        name.clone_into(&mut self.spec.name);
        self
    }

    /// How many keys are reconciled at a time: 4 by default.
    pub fn workers(mut self, workers: usize) -> Self {
        self.spec.options.workers = workers;
        self
    }

    /// When a reconcile is cancelled and counted as failed: after 5 minutes by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.spec.options.timeout = timeout;
        self
    }

    /// Also reconciles every object once a `period`, plus up to a quarter. Zero, the default, means
    /// never.
    pub fn resync(mut self, period: Duration) -> Self {
        self.spec.options.resync = (!period.is_zero()).then_some(period);
        self
    }

    /// How failed keys are retried.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.spec.retry = retry;
        self
    }

    /// How many times in a row a key may be woken by nothing but its own writes, directly or by way
    /// of other keys, before it is slowed: 16 by default. Zero means never.
    pub fn loop_limit(mut self, runs: u32) -> Self {
        self.spec.loop_limit = runs;
        self
    }

    /// Limits every namespaced kind to these namespaces, unless its [`Watch`] names its own.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.namespaces = namespaces.into_iter().map(Into::into).collect();
        self
    }

    /// Filters the updates of the reconciled kind.
    pub fn predicate(mut self, predicate: Predicate<R::Kind>) -> Self {
        self.spec.predicate = Some(predicate);
        self
    }

    /// Caches the Kubernetes kind `T`. `adjust` gets the [`Watch`] declared so far, or a new one.
    pub fn cache<T: Kind<DynamicType = ()>>(
        mut self,
        adjust: impl FnOnce(Watch<T>) -> Watch<T>,
    ) -> Self {
        let Some(declared) = self.spec.declare::<T>().source.take() else {
            return self.source(adjust(Watch::new()));
        };
        match (declared.0 as Box<dyn Any>).downcast() {
            Ok(watch) => self.source(adjust(*watch)),
            Err(_) => {
                let kind = short_name::<T>();
                self.spec.note_mistake(format!(
                    "{kind} comes from an informer, which `cache` cannot adjust"
                ));
                self
            }
        }
    }

    /// Takes `T` from an informer over any backend, which the manager then runs, or from a dynamic
    /// [`Watch`]. It replaces the cache that was declared for `T`.
    pub fn source<T: Object>(mut self, source: impl Into<CacheSource<T>>) -> Self {
        self.spec.declare().source = Some(source.into());
        self
    }

    /// Lets reconciles read `T`. `predicate` filters the updates that wake a reader.
    pub fn reads<T: Object>(mut self, predicate: Option<Predicate<T>>) -> Self {
        self.spec.declare().reads = Some(Reads { predicate });
        self
    }

    /// Lets the manager start and stay ready while the CRD of `T` is not installed, or while its
    /// source fails. [`Context::installed`](crate::Context::installed) tells which it is.
    ///
    /// It has no effect on a cache that another controller or `Manager::informers` needs.
    pub fn optional<T: Object>(mut self) -> Self {
        self.spec.declare::<T>().options.is_optional = true;
        self
    }

    /// Reconciles the keys that `mapper` gives for the old and for the new state of each changed
    /// `T`.
    ///
    /// `mapper` also gets the cache of the reconciled kind. It runs on the informer's task, so keep
    /// it quick.
    pub fn watches<T: Object>(
        mut self,
        predicate: Option<Predicate<T>>,
        mapper: impl Fn(&T, &Store<R::Kind>) -> Vec<KeyOf<R>> + Send + Sync + 'static,
    ) -> Self {
        let route = Route {
            relation: Relation::Watched,
            predicate,
            mapper: Box::new(move |state, reconciled| mapper(state.object(), reconciled)),
        };
        self.spec.declare().routes.push(Box::new(|_| Ok(route)));
        self
    }

    /// Reconciles each key that `keys` yields, if its object exists. The stream is polled only on the leader, unless the controller is
    /// [`sharded`](Self::sharded). Then each replica must get every key, and drops those of the others.
    pub fn trigger(mut self, keys: impl Stream<Item = KeyOf<R>> + Send + 'static) -> Self {
        self.spec.key_streams.push(keys.boxed());
        self
    }

    /// Declares that reconciles write `T`, for `apply`, `delete` and
    /// [`Manager::rbac`](crate::Manager::rbac).
    ///
    /// A verb can name a subresource, as in `"create eviction"`. No verbs at all means get, create,
    /// update, patch and delete.
    ///
    /// `namespaces` says where, and an empty list means everywhere. With `None` it is where this
    /// controller caches the kind, or else in the controller's namespaces.
    pub fn writes<T: Kind<DynamicType = ()>>(
        self,
        verbs: &[&str],
        namespaces: Option<&[&str]>,
    ) -> Self {
        self.with_write(DeclaredWrite::new(Watch::<T>::new(), verbs, namespaces))
    }

    /// Like [`writes`](Self::writes), for a kind that is known only at run time. For one that is
    /// cluster-scoped, give an empty list of `namespaces`.
    pub fn writes_dynamic(
        self,
        resource: ApiResource,
        verbs: &[&str],
        namespaces: Option<&[&str]>,
    ) -> Self {
        self.with_write(DeclaredWrite::new(
            Watch::dynamic(resource),
            verbs,
            namespaces,
        ))
    }

    /// Limits the [`writes`](Self::writes) or [`writes_dynamic`](Self::writes_dynamic) before it to the
    /// objects with these names, as `resourceNames` does in a role.
    pub fn resource_names(mut self, names: &[&str]) -> Self {
        match self.spec.writes.pop_if(|_| self.has_open_write) {
            Some(write) => self = self.with_write(write.only_for(names)),
            None => self
                .spec
                .note_mistake("each `resource_names` must follow a `writes` of its own".to_owned()),
        }
        self.has_open_write = false;
        self
    }

    fn with_write(mut self, write: Result<DeclaredWrite, Error>) -> Self {
        self.has_open_write = write.is_ok();
        match write {
            Ok(write) => self.spec.writes.push(write),
            Err(error) => self.spec.note_mistake(format!("in `writes`: {error}")),
        }
        self
    }

    /// Calls [`OnFailure`] after each failure.
    pub fn on_failure(mut self) -> Self
    where
        R: OnFailure<R::Kind>,
    {
        let reconciler = self.reconciler.clone();
        self.spec
            .options
            .on_failure
            .push(Box::new(move |object, failure, cx| {
                let this = reconciler.clone();
                async move { this.on_failure(object, failure, cx).await }.boxed()
            }));
        self
    }

    /// Calls [`OnDeleted`] for each deletion.
    pub fn on_deleted(mut self) -> Self
    where
        R: OnDeleted<R::Kind>,
    {
        let call = hook(&self.reconciler, |this, last, cx| {
            async move { this.on_deleted(last, cx).await }.boxed()
        });
        self.spec.options.on_deleted = Some(call);
        self
    }

    /// For the derive, which cannot tell whether two spellings are one type. `selectors` and
    /// `reads` are the text of one attribute that names `T`.
    #[doc(hidden)]
    pub fn __mention<T: Object>(
        mut self,
        selectors: &'static str,
        reads: Option<&'static str>,
    ) -> Self {
        self.spec.declare::<T>().mention(R::NAME, selectors, reads);
        self
    }

    /// Spreads the keys over the replicas, if the manager has [`Sharding`](crate::Sharding).
    ///
    /// Only for a controller that keeps nothing about several keys in memory: another replica's
    /// writes reach its cache late, and a lock does not reach another replica at all.
    pub fn sharded(mut self) -> Self {
        self.spec.is_sharded = true;
        self
    }

    pub(crate) fn into_spec(self) -> Box<dyn AnyControllerSpec> {
        Box::new(self.spec)
    }
}

impl<R: Reconciler<Kind: Kind>> Controller<R> {
    /// Reconciles an object when a `T` that it controls changes, and allows
    /// [`apply_owned`](crate::Context::apply_owned).
    ///
    /// `predicate` filters those updates, and also the tracked reads of `T` unless
    /// [`reads`](Self::reads) has its own.
    pub fn owns<T: Kind>(mut self, predicate: Option<Predicate<T>>) -> Self {
        let declaration = self.spec.declare::<T>();
        declaration.owns = Some(Owns {
            predicate: predicate.clone(),
            meta: T::meta,
        });
        declaration
            .routes
            .push(Box::new(|scope| owner_route(scope, predicate)));
        self
    }

    /// Lets [`apply_owned`](crate::Context::apply_owned) make a `T` that is cluster-scoped or in
    /// another namespace. Such a child gets a label in place of an owner reference.
    ///
    /// Every reconciled object gets the finalizer `children.trimtab/NAME`, and the controller
    /// deletes those children with it, under every propagation policy. It also deletes such
    /// a child that it finds when no object has its owner's name.
    pub fn by_label<T: Kind>(mut self) -> Self {
        let declaration = self.spec.declare::<T>();
        declaration.options.is_by_label = true;
        declaration.labelled = Some(Labelled::new());
        self.spec.options.delete_strays = Some(|cx| cx.delete_strays().boxed());
        self.spec.add_finalizers = Some(RunOptions::add_finalizers);
        self
    }

    /// Before an object is applied, makes the fields of this field manager the controller's own, so
    /// that the apply removes those that it does not set. [`prune`](crate::Context::prune) then also
    /// deletes the children that this manager made.
    ///
    /// The reconciled object and every status are left alone. Stop the old controller first.
    pub fn takes_over(mut self, field_manager: &str) -> Self {
        self.spec.old_managers.push(field_manager.to_owned());
        self
    }

    /// After a failure, a timeout or a panic, sets the condition of this type to `False`, with the
    /// error as its message. Its reason is `ReconcileFailed`, `ReconcileTimedOut` or
    /// `ReconcilePanicked`. A reconcile that succeeds and does not replace it removes it.
    pub fn failure_condition(mut self, condition: &str) -> Self
    where
        R::Kind: Serialize,
    {
        let options = &mut self.spec.options;
        options.on_failure.push(set_condition_hook(condition));
        options.reconcile = clearing_condition(condition, options.reconcile.clone());
        self
    }

    /// Treats an object that stops matching the kind's selector as deleted: runs [`Cleanup`], and
    /// removes the finalizer. That includes one that left while no controller ran.
    ///
    /// No controller with another selector may use the same finalizer, or this one would clean up
    /// its objects.
    pub fn cleanup_on_leave(mut self) -> Self {
        self.spec.cleanup_on_leave = true;
        self
    }

    /// Adds this finalizer before an object's first reconcile, and removes it when [`Cleanup`] is
    /// done. `name` is a domain, a slash and a name. Clusters store it, so keep it the same from
    /// release to release.
    ///
    /// An object that stops matching the kind's selector keeps the finalizer, and so cannot be
    /// deleted until it matches again. That is logged, and
    /// [`cleanup_on_leave`](Self::cleanup_on_leave) changes it.
    pub fn finalizer(mut self, name: &str) -> Self
    where
        R: Cleanup<R::Kind>,
    {
        let cleanup = hook(&self.reconciler, |this, object, cx| {
            async move { this.cleanup(object, cx).await }.boxed()
        });
        self.spec.finalizer = Some(CleanupFinalizer {
            name: name.to_owned(),
            hook: cleanup,
        });
        self.spec.add_finalizers = Some(RunOptions::add_finalizers);
        self
    }
}

fn reconcile_hook<R: Reconciler>(reconciler: &Arc<R>) -> Hook<R::Kind> {
    hook(reconciler, |this, object, cx| {
        async move { this.reconcile(object, cx).await }.boxed()
    })
}

/// What [`Manager::controller`](crate::Manager::controller) takes: a [`Reconciler`], or a
/// [`Controller`] made from one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a controller",
    note = "put `#[derive(Reconciler)]` and `#[reconciler(kind = ..)]` on it"
)]
pub trait IntoController {
    /// The reconciler inside.
    type Reconciler: Reconciler;

    /// Wires the reconciler, unless that is done.
    fn into_controller(self) -> Controller<Self::Reconciler>;
}

#[diagnostic::do_not_recommend]
impl<R: Reconciler> IntoController for R {
    type Reconciler = R;

    fn into_controller(self) -> Controller<R> {
        Controller::new(self)
    }
}

impl<R: Reconciler> IntoController for Controller<R> {
    type Reconciler = R;

    fn into_controller(self) -> Self {
        self
    }
}

impl<R: Reconciler> fmt::Debug for Controller<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Controller").field(&self.spec.name).finish()
    }
}
