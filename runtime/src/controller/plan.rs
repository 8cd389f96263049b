//! A controller as the manager sees it: first a plan, then something that runs.

use std::{any::Any, sync::Arc, time::Duration};

use futures::{future::BoxFuture, stream::BoxStream};
use kube::core::ApiResource;
use parking_lot::Mutex;

use super::{
    Predicate,
    declaration::{AnyDeclaration, Declaration, Site},
    dispatcher::Dispatcher,
    engine::Engine,
    events::EventCounts,
    hooks::Hook,
    metrics::Metrics,
    wiring::Primary,
};
use crate::{
    clock::Clock,
    cluster::{InformerFactory, is_qualified_name, same_resource, scope_of},
    error::{Error, Result},
    object::Object,
    queue::{Retry, WorkQueue},
};

const MOST_WORKERS: usize = 65_536;

/// Verbs on one resource. A verb may be followed by a space and a subresource.
#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) resource: ApiResource,
    /// Empty means the whole cluster.
    pub(crate) namespaces: Vec<String>,
    pub(crate) verbs: Vec<String>,
}

impl Grant {
    pub(super) fn new(resource: &ApiResource, namespaces: &[String], verbs: &[&str]) -> Self {
        let verbs = verbs.iter().map(|&verb| verb.to_owned()).collect();
        Self {
            resource: resource.clone(),
            namespaces: namespaces.to_vec(),
            verbs,
        }
    }
}

pub(crate) struct Environment<'a> {
    pub(crate) factory: &'a InformerFactory,
    pub(crate) clock: &'a Clock,
    pub(crate) explain: bool,
}

pub(crate) trait Blueprint: Send {
    fn grants(&self) -> Result<Vec<Grant>>;

    /// Makes its informers and registers its metrics. Nothing is queued yet.
    fn connect(self: Box<Self>, environment: &Environment<'_>) -> Result<Arc<dyn Running>>;
}

pub(crate) trait Running: Send + Sync {
    fn name(&self) -> &str;

    /// Queues every key and begins to listen. Returns the workers, which end after `halt`, and the tasks that feed them.
    fn start(self: Arc<Self>) -> [Vec<BoxFuture<'static, ()>>; 2];

    fn halt(&self);

    fn explain(&self, key: &str) -> serde_json::Value;

    fn failing(&self) -> Vec<String>;
}

pub(super) struct Plan<K: Object> {
    pub(super) name: String,
    pub(super) workers: usize,
    pub(super) timeout: Duration,
    pub(super) resync: Duration,
    pub(super) retry: Retry,
    pub(super) namespaces: Vec<String>,
    pub(super) predicate: Option<Predicate<K>>,
    pub(super) reconcile: Hook<K>,
    pub(super) on_deleted: Option<Hook<K>>,
    pub(super) finalizer: Option<String>,
    /// The first one that the builder noticed.
    pub(super) mistake: Option<String>,
    pub(super) streams: Vec<BoxStream<'static, K::Key>>,
    /// Each with whether its namespaces are yet to be taken from its cache or from the controller.
    pub(super) writes: Vec<(Grant, bool)>,
    declarations: Vec<Box<dyn AnyDeclaration<K>>>,
}

impl<K: Object> Plan<K> {
    pub(super) fn new(name: &str, reconcile: Hook<K>) -> Self {
        Self {
            name: name.to_owned(),
            workers: 4,
            timeout: Duration::from_secs(300),
            resync: Duration::ZERO,
            retry: Retry::default(),
            namespaces: Vec::new(),
            predicate: None,
            reconcile,
            on_deleted: None,
            finalizer: None,
            mistake: None,
            streams: Vec::new(),
            writes: Vec::new(),
            declarations: vec![Box::new(Declaration::<K, K>::new())],
        }
    }

    pub(super) fn declare<T: Object>(&mut self) -> &mut Declaration<K, T> {
        let known = self
            .declarations
            .iter()
            .position(|known| (&**known as &dyn Any).is::<Declaration<K, T>>());
        let at = known.unwrap_or_else(|| {
            self.declarations.push(Box::new(Declaration::<K, T>::new()));
            self.declarations.len() - 1
        });
        (&mut *self.declarations[at] as &mut dyn Any)
            .downcast_mut()
            .expect("it was found or made by its type")
    }

    fn own(&self) -> &Declaration<K, K> {
        (&*self.declarations[0] as &dyn Any)
            .downcast_ref()
            .expect("the reconciled kind is declared first")
    }

