//! All that a user has declared about one controller, and how it becomes a runner.

use std::{any::Any, sync::Arc};

use futures::stream::BoxStream;

use super::{
    declaration::{AnyDeclaration, Declaration, HandlerInputs},
    grants::{CachedKind, DeclaredWrite, Needs},
};
use crate::{
    clock::Clock,
    cluster::{AnyCache, Cluster, Grant, Scope, is_qualified_name},
    controller::{
        context::{ControllerHandles, WriteMemory},
        events::EventRecorder,
        hooks::Hook,
        keys::{DEFAULT_LOOP_LIMIT, KeyStates},
        run::{AnyController, CleanupFinalizer, ControllerRunner, Finalizers, Metrics, RunOptions},
        share::Share,
        trigger::{OwnKindHandler, Predicate, children_finalizer},
    },
    error::{Error, Result},
    object::Object,
    queue::{Retry, WorkQueue},
};

const MOST_WORKERS: usize = 65_536;

/// What the manager gives each of its controllers.
pub(crate) struct Environment<'a> {
    pub(crate) cluster: &'a Arc<Cluster>,
    pub(crate) clock: &'a Clock,
    pub(crate) explain: bool,
    /// Set if the manager has sharding.
    pub(crate) share: Option<&'a Arc<Share>>,
}

/// A [`ControllerSpec`] whose kind is erased, as the manager sees it.
pub(crate) trait AnyControllerSpec: Send {
    fn grants(&self) -> Result<Vec<Grant>>;

    #[cfg(feature = "cli")]
    fn is_sharded(&self) -> bool;

    /// As `Controller::namespaces` does.
    #[cfg(feature = "cli")]
    fn set_namespaces(&mut self, namespaces: &[String]);

    /// Makes its caches and registers its metrics. Nothing is queued yet.
    fn build(self: Box<Self>, environment: &Environment<'_>) -> Result<Arc<dyn AnyController>>;
}

type AddFinalizers<K> = fn(&mut RunOptions<K>, Finalizers<K>, bool);

/// What the builder fills in. Mistakes are found only when it is used, because a builder's methods
/// cannot fail.
pub(super) struct ControllerSpec<K: Object> {
    pub(super) name: String,
    pub(super) options: RunOptions<K>,
    pub(super) retry: Retry,
    pub(super) loop_limit: u32,
    pub(super) namespaces: Vec<String>,
    pub(super) predicate: Option<Predicate<K>>,
    pub(super) finalizer: Option<CleanupFinalizer<K>>,
    pub(super) cleanup_on_leave: bool,
    pub(super) is_sharded: bool,
    /// [`RunOptions::add_finalizers`], if there is any finalizer. It needs a Kubernetes kind, which
    /// is not in the bounds here.
    pub(super) add_finalizers: Option<AddFinalizers<K>>,
    /// The field managers whose fields become the controller's.
    pub(super) old_managers: Vec<String>,
    pub(super) key_streams: Vec<BoxStream<'static, K::Key>>,
    pub(super) writes: Vec<DeclaredWrite>,
    /// The first one that the builder noticed.
    mistake: Option<String>,
    /// One for each type. The first is that of `K`.
    declarations: Vec<Box<dyn AnyDeclaration<K>>>,
}

impl<K: Object> ControllerSpec<K> {
    pub(super) fn new(name: &str, reconcile: Hook<K>) -> Self {
        Self {
            name: name.to_owned(),
            options: RunOptions::new(reconcile),
            retry: Retry::default(),
            loop_limit: DEFAULT_LOOP_LIMIT,
            namespaces: Vec::new(),
            predicate: None,
            finalizer: None,
            cleanup_on_leave: false,
            is_sharded: false,
            add_finalizers: None,
            old_managers: Vec::new(),
            key_streams: Vec::new(),
            writes: Vec::new(),
            mistake: None,
            declarations: vec![Box::new(Declaration::<K, K>::new())],
        }
    }

    pub(super) fn note_mistake(&mut self, mistake: String) {
        self.mistake.get_or_insert(mistake);
    }

    /// The declaration of `T`, which is added if there is none.
    pub(super) fn declare<T: Object>(&mut self) -> &mut Declaration<K, T> {
        let mut known = self.declarations.iter().map(|known| &**known as &dyn Any);
        let index = match known.position(|known| known.is::<Declaration<K, T>>()) {
            Some(index) => index,
            None => {
                self.declarations.push(Box::new(Declaration::<K, T>::new()));
                self.declarations.len() - 1
            }
        };
        let declaration: &mut dyn Any = &mut *self.declarations[index];
        declaration
            .downcast_mut()
            .expect("it was found or made by its type")
    }

    fn reconciled(&self) -> &Declaration<K, K> {
        let declaration: &dyn Any = &*self.declarations[0];
        declaration
            .downcast_ref()
            .expect("the reconciled kind is declared first")
    }

