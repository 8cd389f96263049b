//! How a kind behaves, as questions that the server asks while it handles a request.

use serde_json::Value;

use super::go_json::omit_empty;
use crate::fake::base::{Causes, Json};

/// The behaviour of one kind. Each method's default is what most kinds do.
///
/// A strategy sees only the values that it is given, in their stored form unless a method says
/// otherwise. It takes no lock, and reads neither the clock nor the random numbers. For built-in
/// kinds, validation covers the mistakes that controllers tend to make, not every rule.
pub(crate) trait Strategy: Send + Sync {
    // Preparing a write.

    /// The paths in a submitted object that hold a `MicroTime`.
    fn micro_time_fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// Makes what the Rust type of a built-in kind has written look as if Go had.
    fn normalize(&self, value: &mut Value) {
        omit_empty(value);
    }

    /// Fills in the defaults that depend on the submitted object alone. Fails on a malformed
    /// quantity.
    fn set_defaults(&self, _value: &mut Value) -> Result<(), String> {
        Ok(())
    }

    /// Whether a PUT of a missing object creates it.
    fn update_creates(&self) -> bool {
        false
    }

    /// Whether an update must say which `resourceVersion` it replaces. A patch need not, but may
    /// not clear it.
    fn update_needs_resource_version(&self) -> bool {
        false
    }

    // Admitting a write. `old` is `None` for a create.

    /// Fills in what the server decides, and no manager owns. `serial` is a number that no earlier
    /// write had.
    fn prepare_for_storage(&self, _old: Option<&Value>, _value: &mut Value, _serial: u64) {}

    /// Whether a change of the annotations counts as one of the spec.
    fn annotations_raise_generation(&self) -> bool {
        false
    }

    fn name_rule(&self) -> NameRule {
        NameRule::Subdomain
    }

    /// A limit that is tighter than that of the name rule.
    fn max_name_length(&self) -> Option<usize> {
        None
    }

    /// The dotted paths that an update may not change.
    fn immutable_fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// Validates any write.
    fn validate(&self, _old: Option<&Value>, _new: &Value, _causes: &mut Causes) {}

    /// Validates a create, or an update that changes the spec. Both values are whole objects.
    fn validate_spec(&self, _old: Option<&Value>, _new: &Value, _causes: &mut Causes) {}

    // Committing a write.

    /// Whether etcd's limit on a request is applied to the size of the object's JSON.
    fn has_etcd_size_limit(&self) -> bool {
        true
    }

    // Deleting.

    /// Fails with the reason if the object may never be deleted.
    fn check_deletable(&self, _name: &str) -> Result<(), &'static str> {
        Ok(())
    }

    /// The policy of a first request that names none. `None` leaves the finalizers as they are.
    fn default_propagation(&self) -> Option<Propagation> {
        None
    }

    /// The seconds that an object gets to shut down, given those that the request asks for.
    fn grace_period(&self, _value: &Value, _asked: Option<i64>) -> i64 {
        0
    }

    /// Changes the object on each request to delete it.
    fn prepare_for_delete(&self, _value: &mut Value) {}

    /// Changes the metadata on the first request, once it has its `deletionTimestamp`.
    fn begin_deletion(&self, metadata: &mut Value, grace_seconds: i64) {
        metadata.set("deletionGracePeriodSeconds", grace_seconds);
        if let Some(generation @ 1..) = metadata["generation"].as_i64() {
            metadata.set("generation", generation.saturating_add(1));
        }
    }

    /// Whether something outside `metadata` keeps a deleted object in storage.
    fn holds_deletion(&self, _value: &Value) -> bool {
        false
    }

    /// Whether an object that goes at once is first stored with its `deletionTimestamp`, so that
    /// watches see two events.
    fn stores_deletion_mark(&self) -> bool {
        false
    }

    /// Whether a DELETE that removes the object at once answers with it, and not with a Status.
    fn delete_returns_object(&self) -> bool {
        false
    }

    // Serving.

    fn allows_delete_collection(&self) -> bool {
        true
    }

    /// The subresources besides `status`, in the order of discovery.
    fn subresources(&self) -> &'static [Subresource] {
        &[]
    }

    /// What follows `metadata` in the JSON of the Go type's zero value, which a bookmark carries.
    /// Each member has a comma before it.
    fn zero_value_members(&self) -> &'static str {
        ""
    }
}

/// The strategy of a kind that has no rules of its own.
pub(super) struct Plain;

impl Strategy for Plain {}

/// The syntax of `metadata.name`.
#[derive(Clone, Copy)]
pub(crate) enum NameRule {
    /// An RFC 1123 subdomain.
    Subdomain,
    /// An RFC 1123 label.
    Label,
    /// An RFC 1035 label, which starts with a letter.
    Identifier,
    /// Anything that can stand in a URL's path.
    PathSegment,
}

/// What a deletion does to the object's dependents.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone, Copy)]
pub(crate) enum Subresource {
    Binding,
    Eviction,
}

impl Subresource {
    /// Its segment in a path.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Binding => "binding",
            Self::Eviction => "eviction",
        }
    }
}
