//! An object as the controllers that finish deletions find it, and what they all do to one.

use std::sync::Arc;

use crate::fake::{
    base::{Json, finalizers},
    kinds::{Kind, Propagation},
    server::{DeleteOptions, Server},
    storage::{Object, Place},
};

/// A stored object and its kind. It is out of date as soon as the object is written.
pub(super) struct Stored {
    pub(super) kind: Arc<Kind>,
    pub(super) object: Arc<Object>,
}

impl Stored {
    /// `None` if the object is gone, or its kind is not served.
    pub(super) fn load(server: &Server, place: &Place) -> Option<Self> {
        let kind = server
            .kinds
            .iter()
            .find(|kind| kind.collection == place.collection)?;
        let object = server.storage.at(place)?;
        Some(Self {
            kind: kind.clone(),
            object: object.clone(),
        })
    }
}

/// Deletes an object. One that may not be deleted stays.
pub(super) fn discard(server: &mut Server, kind: &Kind, object: &Arc<Object>, policy: Propagation) {
    let options = DeleteOptions {
        propagation: Some(policy),
        ..DeleteOptions::default()
    };
    if let Err(failure) = server.delete(kind, object, &options) {
        tracing::debug!(failure.message, "the garbage collector leaves an object");
    }
}

/// Removes a finalizer from `metadata` or `spec`, and a terminating object too if nothing else
/// holds it.
pub(super) fn release(server: &mut Server, place: &Place, section: &str, finalizer: &str) {
    let Some(Stored { kind, object }) = Stored::load(server, place) else {
        return;
    };
    let mut value = object.value.clone();
    finalizers::remove(value.at(section), finalizer);
    if !object.is_terminating() || kind.is_held(&value) {
        server.amend(&kind, &object, value);
    } else {
        server.remove(&kind, &object);
    }
}
