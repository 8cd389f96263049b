//! Lets a claim or a volume that is being deleted go once it is not in use.

use super::stored::release;
use crate::fake::{
    base::{
        Json,
        finalizers::{CLAIM_PROTECTION, VOLUME_PROTECTION},
    },
    kinds::{PODS, pod::node_of},
    server::Server,
    storage::{Object, Place, Scope},
};

/// The names of the claims that a pod mounts.
pub(super) fn claims_of(pod: &Object) -> impl Iterator<Item = &str> {
    let volumes = pod.value["spec"]["volumes"].items().iter();
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

pub(super) fn claim(server: &mut Server, place: &Place, claim: &Object) {
    let is_used = server
        .storage
        .list(&PODS.collection, Scope::Namespace(claim.namespace()))
        .any(|pod| {
            node_of(&pod.value).is_some() && claims_of(pod).any(|name| name == claim.name())
        });
    if !is_used {
        release(server, place, "metadata", CLAIM_PROTECTION);
    }
}

pub(super) fn volume(server: &mut Server, place: &Place, volume: &Object) {
    // No controller marks a volume as released, so the claim itself must be looked for.
    let claim = volume.value["spec"]["claimRef"]["uid"].text();
    if volume.value["status"]["phase"] != "Bound" || server.storage.place_of(claim).is_none() {
        release(server, place, "metadata", VOLUME_PROTECTION);
    }
}
