//! The permissions that follow from what a controller declares.

use k8s_openapi::api::core::v1::Event;
use kube::core::ApiResource;

use crate::{
    cluster::{Grant, Kind, Scope, Watch, same_resource},
    error::{Error, Result},
};

const DEFAULT_WRITE_VERBS: &[&str] = &["get", "create", "update", "patch", "delete"];
const READ_VERBS: &[&str] = &["list", "watch"];
const OWNER_VERBS: &[&str] = &["list", "watch", "get", "create", "patch", "delete"];

/// One Kubernetes cache of the controller.
pub(super) struct CachedKind {
    pub(super) scope: Scope,
    pub(super) is_owned: bool,
}

/// One `writes`.
pub(super) struct DeclaredWrite {
    pub(super) grant: Grant,
    /// Its namespaces are yet to be taken from its caches, or from the controller.
    pub(super) inherits_namespaces: bool,
}

impl DeclaredWrite {
    /// `kind` checks that the namespaces are valid for it.
    pub(super) fn new<T: Kind>(
        kind: Watch<T>,
        verbs: &[&str],
        namespaces: Option<&[&str]>,
    ) -> Result<Self> {
        let verbs = if verbs.is_empty() {
            DEFAULT_WRITE_VERBS
        } else {
            verbs
        };
        let kind = kind.namespaces(namespaces.unwrap_or_default().iter().copied());
        let scope = kind.scope()?;
        Ok(Self {
            grant: Grant::new(&scope.resource, &scope.namespaces, verbs),
            inherits_namespaces: namespaces.is_none() && scope.namespaced != Some(false),
        })
    }

    pub(super) fn only_for(mut self, names: &[&str]) -> Result<Self> {
        // In a role, no names would mean every object.
        if names.is_empty() || names.contains(&"") {
            return Err(Error::config(
                "`names` needs at least one name, and no empty one",
            ));
        }
        self.grant.names = names.iter().map(|&name| name.to_owned()).collect();
        Ok(self)
    }

    pub(super) fn can_change(&self, resource: &ApiResource) -> bool {
        let mut verbs = self.grant.verbs.iter();
        same_resource(&self.grant.resource, resource)
            && verbs.any(|verb| verb == "patch" || verb == "update")
    }
}

/// All that a controller's permissions depend on.
pub(super) struct Needs<'a> {
    /// The controller's.
    pub(super) namespaces: &'a [String],
    pub(super) caches: Vec<CachedKind>,
    pub(super) writes: &'a [DeclaredWrite],
    /// `None` if the reconciled kind is not from a cluster.
    pub(super) reconciled: Option<Scope>,
    pub(super) has_finalizer: bool,
    pub(super) has_children: bool,
}

impl Needs<'_> {
    pub(super) fn grants(&self) -> Vec<Grant> {
        let mut grants = Vec::new();
        for CachedKind { scope, is_owned } in &self.caches {
            let verbs = if *is_owned { OWNER_VERBS } else { READ_VERBS };
            grants.push(Grant::new(&scope.resource, &scope.namespaces, verbs));
        }
        for write in self.writes {
            grants.extend(self.for_write(write));
        }
        if let Some(scope) = &self.reconciled {
            grants.push(self.for_reconciled(scope));
            grants.push(for_events(scope));
        }
        grants
    }

    fn for_write(&self, write: &DeclaredWrite) -> Vec<Grant> {
        if !write.inherits_namespaces {
            return vec![write.grant.clone()];
        }
        let within = |namespaces: &[String]| Grant {
            namespaces: namespaces.to_vec(),
            ..write.grant.clone()
        };
        let where_cached: Vec<_> = self
            .caches
            .iter()
            .filter(|cache| same_resource(&cache.scope.resource, &write.grant.resource))
            .map(|cache| within(&cache.scope.namespaces))
            .collect();
        if where_cached.is_empty() {
            vec![within(self.namespaces)]
        } else {
            where_cached
        }
    }

    fn for_reconciled(&self, scope: &Scope) -> Grant {
        let mut verbs = vec!["patch status"];
        if self.has_finalizer {
            verbs.push("patch");
        }
        // Some clusters ask for this before a child may block its owner's deletion.
        if self.has_children {
            verbs.push("update finalizers");
        }
        Grant::new(&scope.resource, &scope.namespaces, &verbs)
    }
}

fn for_events(reconciled: &Scope) -> Grant {
    // The Events about a cluster-scoped object go into `default`.
    let namespaces = match reconciled.namespaced {
        Some(false) => vec!["default".to_owned()],
        _ => reconciled.namespaces.clone(),
    };
    Grant::new(
        &ApiResource::erase::<Event>(&()),
        &namespaces,
        &["create", "patch"],
    )
}
