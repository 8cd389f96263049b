//! The server's state: the kinds that it serves, and their objects.

use std::sync::Arc;

use serde_json::Value;

use crate::fake::{
    base::{Clock, Failure},
    kinds::{self, CRDS, Kind},
    merge::Manager,
    storage::{Object, Storage},
};

/// The served kinds and the stored objects.
///
/// - Every change ends in [`Self::store`] or [`Self::remove`], so that `kinds` is always the
///   built-in kinds and then those of the stored CRDs.
/// - `random` is drawn from only for uids and generated names, so the seed and the order of
///   requests decide both.
///
/// It takes no lock. Its callers hold the cluster's.
pub(crate) struct Server {
    pub(crate) clock: Clock,
    pub(crate) storage: Storage,
    pub(crate) kinds: Vec<Arc<Kind>>,
    /// Collections whose definition has changed or gone, so that their watches must end.
    pub(crate) redefined: Vec<Arc<str>>,
    /// The Nodes that admission has tainted, and that no kubelet has reported on yet.
    pub(crate) joining: Vec<String>,
    random: fastrand::Rng,
}

impl Server {
    /// A server that has stored nothing, not even a namespace.
    pub(super) fn empty(clock: Clock, seed: u64) -> Self {
        Self {
            clock,
            storage: Storage::new(),
            kinds: kinds::builtin_kinds(),
            redefined: Vec::new(),
            joining: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub(crate) fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Kind>> {
        self.kinds
            .iter()
            .find(|kind| kind.plural == plural && kind.group == group && kind.version == version)
    }

    pub(crate) fn find_by_type(&self, api_version: &str, name: &str) -> Option<&Arc<Kind>> {
        self.kinds
            .iter()
            .find(|kind| kind.kind == name && kind.api_version == api_version)
    }

    pub(crate) fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Arc<Object>, Failure> {
        self.storage
            .get(&kind.collection, namespace, name)
            .cloned()
            .ok_or_else(|| Failure::not_found(kind.resource(), name))
    }

    /// Stores an object that was made with the next revision.
    pub(super) fn store(&mut self, kind: &Kind, object: Object) -> Arc<Object> {
        let object = Arc::new(object);
        let old = self.storage.put(&kind.collection, object.clone());
        if kind.is(&CRDS) && old.is_none_or(|old| old.value["spec"] != object.value["spec"]) {
            self.withdraw(object.name());
            self.kinds.extend(kinds::defined_by(&object.value));
            self.storage.begin_history(object.name());
        }
        object
    }

    /// Stores a change made by the control plane itself, which needs no validation and belongs to
    /// no manager.
    pub(crate) fn amend(&mut self, kind: &Kind, old: &Arc<Object>, value: Value) -> Arc<Object> {
        if value == old.value {
            return old.clone();
        }
        let managers =
            Manager::without_removed(old.managers.clone(), &old.value, &value, kind.shape());
        let object = Object::new(value, managers, self.storage.next_revision());
        self.store(kind, object)
    }

    /// Removes an object, whatever holds it. Returns it under the revision of its deletion.
    pub(crate) fn remove(&mut self, kind: &Kind, old: &Arc<Object>) -> Arc<Object> {
        if kind.is(&CRDS) {
            self.withdraw(old.name());
        }
        self.storage.remove(&kind.collection, old)
    }

    /// Stops serving the kinds that the CRD of this name defines.
    fn withdraw(&mut self, collection: &str) {
        let before = self.kinds.len();
        self.kinds
            .retain(|kind| !kind.is_custom() || &*kind.collection != collection);
        if self.kinds.len() < before {
            self.redefined.push(collection.into());
        }
    }

    pub(super) fn new_uid(&mut self) -> String {
        let hex = format!("{:032x}", self.random.u128(..));
        format!(
            "{}-{}-4{}-a{}-{}",
            &hex[..8],
            &hex[8..12],
            &hex[13..16],
            &hex[17..20],
            &hex[20..]
        )
    }

    /// A name that no object of the kind has in the namespace.
    pub(super) fn generate_name(&mut self, kind: &Kind, namespace: &str, prefix: &str) -> String {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        loop {
            // With its suffix, the name must fit in a label of 63 characters.
            let mut name: String = prefix.chars().take(58).collect();
            for _ in 0..5 {
                let index = self.random.u8(..ALPHABET.len() as u8);
                name.push(ALPHABET[usize::from(index)].into());
            }
            let taken = self.storage.get(&kind.collection, namespace, &name);
            if taken.is_none() {
                return name;
            }
        }
    }
}
