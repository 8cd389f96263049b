//! Which objects an informer holds, and the URLs of a resource.

use std::any::TypeId;

use kube::{
    Resource,
    core::{ApiResource, ClusterResourceScope, NamespaceResourceScope, Selector},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Key;
use crate::error::{Error, Result};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scope {
    pub(crate) resource: ApiResource,
    /// Unknown for a dynamic kind.
    pub(crate) namespaced: Option<bool>,
    /// Sorted. Empty means all.
    pub(crate) namespaces: Vec<String>,
    pub(super) labels: Selector,
    pub(super) fields: String,
}

impl Scope {
    /// As kubectl spells it: `pods`, `deployments.apps`.
    pub(crate) fn name(&self) -> String {
        match self.resource.group.as_str() {
            "" => self.resource.plural.clone(),
            group => format!("{}.{group}", self.resource.plural),
        }
    }

    /// The namespace of each of the informer's sources.
    pub(super) fn parts(&self) -> Vec<Option<&str>> {
        if self.namespaces.is_empty() {
            vec![None]
        } else {
            self.namespaces.iter().map(|name| Some(&**name)).collect()
        }
    }

    pub(super) fn part_of(&self, namespace: Option<&str>) -> Option<usize> {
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
    pub(super) fn check_namespace(&self, namespace: Option<&str>) -> Result<()> {
        let problem = match (namespace, self.namespaced) {
            (Some(_), Some(false)) => {
                "they have no namespace; use `Key::cluster` or `Query::all`".to_owned()
            }
            (None, Some(true)) => "they are namespaced; use `Key::new`".to_owned(),
            _ if self.part_of(namespace).is_some() => return Ok(()),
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

/// Whether both are the same stored objects, in whichever version.
pub(crate) fn same_resource(a: &ApiResource, b: &ApiResource) -> bool {
    (&a.group, &a.plural) == (&b.group, &b.plural)
}

pub(crate) fn is_namespaced<K: Resource + 'static>() -> Option<bool> {
    let is = |scope| TypeId::of::<K::Scope>() == scope;
    if is(TypeId::of::<ClusterResourceScope>()) {
        Some(false)
    } else {
        is(TypeId::of::<NamespaceResourceScope>()).then_some(true)
    }
}

pub(super) fn collection_path(resource: &ApiResource, namespace: Option<&str>) -> String {
    let encode = |text| utf8_percent_encode(text, SEGMENT);
    let mut path = match resource.group.as_str() {
        "" => format!("/api/{}", encode(&resource.version)),
        group => format!("/apis/{}/{}", encode(group), encode(&resource.version)),
    };
    if let Some(namespace) = namespace {
        path += &format!("/namespaces/{}", encode(namespace));
    }
    path + &format!("/{}", encode(&resource.plural))
}

/// The path of one object, or of its collection if `key` has no name.
pub(crate) fn object_path(resource: &ApiResource, key: &Key) -> Result<String> {
    // No escaping keeps these from meaning another path.
    if [key.name(), key.namespace().unwrap_or("")]
        .iter()
        .any(|part| matches!(*part, "." | "..") || part.contains('/'))
    {
        return Err(Error::config(format!(
            "\"{key}\" is not a valid name for a {}",
            resource.kind
        )));
    }
    let collection = collection_path(resource, key.namespace());
    Ok(match key.name() {
        "" => collection,
        name => format!("{collection}/{}", utf8_percent_encode(name, SEGMENT)),
    })
}
