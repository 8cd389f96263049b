//! Empties a namespace or a CRD that is being deleted, and lets it go once nothing is left.

use std::sync::Arc;

use super::stored::{discard, release};
use crate::fake::{
    base::finalizers::{CRD_CLEANUP, NAMESPACE_CLEANUP},
    kinds::{Kind, Propagation},
    server::Server,
    storage::{Place, Scope},
};

pub(super) fn namespace(server: &mut Server, place: &Place, name: &str) {
    let mut kinds = server.kinds.clone();
    kinds.retain(|kind| kind.namespaced);
    let scope = Scope::Namespace(name);
    delete_all(server, &kinds, scope);
    if is_empty(server, &kinds, scope) {
        release(server, place, "spec", NAMESPACE_CLEANUP);
    }
}

pub(super) fn crd(server: &mut Server, place: &Place, name: &str) {
    let mut kinds = server.kinds.clone();
    kinds.retain(|kind| &*kind.collection == name);
    delete_all(server, &kinds, Scope::All);
    if is_empty(server, &kinds, Scope::All) {
        release(server, place, "metadata", CRD_CLEANUP);
    }
}

fn delete_all(server: &mut Server, kinds: &[Arc<Kind>], scope: Scope<'_>) {
    for kind in kinds {
        let objects = server.storage.list(&kind.collection, scope);
        let live: Vec<_> = objects
            .filter(|object| !object.is_terminating())
            .cloned()
            .collect();
        for object in &live {
            discard(server, kind, object, Propagation::Background);
        }
    }
}

fn is_empty(server: &Server, kinds: &[Arc<Kind>], scope: Scope<'_>) -> bool {
    let mut objects = kinds
        .iter()
        .flat_map(|kind| server.storage.list(&kind.collection, scope));
    objects.next().is_none()
}
