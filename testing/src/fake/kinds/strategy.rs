//! How a kind behaves, as questions that the server asks while it handles a request.

use serde_json::Value;

use crate::fake::base::{Check, Json};

/// The behaviour of one kind. Each method's default is what most kinds do.
///
/// A strategy sees only the values that it is given, in their stored form. It takes no lock, and
/// reads neither the clock nor the random numbers. For built-in kinds, validation covers the
/// mistakes that people and controllers tend to make, not every rule.
pub(crate) trait Strategy: Send + Sync {
    // Admitting a write. `old` is `None` for a create.

    /// Fills in what the server decides, and no manager owns.
    fn prepare_for_storage(&self, _old: Option<&Value>, _value: &mut Value) {}

    /// Whether a create may set the status.
    fn creates_with_status(&self) -> bool {
        false
    }

    /// Whether a change of the annotations counts as one of the spec.
    fn annotations_raise_generation(&self) -> bool {
        false
    }

    /// Validates a create, or an update that changes more than the metadata and the status.
    fn validate(&self, _new: &Check<'_>, _old: Option<&Value>) {}

    /// Validates a request to the `status` subresource.
    fn validate_status(&self, _new: &Check<'_>, _old: &Value) {}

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

    // Serving.

    fn allows_delete_collection(&self) -> bool {
        true
    }

    /// The subresources besides `scale` and `status`, in the order of discovery.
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

/// The strategy of a kind that has only rules for a single object.
pub(super) struct Validated(pub(super) fn(&Check<'_>));

impl Strategy for Validated {
    fn validate(&self, new: &Check<'_>, _old: Option<&Value>) {
        self.0(new);
    }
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
