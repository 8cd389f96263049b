//! The API server proper: kinds, storage and the verbs that change it. It knows nothing of HTTP, and never waits.

mod builtin;
mod collector;
mod decode;
mod delete;
mod kind;
mod object;
mod patch;
mod selector;
mod storage;
mod write;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

pub(crate) use self::{
    builtin::{CRDS, NAMESPACES, NODES, PODS},
    decode::Validation,
    delete::{DeleteOptions, Propagation},
    kind::{Column, Form, Kind, qualified},
    object::Object,
    patch::Patch,
    selector::{Selector, requirement_holds},
    storage::{Change, Storage},
    write::{Part, Write},
};
use super::{failure::Failure, json::Json, rules};

/// Wall time that follows tokio's clock, so that it stands still and jumps with it.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    start: Timestamp,
    origin: Instant,
}

impl Clock {
    pub(crate) fn starting_at(start: Timestamp) -> Self {
        Self {
            start,
            origin: Instant::now(),
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.origin.elapsed()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.start
            .checked_add(self.elapsed())
            .unwrap_or(Timestamp::MAX)
    }

    /// The time as objects carry it.
    pub(crate) fn stamp(&self) -> String {
        stamp(self.now().as_second())
    }
}

fn stamp(second: i64) -> String {
    let latest = Timestamp::MAX.as_second();
    Timestamp::from_second(second.min(latest))
        .unwrap_or(Timestamp::UNIX_EPOCH)
        .to_string()
}

pub(crate) struct Server {
    pub(crate) clock: Clock,
    pub(crate) storage: Storage,
    pub(crate) kinds: Vec<Arc<Kind>>,
    /// Collections whose definition has changed or gone, so that their watches must end.
    pub(crate) redefined: Vec<Arc<str>>,
    random: fastrand::Rng,
}

impl Server {
    pub(crate) fn new(clock: Clock, seed: u64) -> Self {
        let mut server = Self {
            clock,
            storage: Storage::new(),
            kinds: builtin::all(),
            redefined: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
        };
        for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
            let mut write = Write::internal(&NAMESPACES, "", "", "kube-apiserver");
            server
                .create(&mut write, json!({"metadata": {"name": name}}))
                .expect("a fixed namespace is valid");
        }
        server.storage.take_fresh();
        server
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
            .ok_or_else(|| Failure::not_found(kind, name))
    }

    /// Every write ends here or in [`Self::remove`], so that the served kinds always follow the stored CRDs.
    fn store(&mut self, kind: &Kind, object: Object) -> Arc<Object> {
        let object = Arc::new(object);
        let old = self.storage.put(&kind.collection, object.clone());
        if kind.is(&CRDS)
            && old
                .as_ref()
                .is_none_or(|old| old.value["spec"] != object.value["spec"])
        {
            self.withdraw(object.name());
            self.kinds.extend(rules::crd::kinds(&object.value));
            self.storage.begin_history(object.name());
        }
        object
    }

    fn remove(&mut self, kind: &Kind, old: &Arc<Object>) -> Arc<Object> {
        if kind.is(&CRDS) {
            self.withdraw(old.name());
        }
        self.storage.remove(&kind.collection, old)
    }

    fn withdraw(&mut self, collection: &str) {
        if self
            .kinds
            .extract_if(.., |kind| {
                kind.is_custom() && &*kind.collection == collection
            })
            .count()
            > 0
        {
            self.redefined.push(collection.into());
        }
    }

    fn new_uid(&mut self) -> String {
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

    fn generate_name(&mut self, kind: &Kind, namespace: &str, prefix: &str) -> String {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        loop {
            let suffix = (0..5)
                .map(|_| char::from(ALPHABET[usize::from(self.random.u8(..ALPHABET.len() as u8))]));
            let name: String = prefix.chars().take(58).chain(suffix).collect();
            if self
                .storage
                .get(&kind.collection, namespace, &name)
                .is_none()
            {
                return name;
            }
        }
    }

    /// Stores `value` as it is, but for the metadata that storage itself depends on.
    pub(crate) fn insert_raw(
        &mut self,
        kind: &Kind,
        mut value: serde_json::Value,
    ) -> Result<(), Failure> {
        let name = value["metadata"]["name"].text().to_owned();
        if name.is_empty() {
            return Err(Failure::new(422, "a raw object needs metadata.name"));
        }
        value.unset("apiVersion");
        value.unset("kind");
        let metadata = value.at("metadata");
        metadata.unset("managedFields");
        if kind.namespaced {
            metadata.set_default("namespace", "default");
        } else {
            metadata.unset("namespace");
        }
        let old = self
            .storage
            .get(&kind.collection, metadata["namespace"].text(), &name)
            .cloned();
        match &old {
            Some(old) => ["uid", "creationTimestamp"]
                .iter()
                .for_each(|key| metadata.copy_from(old.metadata(), key)),
            None => {
                metadata.set("uid", self.new_uid());
                metadata.set_default("creationTimestamp", self.clock.stamp());
            }
        }
        if kind.has_generation {
            metadata.set(
                "generation",
                old.map_or(0, |old| old.generation()).saturating_add(1),
            );
        }
        self.store(
            kind,
            Object::new(
                kind.to_storage(value),
                Vec::new(),
                self.storage.next_version(),
            ),
        );
        Ok(())
    }
}