    fn check(&self) -> Result<()> {
        if let Some(mistake) = &self.mistake {
            return Err(Error::config(mistake));
        }
        let problem = match &self.finalizer {
            _ if self.name.contains('/') || !is_qualified_name(&self.name) => {
                "its name must be 1 to 63 letters, digits, `-`, `_` or `.`, with a letter or digit at each end"
                    .to_owned()
            }
            _ if !(1..=MOST_WORKERS).contains(&self.workers) => format!("it needs 1 to {MOST_WORKERS} workers"),
            _ if self.timeout.is_zero() => "its timeout is zero".to_owned(),
            Some(name) if !name.contains('/') || !is_qualified_name(name) => {
                format!("the finalizer {name:?} must be a domain, a slash and a name, such as \"example.com/cleanup\"")
            }
            _ => return Ok(()),
        };
        Err(Error::config(problem))
    }

    fn collect_grants(&self) -> Result<Vec<Grant>> {
        let cached = self
            .declarations
            .iter()
            .filter_map(|declaration| declaration.grant(&self.namespaces).transpose());
        let mut grants = cached.collect::<Result<Vec<_>>>()?;
        let caches = grants.clone();
        for (write, follows) in &self.writes {
            let mut cached = caches
                .iter()
                .filter(|cache| same_resource(&cache.resource, &write.resource))
                .peekable();
            let placed = |namespaces: &Vec<String>| Grant {
                namespaces: namespaces.clone(),
                ..write.clone()
            };
            match (follows, cached.peek()) {
                (false, _) => grants.push(write.clone()),
                (true, None) => grants.push(placed(&self.namespaces)),
                (true, Some(_)) => grants.extend(cached.map(|cache| placed(&cache.namespaces))),
            }
        }
        if let Some(scope) = self.own().recipe()?.scope(&self.namespaces)? {
            let mut verbs = vec!["patch status"];
            verbs.extend(self.finalizer.as_ref().map(|_| "patch"));
            // Some clusters ask for this before a child may block its owner's deletion.
            verbs.extend(
                self.declarations
                    .iter()
                    .any(|declaration| declaration.is_owned())
                    .then_some("update finalizers"),
            );
            grants.push(Grant::new(&scope.resource, &scope.namespaces, &verbs));
            let namespaces = if scope.namespaced == Some(false) {
                vec!["default".to_owned()]
            } else {
                scope.namespaces
            };
            let events = ApiResource::erase::<k8s_openapi::api::core::v1::Event>(&());
            grants.push(Grant::new(&events, &namespaces, &["create", "patch"]));
        }
        Ok(grants)
    }

    fn build(self, environment: &Environment<'_>) -> Result<Arc<Engine<K>>> {
        self.check()?;
        let grants = self.collect_grants()?;
        let (factory, metrics) = (environment.factory, Metrics::new(&self.name, self.workers));
        let informer = self.own().recipe()?.informer(&self.namespaces, factory)?;
        let dispatcher = Arc::new(Dispatcher::new(WorkQueue::new(&self.name, self.retry)));
        let (namespaces, scope, reconciled) =
            (&self.namespaces, scope_of(&informer), informer.store());
        let site = Site {
            factory,
            namespaces,
            scope,
            reconciled,
            dispatcher: &dispatcher,
        };
        let wirings = self
            .declarations
            .into_iter()
            .map(|declaration| declaration.connect(&site))
            .collect::<Result<_>>()?;
        let keep_deleted = self.on_deleted.is_some();
        let can_strand =
            self.finalizer.is_some() && scope.is_some_and(|scope| scope.has_selector());
        let engine = Arc::new(Engine {
            primary: Arc::new(Primary {
                dispatcher: dispatcher.clone(),
                predicate: self.predicate,
                keep_deleted,
                can_strand,
            }),
            name: self.name,
            workers: self.workers,
            timeout: self.timeout,
            resync: self.resync,
            reconcile: self.reconcile,
            on_deleted: self.on_deleted,
            streams: Mutex::new(self.streams),
            factory: factory.clone(),
            clock: environment.clock.clone(),
            explain: environment.explain,
            started: false.into(),
            events: EventCounts::default(),
            grants,
            informer,
            dispatcher,
            wirings,
            metrics,
        });
        engine.register_metrics(factory.registry())?;
        Ok(engine)
    }
}

fn named(name: &str, error: &Error) -> Error {
    Error::new(error.kind(), format!("controller {name:?}: {error}"))
}

impl<K: Object> Blueprint for Plan<K> {
    fn grants(&self) -> Result<Vec<Grant>> {
        self.check()
            .and_then(|()| self.collect_grants())
            .map_err(|error| named(&self.name, &error))
    }

    fn connect(self: Box<Self>, environment: &Environment<'_>) -> Result<Arc<dyn Running>> {
        let name = self.name.clone();
        Ok(self
            .build(environment)
            .map_err(|error| named(&name, &error))?)
    }
}
