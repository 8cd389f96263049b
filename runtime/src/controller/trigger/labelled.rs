//! Finds children by label and their owners, for code that does not know that both are Kubernetes
//! kinds.

use kube::core::ObjectMeta;

use super::label_owner::LabelOwner;
use crate::{
    cluster::{Kind, Scope, metadata_of},
    object::Object,
    store::{Index, Query, View},
};

/// The `scope` is that of the reconciled kind.
pub(crate) struct Labelled<K: Object, T> {
    pub(crate) owner_of: fn(scope: &Scope, child: &View<'_, T>) -> Option<K::Key>,
    /// Those of any object with this key, of any kind.
    pub(crate) children_of: fn(&K::Key) -> Query<T>,
}

impl<K: Kind, T: Kind> Labelled<K, T> {
    pub(crate) fn new() -> Self {
        Self {
            owner_of: |scope, child| owner_in(scope, metadata_of(child)).map(|owner| owner.key),
            children_of: |owner| {
                let index = Index::of_view("owner by label", |child| {
                    let owner = LabelOwner::of(metadata_of(child));
                    owner.map(|owner| owner.key).into_iter().collect()
                });
                Query::all().index(&index, owner.clone())
            },
        }
    }
}

/// `None` for an owner of another kind, or in a namespace that is another process's to serve.
pub(crate) fn owner_in(scope: &Scope, child: &ObjectMeta) -> Option<LabelOwner> {
    LabelOwner::of(child).filter(|owner| {
        owner.is_of(&scope.resource) && scope.check_namespace(owner.key.namespace()).is_ok()
    })
}
