//! What a simulation needs of a cluster, beyond what any test can do.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::{FakeCluster, Fault, Link, Request, base::Json, helpers::not_served, storage::Scope};
use crate::Result;

impl FakeCluster {
    /// How many requests there have been, whether the log still has them or not.
    pub(crate) fn request_count(&self) -> usize {
        self.lock().logged
    }

    /// The requests in the log, each with the number of those before it.
    pub(crate) fn numbered_requests(&self) -> Vec<(usize, Request)> {
        let state = self.lock();
        (state.logged - state.log.len()..)
            .zip(state.log.iter().cloned())
            .collect()
    }

    /// Asks `choose` first about every request of every link.
    pub(crate) fn guard(&self, choose: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.lock().guard = Some(Arc::new(Mutex::new(choose)));
    }

    /// Why RBAC first refused a request of this link.
    pub(crate) fn first_denial(&self, link: &Link) -> Option<String> {
        self.lock().denials.get(&link.index).cloned()
    }

    /// While it lags, the garbage collector acts only in [`Self::collect_once`].
    pub(crate) fn set_collector_lags(&self, lags: bool) {
        self.transact(|state| state.collector.lags = lags);
    }

    /// Takes the next step of each deletion that is under way. Says whether anything changed.
    pub(crate) fn collect_once(&self) -> bool {
        self.transact(|state| {
            state.collector.step(&mut state.server);
            !state.server.storage.fresh().is_empty()
        })
    }

    /// Stores an object as it is, even in a namespace that is yet to be created.
    pub(crate) fn insert_any(&self, object: Value) -> Result<()> {
        self.transact(|state| {
            let api_version = object["apiVersion"].text();
            let name = object["kind"].text();
            let kind = state.server.find_by_type(api_version, name).cloned();
            let kind = kind.ok_or_else(|| not_served(api_version, name))?;
            Ok(state.server.insert_raw(&kind, object)?)
        })
    }

    pub(crate) fn serves(&self, plural: &str) -> bool {
        self.lock()
            .server
            .kinds
            .iter()
            .any(|kind| kind.plural == plural)
    }

    /// Every object that the cluster did not start with, after the plural of its kind.
    pub(crate) fn dump(&self) -> Vec<(String, Value)> {
        let server = &self.lock().server;
        let mut kinds: Vec<_> = server.kinds.iter().collect();
        kinds.sort_by_key(|kind| &kind.collection);
        kinds.dedup_by_key(|kind| &kind.collection);
        let mut objects = Vec::new();
        for kind in kinds {
            for object in server.storage.list(&kind.collection, Scope::All) {
                if !object.is_bootstrap() {
                    objects.push((kind.plural.clone(), object.value.clone()));
                }
            }
        }
        objects
    }

    /// Describes the change that a write hook was called for, if no request made it.
    pub(crate) fn latest_direct_change(&self) -> Option<String> {
        let change = self.lock().direct_change.take()?;
        let verb = match &change.before {
            _ if change.deleted => "removed",
            None => "created",
            Some(before) if before.is_terminating() != change.after.is_terminating() => {
                "began to delete"
            }
            Some(_) => "changed",
        };
        let name = [change.after.namespace(), change.after.name()].join("/");
        Some(format!(
            "{verb} {} {}",
            change.collection,
            name.trim_start_matches('/')
        ))
    }
}
