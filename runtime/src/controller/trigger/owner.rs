//! Finds the owner of a child that has changed.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::{ApiResource, ObjectMeta};

use super::{
    kind_handler::{Relation, Route},
    label_owner::LabelOwner,
    predicate::Predicate,
};
use crate::{
    cluster::{Key, Kind, Scope, metadata_of},
    error::{Error, Result},
};

pub(crate) fn controller_of(meta: &ObjectMeta) -> Option<&OwnerReference> {
    let mut owners = owners(meta).iter();
    owners.find(|owner| owner.controller == Some(true))
}

fn owners(meta: &ObjectMeta) -> &[OwnerReference] {
    meta.owner_references.as_deref().unwrap_or_default()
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
    let owners_changed = Predicate::of_metadata(|old, new| {
        owners(old) != owners(new) || LabelOwner::of(old) != LabelOwner::of(new)
    });
    Ok(Route {
        relation: Relation::Owned,
        predicate: predicate.map(|predicate| predicate.or(owners_changed)),
        mapper: Box::new(move |child, _| owner_keys(&scope, metadata_of(child))),
    })
}

fn owner_keys(scope: &Scope, child: &ObjectMeta) -> Vec<Key> {
    let owner = controller_of(child).filter(|owner| refers_to(owner, &scope.resource));
    let Some(owner) = owner else {
        let owner = LabelOwner::of(child).filter(|owner| owner.is_of(&scope.resource));
        return owner.map(|owner| owner.key).into_iter().collect();
    };
    let sibling = || Key::new(child.namespace.as_deref().unwrap_or_default(), &owner.name);
    match scope.namespaced {
        Some(true) => vec![sibling()],
        Some(false) => vec![Key::cluster(&owner.name)],
        // A dynamic kind can be either, and only a key that is cached counts.
        None => vec![sibling(), Key::cluster(&owner.name)],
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
