//! Finds the owner of a child that has changed.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    ResourceExt,
    core::{ApiResource, ObjectMeta},
};

use super::{
    kind_handler::{Relation, Route},
    predicate::Predicate,
};
use crate::{
    cluster::{Key, Kind, Scope},
    error::{Error, Result},
    store::Store,
};

pub(crate) fn controller_of(meta: &ObjectMeta) -> Option<&OwnerReference> {
    let mut owners = meta.owner_references.iter().flatten();
    owners.find(|owner| owner.controller == Some(true))
}

/// controller-runtime's `EnqueueRequestForOwner`. `scope` is that of the reconciled kind.
pub(crate) fn owner_route<K: Kind, T: Kind>(
    scope: Option<&Scope>,
    predicate: Option<Predicate<T>>,
) -> Result<Route<K, T>> {
    let Some(scope) = scope.cloned() else {
        return Err(Error::config(
            "`owns` needs a reconciled kind that is read from a cluster",
        ));
    };
    let owners_changed =
        Predicate::new(|old: &T, new: &T| old.owner_references() != new.owner_references());
    Ok(Route {
        relation: Relation::Owned,
        predicate: predicate.map(|predicate| predicate.or(owners_changed)),
        mapper: Box::new(move |child: &T, _: &Store<K>| owner_keys(&scope, child)),
    })
}

fn owner_keys<T: Kind>(scope: &Scope, child: &T) -> Vec<Key> {
    let owner = controller_of(child.meta()).filter(|owner| refers_to(owner, &scope.resource));
    let Some(owner) = owner else {
        return Vec::new();
    };
    match scope.namespaced {
        Some(true) => vec![child.key().sibling(&owner.name)],
        Some(false) => vec![Key::cluster(&owner.name)],
        // A dynamic kind can be either, and only a key that is cached counts.
        None => vec![child.key().sibling(&owner.name), Key::cluster(&owner.name)],
    }
}

/// In whichever API version.
fn refers_to(owner: &OwnerReference, resource: &ApiResource) -> bool {
    let group = owner
        .api_version
        .rsplit_once('/')
        .map_or("", |(group, _)| group);
    owner.kind == resource.kind && group == resource.group
}
