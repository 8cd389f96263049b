//! One apply, once its object has become JSON and its Rust type no longer matters.

use kube::api::PropagationPolicy;
use serde_json::Value;

use crate::controller::write::{Address, Pointer};

/// An apply with a `resourceVersion` that no object has creates a missing object, and conflicts
/// with an existing one.
pub(super) const ONLY_IF_ABSENT: &str = "9223372036854775807";

/// What ties the applied object to the reconciled one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    None,
    /// An owner reference that came with the caller's object. Then the uid and `resourceVersion` in
    /// the body hold, and the server decides what becomes of another controller's reference.
    ByHand {
        is_controller: bool,
    },
    Controller,
    /// An owner reference that is not the controller's.
    Shared,
    Label,
}

pub(super) struct Request {
    pub(super) address: Address,
    /// As it creates the object.
    pub(super) body: Value,
    pub(super) manager: String,
    pub(super) link: Link,
    pub(super) given_up: Vec<Pointer>,
    pub(super) removed: Vec<Pointer>,
    pub(super) recreate: Option<PropagationPolicy>,
    /// Whether a cache can answer in its place, so that its result is worth remembering.
    pub(super) is_skippable: bool,
}

impl Request {
    /// With no options.
    pub(super) fn new(address: Address, body: Value, manager: String, link: Link) -> Self {
        Self {
            address,
            body,
            manager,
            link,
            given_up: Vec::new(),
            removed: Vec::new(),
            recreate: None,
            is_skippable: false,
        }
    }

    /// The caller's `uid` or `resourceVersion`, which `apply_owned` ignores.
    pub(super) fn precondition(&self, field: &str) -> Option<&str> {
        let is_honoured = matches!(self.link, Link::None | Link::ByHand { .. });
        self.body["metadata"][field]
            .as_str()
            .filter(|_| is_honoured)
    }

    /// Makes a body fit for an object that exists.
    pub(super) fn leave_out_given_up(&self, body: &mut Value) {
        for field in &self.given_up {
            field.remove_from(body);
        }
    }
}
