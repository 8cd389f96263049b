//! Which objects an informer holds, and the URLs of a resource.

use std::any::TypeId;

use kube::{
    Resource,
    core::{ApiResource, ClusterResourceScope, NamespaceResourceScope, Selector},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use super::key::Key;
use crate::error::{Error, Result};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A resource, narrowed by namespaces and selectors. Two caches with equal scopes hold the same
/// objects.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scope {
    pub(crate) resource: ApiResource,
    /// Unknown for a dynamic kind.
    pub(crate) namespaced: Option<bool>,
    /// Sorted. Empty means all.
    pub(crate) namespaces: Vec<String>,
    pub(crate) labels: Selector,
    pub(crate) fields: String,
}

impl Scope {
    /// Every object of the resource.
    pub(super) fn new(resource: ApiResource, namespaced: Option<bool>) -> Self {
        Self {
            resource,
            namespaced,
            namespaces: Vec::new(),
            labels: Selector::default(),
            fields: String::new(),
        }
    }

    pub(crate) fn without_selectors(&self) -> Self {
        Self {
            namespaces: self.namespaces.clone(),
            ..Self::new(self.resource.clone(), self.namespaced)
        }
    }

    /// As kubectl spells it: `pods`, `deployments.apps`.
    pub(crate) fn name(&self) -> String {
        match self.resource.group.as_str() {
            "" => self.resource.plural.clone(),
            group => format!("{}.{group}", self.resource.plural),
        }
    }

    /// The namespace of each of the informer's partitions, where `None` is all of them.
    pub(crate) fn partitions(&self) -> Vec<Option<&str>> {
        if self.namespaces.is_empty() {
            vec![None]
        } else {
            self.namespaces.iter().map(|name| Some(&**name)).collect()
        }
    }

    pub(crate) fn partition_of(&self, namespace: Option<&str>) -> Option<usize> {
        if self.namespaces.is_empty() {
            return Some(0);
        }
        self.namespaces
            .binary_search_by(|known| Some(&**known).cmp(&namespace))
            .ok()
    }

    pub(crate) fn has_selector(&self) -> bool {
        !self.labels.selects_all() || !self.fields.is_empty()
    }

    /// Refuses a read that the cache could only answer with a false "there is none".
    pub(crate) fn check_namespace(&self, namespace: Option<&str>) -> Result<()> {
        let problem = match (namespace, self.namespaced) {
            (Some(_), Some(false)) => {
                "they have no namespace; use `Key::cluster` or `Query::all`".to_owned()
            }
            (None, Some(true)) => "they are namespaced; use `Key::new`".to_owned(),
            _ if self.partition_of(namespace).is_some() => return Ok(()),
            _ => format!(
                "only {:?} are cached; add it to this kind's `namespaces`",
                self.namespaces
            ),
        };
        Err(Error::config(format!(
            "cannot read {} in namespace {:?}: {problem}",
            self.name(),
            namespace.unwrap_or("")
        )))
    }
}

/// Whether both are the same stored objects, in whichever API version.
pub(crate) fn same_resource(a: &ApiResource, b: &ApiResource) -> bool {
    (&a.group, &a.plural) == (&b.group, &b.plural)
}

/// `None` for a dynamic kind.
pub(crate) fn is_namespaced<K: Resource + 'static>() -> Option<bool> {
    let scope = TypeId::of::<K::Scope>();
    if scope == TypeId::of::<ClusterResourceScope>() {
        Some(false)
    } else if scope == TypeId::of::<NamespaceResourceScope>() {
        Some(true)
    } else {
        None
    }
}

fn encode(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, SEGMENT)
}

/// Where discovery lists the resources of one API version.
pub(crate) fn version_path(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", encode(version)),
        group => format!("/apis/{}/{}", encode(group), encode(version)),
    }
}

pub(crate) fn collection_path(resource: &ApiResource, namespace: Option<&str>) -> String {
    let mut path = version_path(&resource.group, &resource.version);
    if let Some(namespace) = namespace {
        path += &format!("/namespaces/{}", encode(namespace));
    }
    path + &format!("/{}", encode(&resource.plural))
}

/// The path of one object, or of a [collection](Key::collection).
pub(crate) fn object_path(resource: &ApiResource, key: &Key) -> Result<String> {
    // No escaping keeps these from meaning another path.
    let is_unsafe = |segment: &str| matches!(segment, "." | "..") || segment.contains('/');
    if is_unsafe(key.name()) || key.namespace().is_some_and(is_unsafe) {
        return Err(Error::config(format!(
            "\"{key}\" is not a valid name for a {}",
            resource.kind
        )));
    }
    let collection = collection_path(resource, key.namespace());
    if key.is_collection() {
        return Ok(collection);
    }
    Ok(format!(
        "{collection}/{}",
        utf8_percent_encode(key.name(), SEGMENT)
    ))
}
