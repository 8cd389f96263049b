//! The server's state: the kinds that it serves, and their objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::webhook_calls::WebhookCalls;
use crate::fake::{
    base::{Clock, Failure, Json},
    kinds::{self, CRDS, Converter, Kind},
    merge::Manager,
    storage::{Object, Scope, Storage},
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
    /// The names of the webhook configurations that a manager in this process has ever served. No
    /// other is called.
    pub(crate) hosted: BTreeSet<String>,
    /// By the name of the CRD.
    pub(crate) converters: BTreeMap<String, Arc<Converter>>,
    /// By the name of a CRD with a webhook: the API version that its objects were stored in before it
    /// got another, with their uids.
    unconverted: BTreeMap<String, (String, BTreeSet<String>)>,
    /// Set while a request is answered. The helpers and the controllers cannot wait for a webhook.
    pub(super) webhook_calls: Option<WebhookCalls>,
    pub(super) random: fastrand::Rng,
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
            hosted: BTreeSet::new(),
            converters: BTreeMap::new(),
            unconverted: BTreeMap::new(),
            webhook_calls: None,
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
        if kind.is(&CRDS)
            && old
                .as_ref()
                .is_none_or(|old| old.value["spec"] != object.value["spec"])
        {
            self.withdraw(object.name());
            let converter = self.converters.entry(object.name().into()).or_default();
            self.kinds
                .extend(kinds::defined_by(&object.value, converter));
            self.storage.begin_history(object.name());
            if let Some(old) = old {
                self.note_storage_version(&old, &object);
            }
        }
        object
    }

    fn note_storage_version(&mut self, old: &Object, crd: &Object) {
        let before = stored_as(old);
        if crd.value["spec"]["conversion"]["strategy"] == "Webhook" && before != stored_as(crd) {
            let objects = self.storage.list(crd.name(), Scope::All);
            let uids = objects.map(|object| object.uid().to_owned()).collect();
            self.unconverted
                .entry(crd.name().into())
                .or_insert((before, uids));
            self.convert_stored(crd.name());
        }
    }

    /// A real server converts an old object whenever it reads it. Here all are converted once, as soon
    /// as there is a webhook.
    pub(crate) fn convert_stored(&mut self, name: &str) {
        let converter = self
            .converters
            .get(name)
            .filter(|converter| converter.has_function());
        let kind = self.kinds.iter().find(|kind| &*kind.collection == name);
        let (Some(converter), Some(kind), Ok(crd)) =
            (converter.cloned(), kind.cloned(), self.get(&CRDS, "", name))
        else {
            return;
        };
        let Some((before, uids)) = self.unconverted.remove(name) else {
            return;
        };
        let objects: Vec<_> = self.storage.list(name, Scope::All).cloned().collect();
        for old in objects.iter().filter(|object| uids.contains(object.uid())) {
            if let Ok(value) = converter.convert(&old.value, &kind.kind, &before, &stored_as(&crd))
            {
                let revision = self.storage.next_revision();
                self.store(&kind, Object::new(value, old.managers.clone(), revision));
            }
        }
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

/// The API version in which a CRD stores its objects.
fn stored_as(crd: &Object) -> String {
    let spec = &crd.value["spec"];
    let stored = spec["versions"]
        .items()
        .iter()
        .find(|version| version["storage"] == true);
    format!(
        "{}/{}",
        spec["group"].text(),
        stored.map_or("", |version| version["name"].text())
    )
}
