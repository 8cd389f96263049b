//! What a controller may do, from which its RBAC is generated.

use kube::core::ApiResource;

/// Verbs on one resource.
#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) resource: ApiResource,
    /// Empty means the whole cluster, as it does for a user.
    pub(crate) namespaces: Vec<String>,
    /// A verb may be followed by a space and a subresource, as in `patch status`.
    pub(crate) verbs: Vec<String>,
    /// The objects that it is limited to. Empty means all, as it does in a role.
    pub(crate) names: Vec<String>,
}

impl Grant {
    pub(crate) fn new(resource: &ApiResource, namespaces: &[String], verbs: &[&str]) -> Self {
        Self {
            resource: resource.clone(),
            namespaces: namespaces.to_vec(),
            verbs: verbs.iter().map(|&verb| verb.to_owned()).collect(),
            names: Vec::new(),
        }
    }

    pub(crate) fn covers_name(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|named| named == name)
    }
}
