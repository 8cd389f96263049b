//! Direct access to the stored objects, for arranging and checking a test. No fault applies and
//! nothing is logged.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, Resource};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    FakeCluster,
    base::{Failure, Json},
    kinds::{CRDS, Kind},
    merge::Conflicts,
    server::{DeleteOptions, Patch, Server, Submission, Validation, Write, Written},
    storage::{Object, Scope},
};
use crate::{Error, Result};

/// The field manager of what the helpers write.
const MANAGER: &str = "trimtab-testing";

impl FakeCluster {
    /// Installs the CRD of `K`, or brings it up to date. The kind is served at once.
    pub fn install<K: CustomResourceExt>(&self) -> Result<()> {
        self.install_crd(&K::crd())
    }

    pub(crate) fn install_crd(&self, crd: &CustomResourceDefinition) -> Result<()> {
        let config = to_json(&CRDS.kind, crd)?;
        let name = crd.metadata.name.as_deref().unwrap_or_default();
        let write = Write::internal(&CRDS, "", name, MANAGER);
        let patch = Patch::Apply {
            config,
            conflicts: Conflicts::Force,
        };
        warn(&self.transact(|state| state.server.write(write, Submission::Patch(patch)))?);
        Ok(())
    }

    /// Creates an object, in the namespace `default` if it needs one and names none.
    ///
    /// It is validated as in a request, but keeps its status and its `creationTimestamp`, so that a
    /// ready Node, a running Pod or an old object can be seeded. It always gets a new uid.
    pub fn create<K>(&self, object: &K) -> Result<K>
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let mut value = to_json(&K::kind(&()), object)?;
        value.at("metadata").unset("uid");
        self.write(|server, kind| seed(server, kind, value, Validation::Ignore))
    }

    /// Changes an object with a JSON merge patch, which may set spec and status at once.
    pub fn patch<K>(&self, namespace: &str, name: &str, patch: Value) -> Result<K>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.write(|server, kind| {
            let write = Write::internal(kind, namespace, name, MANAGER);
            let written = server.write(write, Submission::Patch(Patch::Merge(patch)))?;
            Ok(written.object)
        })
    }

    /// Deletes an object as a request without options does: finalizers and a pod's grace period can
    /// keep it.
    pub fn delete<K: Resource<DynamicType = ()>>(&self, namespace: &str, name: &str) -> Result<()> {
        self.transact(|state| {
            let kind = kind_of::<K>(&state.server)?;
            let object = state.server.get(&kind, namespace, name)?;
            state
                .server
                .delete(&kind, &object, &DeleteOptions::default())?;
            Ok(())
        })
    }

    /// Stores JSON as an object of kind `K` with no pruning, defaults or validation, so it need not
    /// decode as a `K`.
    ///
    /// It needs `metadata.name`. It replaces an object of that name and keeps its uid.
    pub fn insert_raw<K: Resource<DynamicType = ()>>(&self, object: Value) -> Result<()> {
        self.transact(|state| {
            let kind = kind_of::<K>(&state.server)?;
            Ok(state.server.insert_raw(&kind, object)?)
        })
    }

    /// The stored object, if there is one and it decodes. The namespace of a cluster-scoped kind is
    /// `""`.
    pub fn get<K>(&self, namespace: &str, name: &str) -> Option<Arc<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let server = &self.lock().server;
        let kind = kind_of::<K>(server).ok()?;
        server
            .storage
            .get(&kind.collection, namespace, name)?
            .shared(&kind)
    }

    /// All stored objects of a kind that decode, by namespace and name, but for the built-in roles,
    /// bindings and priority classes.
    ///
    /// An object is decoded once for each `resourceVersion`, so calling this after every write is
    /// cheap.
    pub fn list<K>(&self) -> Vec<Arc<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let server = &self.lock().server;
        let Ok(kind) = kind_of::<K>(server) else {
            return Vec::new();
        };
        server
            .storage
            .list(&kind.collection, Scope::All)
            .filter(|object| !object.is_bootstrap())
            .filter_map(|object| object.shared(&kind))
            .collect()
    }

    /// Runs a write on the kind of `K`, and decodes its outcome.
    fn write<K>(
        &self,
        write: impl FnOnce(&mut Server, &Arc<Kind>) -> Result<Arc<Object>, Failure>,
    ) -> Result<K>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.transact(|state| {
            let kind = kind_of::<K>(&state.server)?;
            let object = write(&mut state.server, &kind)?;
            object.decode(&kind).map_err(|source| Error::Convert {
                kind: kind.kind.clone(),
                source,
            })
        })
    }
}

/// Creates an object with its status, in the namespace `default` if it names none.
pub(super) fn seed(
    server: &mut Server,
    kind: &Arc<Kind>,
    mut value: Value,
    validation: Validation,
) -> Result<Arc<Object>, Failure> {
    value.at("metadata").unset("resourceVersion");
    let namespace = value["metadata"]["namespace"]
        .as_str()
        .filter(|name| !name.is_empty())
        .unwrap_or("default");
    let write = Write {
        validation,
        ..Write::internal(kind, namespace, "", MANAGER)
    };
    let written = server.write(write, Submission::Create(value))?;
    warn(&written);
    Ok(written.object)
}

/// A helper has no reply to carry a warning, so each is printed, once in a process.
fn warn(written: &Written) {
    static PRINTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    for warning in &written.warnings {
        if PRINTED.lock().insert(warning.clone()) {
            eprintln!("trimtab-testing: {warning}");
        }
    }
}

fn kind_of<K: Resource<DynamicType = ()>>(server: &Server) -> Result<Arc<Kind>, Failure> {
    let kind = server.find(&K::group(&()), &K::version(&()), &K::plural(&()));
    kind.cloned()
        .ok_or_else(|| not_served(&K::api_version(&()), &K::kind(&())))
}

pub(super) fn not_served(api_version: &str, kind: &str) -> Failure {
    Failure::new(
        404,
        format!("the fake cluster has no kind {kind} in {api_version}; install its CRD first"),
    )
}

fn to_json(kind: &str, object: &impl Serialize) -> Result<Value> {
    serde_json::to_value(object).map_err(|source| Error::Convert {
        kind: kind.into(),
        source,
    })
}
