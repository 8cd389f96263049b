//! The controllers of Deployments, ReplicaSets, StatefulSets, DaemonSets and Jobs.
//!
//! As in kube-controller-manager, a sync reports the status of the pods as it found them, and then
//! takes one step. So a rollout passes through the same stale and half-rolled states.

mod daemon_set;
mod deployment;
mod deployment_status;
mod job;
mod job_indexes;
mod pods;
mod replica_set;
mod revisions;
mod rollout;
mod stateful_set;
mod sync;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use self::sync::Sync;
use crate::fake::{
    base::{Failure, Json, finalizers::JOB_TRACKING, selects},
    kinds::{
        DAEMON_SETS, DEPLOYMENTS, JOBS, Kind, NODES, PODS, REPLICA_SETS, REVISIONS, STATEFUL_SETS,
    },
    server::Server,
    storage::{Change, Object, Place, Scope, Storage},
};

/// How long after a refused write a controller tries again.
const RETRY: Duration = Duration::from_secs(5);

type Controller = fn(&mut Sync<'_>) -> Result<(), Failure>;

fn controllers() -> [(&'static Arc<Kind>, Controller); 5] {
    [
        (&DEPLOYMENTS, deployment::sync),
        (&REPLICA_SETS, replica_set::sync),
        (&STATEFUL_SETS, stateful_set::sync),
        (&DAEMON_SETS, daemon_set::sync),
        (&JOBS, job::sync),
    ]
}

/// The workloads, and what they own.
pub(super) fn watched_kinds() -> [&'static Arc<Kind>; 7] {
    [
        &PODS,
        &REVISIONS,
        &DEPLOYMENTS,
        &REPLICA_SETS,
        &STATEFUL_SETS,
        &DAEMON_SETS,
        &JOBS,
    ]
}

#[derive(Default)]
pub(super) struct Workloads {
    /// The objects that no controller owns, and so may be adopted, by namespace.
    orphans: BTreeMap<String, BTreeSet<Place>>,
}

impl Workloads {
    /// The objects whose controllers the change concerns.
    pub(super) fn observe(&mut self, storage: &Storage, change: &Change) -> Vec<Place> {
        let object = &change.after;
        if change.collection == NODES.collection {
            let sets = storage.list(&DAEMON_SETS.collection, Scope::All);
            return sets
                .map(|set| Place::of(&DAEMON_SETS.collection, set))
                .collect();
        }
        let place = Place::of(&change.collection, object);
        let mut concerned = Vec::new();
        for version in change.before.iter().chain([object]) {
            let owner = version
                .controller()
                .and_then(|owner| storage.place_of(owner["uid"].text()));
            concerned.extend(owner.cloned());
        }
        if change.collection == PODS.collection {
            concerned.extend(recreating_deployment(storage, object));
        }
        if change.collection != PODS.collection || object.has_finalizer(JOB_TRACKING) {
            concerned.push(place.clone());
        }

        let orphans = self.orphans.entry(object.namespace().into()).or_default();
        if change.deleted || object.controller().is_some() {
            orphans.remove(&place);
            return concerned;
        }
        let is_new = orphans.insert(place);
        let is_relabelled = change
            .before
            .as_ref()
            .is_some_and(|before| before.metadata()["labels"] != object.metadata()["labels"]);
        if is_new || is_relabelled {
            concerned.extend(adopters(storage, &change.collection, object));
        }
        concerned
    }

    /// Runs the controller of an object. Says when it wants to run again if nothing changes.
    pub(super) fn sync(&self, server: &mut Server, place: &Place) -> Option<Duration> {
        let owner = server.storage.at(place)?.clone();
        if place.collection == PODS.collection {
            job::release_if_abandoned(server, &owner);
            return None;
        }
        let (kind, controller) = controllers()
            .into_iter()
            .find(|(kind, _)| kind.collection == place.collection)?;
        if !sync::is_well_formed(kind, &owner) {
            return None;
        }
        let orphans = self.orphans.get(owner.namespace());
        let mut sync = Sync::new(server, kind, owner, orphans);
        if let Err(failure) = controller(&mut sync) {
            tracing::debug!(
                kind = kind.kind,
                name = sync.owner.name(),
                failure.code,
                "a workload controller's write was refused"
            );
            return Some(RETRY);
        }
        sync.wait()
    }
}

/// A Deployment that recreates its pods waits until the old ones are gone, which no status shows.
fn recreating_deployment(storage: &Storage, pod: &Object) -> Option<Place> {
    let owner_of = |object: &Object| storage.place_of(object.controller()?["uid"].text());
    let place = owner_of(storage.at(owner_of(pod)?)?)?;
    let recreates = storage.at(place)?.value["spec"]["strategy"]["type"] == "Recreate";
    recreates.then(|| place.clone())
}

/// The workloads that select an object that has no controller.
fn adopters(storage: &Storage, collection: &Arc<str>, orphan: &Object) -> Vec<Place> {
    let kinds: &[&Arc<Kind>] = if *collection == PODS.collection {
        &[&REPLICA_SETS, &STATEFUL_SETS, &DAEMON_SETS, &JOBS]
    } else if *collection == REPLICA_SETS.collection {
        &[&DEPLOYMENTS]
    } else {
        &[]
    };
    let mut found = Vec::new();
    for kind in kinds {
        for workload in storage.list(&kind.collection, Scope::Namespace(orphan.namespace())) {
            if selects(
                &workload.value["spec"]["selector"],
                &orphan.metadata()["labels"],
            ) {
                found.push(Place::of(&kind.collection, workload));
            }
        }
    }
    found
}
