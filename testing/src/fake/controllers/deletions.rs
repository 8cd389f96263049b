//! Runs the garbage collector and the cleanup of namespaces and CRDs until they have nothing to do.

use std::collections::BTreeSet;

use super::{cleanup, garbage_collector, protection, stored::Stored};
use crate::fake::{
    base::{Json, finalizers::FOREGROUND},
    kinds::{CLAIMS, CRDS, NAMESPACES, PODS, VOLUMES},
    server::Server,
    storage::{Change, Place, Storage},
};

/// The deletions that are yet to be followed up. It looks only at objects that a change can have
/// affected.
#[derive(Default)]
pub(crate) struct Collector {
    /// While this is set, only [`Self::step`] works on the backlog.
    pub(crate) lags: bool,
    backlog: BTreeSet<Place>,
}

impl Collector {
    /// Follows up the fresh changes, and then those that it makes itself.
    pub(crate) fn finish_deletions(&mut self, server: &mut Server) {
        let mut seen = 0;
        loop {
            for change in &server.storage.fresh()[seen..] {
                find_affected(&server.storage, change, &mut self.backlog);
            }
            seen = server.storage.fresh().len();
            if self.lags || self.backlog.is_empty() {
                return;
            }
            self.step(server);
        }
    }

    /// Works off the backlog, but not what follows from that.
    pub(crate) fn step(&mut self, server: &mut Server) {
        for place in std::mem::take(&mut self.backlog) {
            garbage_collector::follow_owners(server, &place);
            finalize(server, &place);
        }
    }
}

fn find_affected(storage: &Storage, change: &Change, affected: &mut BTreeSet<Place>) {
    let object = &change.after;
    // The object itself may have finalizers to act on, or owners that are gone.
    if !change.deleted && (object.is_terminating() || !object.owners().is_empty()) {
        affected.insert(Place::new(
            &change.collection,
            object.namespace(),
            object.name(),
        ));
    }
    // Its dependents may have lost their last owner.
    if change.deleted || object.has_finalizer(FOREGROUND) {
        affected.extend(storage.dependents(object.uid()).cloned());
    }

    // Its owners, its namespace, its CRD, its claims and its volume may have been waiting for it.
    let mut add_if_terminating = |place: &Place| {
        if storage
            .at(place)
            .is_some_and(|found| found.is_terminating())
        {
            affected.insert(place.clone());
        }
    };
    for owner in change.before.iter().flat_map(|before| before.owners()) {
        if let Some(place) = storage.place_of(owner["uid"].text()) {
            add_if_terminating(place);
        }
    }
    if change.deleted {
        add_if_terminating(&Place::new(&NAMESPACES.collection, "", object.namespace()));
        add_if_terminating(&Place::new(&CRDS.collection, "", &change.collection));
    }
    if change.deleted && change.collection == CLAIMS.collection {
        add_if_terminating(&Place::new(
            &VOLUMES.collection,
            "",
            object.value["spec"]["volumeName"].text(),
        ));
    }
    if change.deleted && change.collection == PODS.collection {
        for claim in protection::claims_of(object) {
            add_if_terminating(&Place::new(&CLAIMS.collection, object.namespace(), claim));
        }
    }
}

/// Does the work behind the control plane's own finalizers, and removes each whose work is done.
fn finalize(server: &mut Server, place: &Place) {
    let Some(Stored { kind, object }) = Stored::load(server, place) else {
        return;
    };
    if !object.is_terminating() {
        return;
    }
    garbage_collector::propagate(server, place, &object);
    if kind.is(&NAMESPACES) {
        cleanup::namespace(server, place, object.name());
    } else if kind.is(&CRDS) {
        cleanup::crd(server, place, object.name());
    } else if kind.is(&CLAIMS) {
        protection::claim(server, place, &object);
    } else if kind.is(&VOLUMES) {
        protection::volume(server, place, &object);
    }
}
