//! Reads the claims of this process's field managers out of `managedFields`.

use std::num::NonZeroU64;

use kube::core::ApiResource;
use parking_lot::RwLock;
use serde_json::Value;

use super::{extract::extract, fingerprint};
use crate::object::{Claim, Claims, digest};

/// Holds the uid of an owner that an owner reference cannot name. Clusters store it.
pub(crate) const OWNER_LABEL: &str = "trimtab/owner-uid";

/// To the server, the applies and the updates of one name are two managers.
#[derive(Clone, Copy, Hash, PartialEq)]
pub(crate) enum Operation {
    Apply,
    Update,
}

pub(crate) fn find_claim(claims: &[Claim], manager: &str, operation: Operation) -> Option<Claim> {
    let writer = digest((manager, operation));
    claims.iter().find(|claim| claim.writer == writer).copied()
}

/// The claim of one manager on an object that the server has sent.
pub(crate) fn claim_in(
    resource: &ApiResource,
    object: &Value,
    manager: &str,
    operation: Operation,
) -> Option<Claim> {
    let claims = read(resource, object, |name| name == manager);
    find_claim(&claims, manager, operation)
}

/// The field managers whose claims one cache keeps. Nothing else is locked while its lock is.
pub(crate) struct ClaimReader {
    resource: ApiResource,
    managers: RwLock<Vec<String>>,
}

impl ClaimReader {
    pub(crate) fn new(resource: &ApiResource) -> Self {
        Self {
            resource: resource.clone(),
            managers: RwLock::default(),
        }
    }

    /// Also covers the names that go on with a slash, which a controller has one of for each key.
    pub(crate) fn add(&self, manager: &str) {
        self.managers.write().push(manager.to_owned());
    }

    /// `parse` is called only if a manager's name is somewhere in `bytes`.
    pub(crate) fn read(&self, bytes: &[u8], parse: impl FnOnce() -> Option<Value>) -> Claims {
        let managers = self.managers.read();
        let is_named = |name: &String| memchr::memmem::find(bytes, name.as_bytes()).is_some();
        if !managers.iter().any(is_named) {
            return Claims::default();
        }
        let is_wanted = |name: &str| {
            let mut rests = managers.iter().filter_map(|ours| name.strip_prefix(ours));
            rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        read(&self.resource, &parse().unwrap_or_default(), is_wanted)
    }
}

fn read(resource: &ApiResource, object: &Value, is_wanted: impl Fn(&str) -> bool) -> Claims {
    let entries = object["metadata"]["managedFields"].as_array();
    let entries = entries.map_or(&[][..], Vec::as_slice);
    let mut claims = Vec::new();
    for entry in entries {
        let manager = entry["manager"].as_str().unwrap_or_default();
        if !is_wanted(manager) || !entry["subresource"].is_null() {
            continue;
        }
        let operation = match entry["operation"].as_str() {
            Some("Apply") => Operation::Apply,
            _ => Operation::Update,
        };
        let mut content = None;
        if operation == Operation::Apply && entry["apiVersion"] == *resource.api_version {
            content = applied_by(resource, object, entry, entries);
        }
        let metadata = &entry["fieldsV1"]["f:metadata"];
        let owner_label = &metadata["f:labels"][format!("f:{OWNER_LABEL}")];
        claims.push(Claim {
            writer: digest((manager, operation)),
            content,
            has_set_owner: metadata["f:ownerReferences"].is_object() || owner_label.is_object(),
        });
    }
    claims.into()
}

fn applied_by(
    resource: &ApiResource,
    object: &Value,
    entry: &Value,
    entries: &[Value],
) -> Option<NonZeroU64> {
    let others = entries.iter().filter(|other| !std::ptr::eq(*other, entry));
    let others: Vec<_> = others.map(|other| &other["fieldsV1"]).collect();
    fingerprint::of_fields(resource, extract(object, &entry["fieldsV1"], &others))
}
