//! The controllers that finish deletions: the garbage collector, and those that empty a namespace or a CRD.
//!
//! They run to completion after each request, and look only at objects that its changes can have affected.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    CRDS, Change, DeleteOptions, Kind, NAMESPACES, Object, Propagation, Server,
    delete::{CRD_CLEANUP, FOREGROUND, ORPHAN, is_held, set_finalizer},
    storage::Place,
};
use crate::fake::json::Json;

#[derive(PartialEq)]
enum Owner {
    Present,
    /// It is being deleted in the foreground, and waits for its dependents.
    Waiting,
    Gone,
}

impl Server {
    pub(crate) fn collect_garbage(&mut self) {
        let mut seen = 0;
        while seen < self.storage.fresh().len() {
            let mut affected = BTreeSet::new();
            for change in &self.storage.fresh()[seen..] {
                self.find_affected(change, &mut affected);
            }
            seen = self.storage.fresh().len();
            for place in affected {
                self.follow_owners(&place);
                self.finish_deletion(&place);
            }
        }
    }

    fn find_affected(&self, change: &Change, affected: &mut BTreeSet<Place>) {
        let object = &change.after;
        if !change.deleted && (object.is_terminating() || !object.owners().is_empty()) {
            affected.insert(Place::new(
                &change.collection,
                object.namespace(),
                object.name(),
            ));
        }
        if change.deleted || object.has_finalizer(FOREGROUND) {
            affected.extend(self.storage.dependents(object.uid()).cloned());
        }
        let owners = change.before.iter().flat_map(|before| before.owners());
        let mut waiting: Vec<_> = owners
            .filter_map(|owner| self.storage.place_of(owner["uid"].text()))
            .cloned()
            .collect();
        if change.deleted {
            waiting.push(Place::new(&NAMESPACES.collection, "", object.namespace()));
            waiting.push(Place::new(&CRDS.collection, "", &change.collection));
        }
        affected.extend(
            waiting
                .into_iter()
                .filter(|place| self.storage.at(place).is_some_and(|o| o.is_terminating())),
        );
    }

    fn load(&self, place: &Place) -> Option<(Arc<Kind>, Arc<Object>)> {
        let kind = self
            .kinds
            .iter()
            .find(|kind| kind.collection == place.collection)?;
        Some((kind.clone(), self.storage.at(place)?.clone()))
    }

    fn owner(&self, dependent: &Object, reference: &Value) -> Owner {
        let found = self
            .storage
            .place_of(reference["uid"].text())
            .and_then(|place| self.storage.at(place));
        match found.filter(|owner| {
            owner.namespace().is_empty() || owner.namespace() == dependent.namespace()
        }) {
            Some(owner) if owner.is_terminating() && owner.has_finalizer(FOREGROUND) => {
                Owner::Waiting
            }
            Some(_) => Owner::Present,
            // An owner that cannot be looked up is never taken for gone.
            None => match self
                .find_by_type(reference["apiVersion"].text(), reference["kind"].text())
            {
                Some(kind) if !kind.namespaced || !dependent.namespace().is_empty() => Owner::Gone,
                _ => Owner::Present,
            },
        }
    }

    /// Deletes an object that has no owner left, or drops its references to those that are gone.
    fn follow_owners(&mut self, place: &Place) {
        let Some((kind, object)) = self
            .load(place)
            .filter(|(_, object)| !object.is_terminating())
        else {
            return;
        };
        let (present, lost): (Vec<_>, Vec<_>) = object
            .owners()
            .iter()
            .partition(|reference| self.owner(&object, reference) == Owner::Present);
        if lost.is_empty() {
            return;
        }
        if !present.is_empty() {
            return self.keep_owners(&kind, &object, |reference| present.contains(&reference));
        }
        let awaited = lost
            .iter()
            .any(|reference| self.owner(&object, reference) == Owner::Waiting);
        let policy = if awaited && self.storage.dependents(object.uid()).next().is_some() {
            Propagation::Foreground
        } else if object.has_finalizer(ORPHAN) {
            Propagation::Orphan
        } else {
            Propagation::Background
        };
        self.discard(&kind, &object, policy);
    }

    fn keep_owners(&mut self, kind: &Kind, object: &Arc<Object>, keep: impl Fn(&Value) -> bool) {
        let kept: Vec<_> = object
            .owners()
            .iter()
            .filter(|reference| keep(reference))
            .cloned()
            .collect();
        let mut value = object.value.clone();
        if kept.is_empty() {
            value.at("metadata").unset("ownerReferences");
        } else {
            value.at("metadata").set("ownerReferences", kept);
        }
        self.amend(kind, object, value);
    }

    fn discard(&mut self, kind: &Kind, object: &Arc<Object>, policy: Propagation) {
        let options = DeleteOptions {
            propagation: Some(policy),
            ..DeleteOptions::default()
        };
        if let Err(failure) = self.delete(kind, object, &options) {
            tracing::debug!(failure.message, "the garbage collector leaves an object");
        }
    }

    /// Does the work behind the server's own finalizers, and removes each whose work is done.
    fn finish_deletion(&mut self, place: &Place) {
        let Some((_, object)) = self
            .load(place)
            .filter(|(_, object)| object.is_terminating())
        else {
            return;
        };
        let dependents: Vec<_> = self.storage.dependents(object.uid()).cloned().collect();
        if object.has_finalizer(ORPHAN) {
            for place in &dependents {
                let Some((kind, dependent)) = self.load(place) else {
                    continue;
                };
                self.keep_owners(&kind, &dependent, |reference| {
                    reference["uid"] != object.uid()
                });
            }
            self.release(place, "metadata", ORPHAN);
        }
        if object.has_finalizer(FOREGROUND) {
            dependents
                .iter()
                .for_each(|dependent| self.follow_owners(dependent));
            let mut references = dependents
                .iter()
                .filter_map(|place| self.storage.at(place))
                .flat_map(|o| o.owners());
            if !references
                .any(|owner| owner["uid"] == object.uid() && owner["blockOwnerDeletion"] == true)
            {
                self.release(place, "metadata", FOREGROUND);
            }
        }
        if place.collection == NAMESPACES.collection {
            if self.empty(|kind| kind.namespaced, object.name()) {
                self.release(place, "spec", "kubernetes");
            }
        } else if place.collection == CRDS.collection
            && self.empty(|kind| &*kind.collection == object.name(), "")
        {
            self.release(place, "metadata", CRD_CLEANUP);
        }
    }

    /// Deletes the objects of some kinds in a namespace, or in all for `""`. Says whether none is left.
    fn empty(&mut self, selects: impl Fn(&Kind) -> bool, namespace: &str) -> bool {
        let kinds: Vec<_> = self
            .kinds
            .iter()
            .filter(|kind| selects(kind))
            .cloned()
            .collect();
        for kind in &kinds {
            let objects = self
                .storage
                .list(&kind.collection, namespace)
                .filter(|object| !object.is_terminating());
            for object in objects.cloned().collect::<Vec<_>>() {
                self.discard(kind, &object, Propagation::Background);
            }
        }
        kinds.iter().all(|kind| {
            self.storage
                .list(&kind.collection, namespace)
                .next()
                .is_none()
        })
    }

    fn release(&mut self, place: &Place, section: &str, finalizer: &str) {
        let Some((kind, object)) = self.load(place) else {
            return;
        };
        let mut value = object.value.clone();
        set_finalizer(value.at(section), finalizer, false);
        if is_held(&kind, &value) {
            self.amend(&kind, &object, value);
        } else {
            self.remove(&kind, &object);
        }
    }
}
