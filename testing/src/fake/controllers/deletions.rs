//! Runs the garbage collector and the cleanup of namespaces and CRDs until they have nothing to do.

use std::collections::BTreeSet;

use super::{cleanup, garbage_collector, stored::Stored};
use crate::fake::{
    base::{Json, finalizers::FOREGROUND},
    kinds::{CRDS, NAMESPACES},
    server::Server,
    storage::{Change, Place, Storage},
};

/// Follows up the fresh changes, and then those that it makes itself. It looks only at objects that
/// they can have affected.
pub(crate) fn finish_deletions(server: &mut Server) {
    let mut seen = 0;
    while seen < server.storage.fresh().len() {
        let mut affected = BTreeSet::new();
        for change in &server.storage.fresh()[seen..] {
            find_affected(&server.storage, change, &mut affected);
        }
        seen = server.storage.fresh().len();
        for place in affected {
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

    // Its owners, its namespace and its CRD may have been waiting for it.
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
    }
}
