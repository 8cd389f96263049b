//! The owner of a child that is cluster-scoped or in another namespace, where an owner reference
//! would be invalid.
//!
//! Clusters store these formats. A label holds the owner's uid, so that its children can be listed.
//! An annotation holds `KIND.GROUP/NAMESPACE/NAME`, which can be too long for a label.

use kube::core::{ApiResource, ObjectMeta};
use serde_json::{Value, json};

use crate::cluster::{Key, OWNER_LABEL};

const OWNER_ANNOTATION: &str = "trimtab/owner";

/// Holds an owner until such children of this controller are deleted.
pub(crate) fn children_finalizer(controller: &str) -> String {
    format!("children.trimtab/{controller}")
}

#[derive(PartialEq)]
pub(crate) struct LabelOwner {
    /// With its group, if it has one.
    pub(crate) kind: String,
    pub(crate) key: Key,
    pub(crate) uid: String,
}

fn kind_of(resource: &ApiResource) -> String {
    match &*resource.group {
        "" => resource.kind.clone(),
        group => format!("{}.{group}", resource.kind),
    }
}

impl LabelOwner {
    pub(crate) fn new(resource: &ApiResource, key: Key, uid: String) -> Self {
        Self {
            kind: kind_of(resource),
            key,
            uid,
        }
    }

    pub(crate) fn of(child: &ObjectMeta) -> Option<Self> {
        let uid = child.labels.as_ref()?.get(OWNER_LABEL)?;
        let annotation = child.annotations.as_ref()?.get(OWNER_ANNOTATION)?;
        let (kind, key) = annotation.split_once('/')?;
        let (namespace, name) = key.split_once('/')?;
        Some(Self {
            kind: kind.to_owned(),
            key: Key::new(namespace, name),
            uid: uid.clone(),
        })
    }

    pub(crate) fn is_of(&self, resource: &ApiResource) -> bool {
        self.kind == kind_of(resource)
    }

    /// `metadata` is that of a manifest.
    pub(crate) fn put_on(&self, metadata: &mut Value) {
        let namespace = self.key.namespace().unwrap_or_default();
        let annotation = format!("{}/{namespace}/{}", self.kind, self.key.name());
        metadata["labels"][OWNER_LABEL] = json!(self.uid);
        metadata["annotations"][OWNER_ANNOTATION] = json!(annotation);
    }

    pub(crate) fn take_off(metadata: &mut Value) {
        for (map, key) in [("labels", OWNER_LABEL), ("annotations", OWNER_ANNOTATION)] {
            if let Some(Value::Object(entries)) = metadata.get_mut(map) {
                entries.remove(key);
            }
        }
    }
}
