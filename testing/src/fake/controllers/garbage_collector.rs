//! Follows owner references: deletes what has lost its owners, and carries out propagation
//! policies.

use serde_json::Value;

use super::stored::{Stored, discard, release};
use crate::fake::{
    base::{
        Json,
        finalizers::{FOREGROUND, ORPHAN},
    },
    kinds::Propagation,
    server::Server,
    storage::{Object, Place},
};

#[derive(PartialEq)]
enum Owner {
    Present,
    /// It is being deleted in the foreground, and waits for its dependents.
    Waiting,
    Gone,
}

fn owner(server: &Server, dependent: &Object, reference: &Value) -> Owner {
    let place = server.storage.place_of(reference["uid"].text());
    // An object in another namespace cannot be an owner.
    if let Some(owner) = place.and_then(|place| server.storage.at(place))
        && (owner.namespace().is_empty() || owner.namespace() == dependent.namespace())
    {
        let waits = owner.is_terminating() && owner.has_finalizer(FOREGROUND);
        return if waits {
            Owner::Waiting
        } else {
            Owner::Present
        };
    }
    match server.find_by_type(reference["apiVersion"].text(), reference["kind"].text()) {
        Some(kind) if !kind.namespaced || !dependent.namespace().is_empty() => Owner::Gone,
        // An owner that cannot be looked up is never taken for gone.
        _ => Owner::Present,
    }
}

/// Deletes an object that has no owner left, or drops its references to those that are gone.
pub(super) fn follow_owners(server: &mut Server, place: &Place) {
    let Some(stored) = Stored::load(server, place) else {
        return;
    };
    let object = &stored.object;
    if object.is_terminating() {
        return;
    }
    let mut present = Vec::new();
    let mut awaited = false;
    for reference in object.owners() {
        match owner(server, object, reference) {
            Owner::Present => present.push(reference),
            Owner::Waiting => awaited = true,
            Owner::Gone => {}
        }
    }
    if present.len() == object.owners().len() {
        return;
    }
    if !present.is_empty() {
        set_owners(server, &stored, present);
        return;
    }
    let policy = if awaited && server.storage.dependents(object.uid()).next().is_some() {
        // An owner that waits for this object also waits for this object's dependents.
        Propagation::Foreground
    } else if object.has_finalizer(ORPHAN) {
        Propagation::Orphan
    } else {
        Propagation::Background
    };
    discard(server, &stored.kind, object, policy);
}

fn set_owners(server: &mut Server, stored: &Stored, owners: Vec<&Value>) {
    let mut value = stored.object.value.clone();
    let metadata = value.at("metadata");
    if owners.is_empty() {
        metadata.unset("ownerReferences");
    } else {
        metadata.set(
            "ownerReferences",
            Value::from_iter(owners.into_iter().cloned()),
        );
    }
    server.amend(&stored.kind, &stored.object, value);
}

/// Orphans or deletes the dependents of a terminating object, as its finalizers ask.
pub(super) fn propagate(server: &mut Server, place: &Place, object: &Object) {
    let uid = object.uid();
    let dependents: Vec<_> = server.storage.dependents(uid).cloned().collect();
    if object.has_finalizer(ORPHAN) {
        for dependent in &dependents {
            orphan(server, dependent, uid);
        }
        release(server, place, "metadata", ORPHAN);
    }
    if object.has_finalizer(FOREGROUND) {
        for dependent in &dependents {
            follow_owners(server, dependent);
        }
        let blocks =
            |reference: &Value| reference["uid"] == uid && reference["blockOwnerDeletion"] == true;
        let blocked = dependents
            .iter()
            .filter_map(|dependent| server.storage.at(dependent))
            .any(|dependent| dependent.owners().iter().any(blocks));
        if !blocked {
            release(server, place, "metadata", FOREGROUND);
        }
    }
}

fn orphan(server: &mut Server, dependent: &Place, owner_uid: &str) {
    let Some(stored) = Stored::load(server, dependent) else {
        return;
    };
    let owners = stored.object.owners().iter();
    let others = owners.filter(|reference| reference["uid"] != owner_uid);
    set_owners(server, &stored, others.collect());
}