    fn check(&self) -> Result<()> {
        if let Some(mistake) = &self.mistake {
            return Err(Error::config(mistake));
        }
        if self.name.contains('/') || !is_qualified_name(&self.name) {
            return Err(Error::config(
                "its name must be 1 to 63 letters, digits, `-`, `_` or `.`, \
                 with a letter or digit at each end",
            ));
        }
        if !(1..=MOST_WORKERS).contains(&self.options.workers) {
            return Err(Error::config(format!(
                "it needs 1 to {MOST_WORKERS} workers"
            )));
        }
        if self.options.timeout.is_zero() {
            return Err(Error::config("its timeout is zero"));
        }
        if let Some(CleanupFinalizer { name, .. }) = &self.finalizer
            && !(name.contains('/') && is_qualified_name(name))
        {
            return Err(Error::config(format!(
                "the finalizer {name:?} must be a domain, a slash and a name, \
                 such as \"example.com/cleanup\""
            )));
        }
        if self.cleanup_on_leave && self.add_finalizers.is_none() {
            return Err(Error::config("`cleanup_on_leave` needs a `finalizer`"));
        }
        if self.reconciled().options.is_optional {
            return Err(Error::config("the reconciled kind cannot be `optional`"));
        }
        if self.old_managers.iter().any(String::is_empty) {
            return Err(Error::config(
                "`takes_over` needs the name of a field manager",
            ));
        }
        for declaration in &self.declarations {
            if declaration.options().is_by_label && !declaration.is_owned() {
                return Err(Error::config("`by_label` is only for a kind in `owns`"));
            }
        }
        Ok(())
    }

    fn checked_grants(&self) -> Result<Vec<Grant>> {
        self.check()?;
        let mut caches = Vec::new();
        for declaration in &self.declarations {
            if let Some(scope) = declaration.scope(&self.namespaces)? {
                caches.push(CachedKind {
                    scope,
                    is_owned: declaration.is_owned(),
                });
            }
        }
        let needs = Needs {
            namespaces: &self.namespaces,
            caches,
            writes: &self.writes,
            reconciled: self.reconciled().scope(&self.namespaces)?,
            has_finalizer: self.add_finalizers.is_some(),
            has_children: self
                .declarations
                .iter()
                .any(|declaration| declaration.is_owned()),
        };
        Ok(needs.grants())
    }

    fn into_runner(mut self, environment: &Environment<'_>) -> Result<Arc<ControllerRunner<K>>> {
        let grants = self.checked_grants()?;
        let cluster = environment.cluster;
        let reconciled = self
            .reconciled()
            .recipe()?
            .cache(&self.namespaces, cluster)?;
        let keys = Arc::new(KeyStates::new(
            &self.name,
            WorkQueue::new(&self.name, self.retry),
            cluster.authorship.clone(),
            self.loop_limit,
            environment.share.filter(|_| self.is_sharded).cloned(),
        ));
        let mut field_managers = vec![&*self.name];
        field_managers.extend(self.old_managers.iter().map(String::as_str));
        let inputs = HandlerInputs {
            grants: &grants,
            field_managers,
            cluster,
            namespaces: &self.namespaces,
            reconciled: &reconciled,
            keys: &keys,
        };
        let mut kinds = Vec::new();
        for declaration in self.declarations {
            kinds.push(declaration.build(&inputs)?);
        }
        let has_selector = reconciled.scope().is_some_and(Scope::has_selector);
        let own_kind = OwnKindHandler {
            keys: keys.clone(),
            predicate: self.predicate,
            wants_last_state: self.options.on_deleted.is_some(),
            can_strand_finalizer: self.add_finalizers.is_some()
                && has_selector
                && !self.cleanup_on_leave,
        };
        let metrics = Metrics::new(&self.name, self.options.workers);
        let resource = reconciled.scope().map(|scope| scope.resource.clone());
        let may_keep_a_finalizer = self.finalizer.is_none()
            && resource
                .as_ref()
                .is_some_and(|own| self.writes.iter().any(|write| write.can_change(own)));
        if let Some(add_finalizers) = self.add_finalizers {
            let has_children_by_label = kinds.iter().any(|kind| kind.options().is_by_label);
            let finalizers = Finalizers {
                cleanup: self.finalizer,
                children: has_children_by_label.then(|| children_finalizer(&self.name)),
            };
            add_finalizers(
                &mut self.options,
                finalizers,
                self.cleanup_on_leave && has_selector,
            );
        }
        let events = EventRecorder::new(&self.name, cluster.clone(), resource);
        let handles = ControllerHandles {
            name: self.name,
            cluster: cluster.clone(),
            clock: environment.clock.clone(),
            grants,
            may_keep_a_finalizer,
            old_managers: self.old_managers,
            reconciled,
            kinds,
            keys,
            write_wait: metrics.write_wait.clone(),
            applies_sent: metrics.applies_sent.clone(),
            applies_skipped: metrics.applies_skipped.clone(),
            events: Arc::new(events),
            memory: WriteMemory::default(),
        };
        ControllerRunner::new(
            handles,
            self.options,
            own_kind,
            self.key_streams,
            metrics,
            environment.explain,
        )
    }
}

impl<K: Object> AnyControllerSpec for ControllerSpec<K> {
    fn grants(&self) -> Result<Vec<Grant>> {
        self.checked_grants()
            .map_err(|error| named(&self.name, &error))
    }

    #[cfg(feature = "cli")]
    fn is_sharded(&self) -> bool {
        self.is_sharded
    }

    #[cfg(feature = "cli")]
    fn set_namespaces(&mut self, namespaces: &[String]) {
        self.namespaces = namespaces.to_vec();
    }

    fn build(self: Box<Self>, environment: &Environment<'_>) -> Result<Arc<dyn AnyController>> {
        let name = self.name.clone();
        match self.into_runner(environment) {
            Ok(runner) => Ok(runner),
            Err(error) => Err(named(&name, &error)),
        }
    }
}

fn named(controller: &str, error: &Error) -> Error {
    Error::new(error.kind(), format!("controller {controller:?}: {error}"))
}
