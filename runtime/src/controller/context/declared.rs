//! What the controller has declared about the kind of an object that it writes.

use super::state::Context;
use crate::{
    cluster::{Kind, Scope, code, redact, same_resource},
    controller::{
        trigger::{AnyKindHandler, KindHandler},
        write::Address,
    },
    error::{Error, Result, Wait},
};

impl<K: Kind> Context<K> {
    pub(super) async fn address_of<T: Kind>(&self, object: &T) -> Result<Address> {
        Address::of(object, self.key().namespace(), &self.controller.cluster).await
    }

    /// Otherwise the write would work in every test, and be refused under the generated RBAC.
    pub(super) fn check_declared(&self, object: &Address, verb: &str) -> Result<()> {
        let controller = &self.controller.name;
        let mut grants = self.grants_of(&object.resource, verb).peekable();
        if grants.peek().is_none() {
            return Err(Error::config(format!(
                "controller {controller:?} cannot {verb} a {}; add it to `writes(..)`, or {verb:?} to its `verbs(..)`",
                object.resource.kind
            )));
        }
        if !grants.any(|grant| grant.covers_name(object.key.name())) {
            return Err(Error::config(format!(
                "controller {controller:?} cannot {verb} {object}; add its name to `names(..)`"
            )));
        }
        Ok(())
    }

    pub(super) fn check_may_recreate(&self, object: &Address) -> Result<()> {
        self.check_declared(object, "create")?;
        self.check_declared(object, "delete")?;
        // The dry run is a POST, whose URL has no name.
        if self
            .grants_of(&object.resource, "create")
            .any(|grant| grant.names.is_empty())
        {
            return Ok(());
        }
        Err(Error::config(format!(
            "controller {:?} cannot recreate {object}; it needs the verb `create` without `names(..)`",
            self.controller.name
        )))
    }

    pub(super) fn check_owned(&self, child: &Address) -> Result<()> {
        if self.owned_caches(child).next().is_some() {
            return Ok(());
        }
        let kind = &child.resource.kind;
        Err(Error::config(format!(
            "cannot own {child}; add {kind} to `owns(..)`"
        )))
    }

    pub(super) fn may_get(&self, object: &Address) -> bool {
        self.grants_of(&object.resource, "get").any(|grant| {
            let mut namespaces = grant.namespaces.iter();
            let is_in_reach = grant.namespaces.is_empty()
                || namespaces.any(|name| Some(&**name) == object.key.namespace());
            is_in_reach && grant.covers_name(object.key.name())
        })
    }

    /// There are several if the controller caches the kind as several Rust types.
    pub(super) fn caches_of(
        &self,
        object: &Address,
    ) -> impl Iterator<Item = (&dyn AnyKindHandler<K>, &Scope)> {
        let kinds = self.controller.kinds.iter();
        kinds
            .filter_map(|kind| Some((&**kind, kind.scope()?)))
            .filter(|(_, scope)| same_resource(&scope.resource, &object.resource))
    }

    pub(super) fn owned_caches(
        &self,
        child: &Address,
    ) -> impl Iterator<Item = (&dyn AnyKindHandler<K>, &Scope)> {
        self.caches_of(child).filter(|(kind, _)| kind.is_owned())
    }

    pub(super) fn kind_that_caches_child(&self, child: &Address) -> Option<&dyn AnyKindHandler<K>> {
        let (kind, _) = self
            .owned_caches(child)
            .find(|(_, scope)| scope.partition_of(child.key.namespace()).is_some())?;
        Some(kind)
    }

    /// The cache whose `T` can stand for a reply of the server about `object`.
    pub(super) fn whole_cache<T: Kind>(&self, object: &Address) -> Option<&KindHandler<K, T>> {
        let kind = self.find_kind::<T>()?;
        let scope = kind.scope()?;
        let is_same = same_resource(&scope.resource, &object.resource)
            && scope.resource.version == object.resource.version;
        let is_covered = scope.partition_of(object.key.namespace()).is_some();
        (is_same && is_covered && kind.cache.is_untransformed()).then_some(kind)
    }

    /// Says so if a write has failed because an optional kind is absent, or is on its way out.
    pub(super) fn explain_absence(&self, object: &Address, error: Error) -> Error {
        let Some((kind, _)) = self
            .caches_of(object)
            .find(|(kind, _)| kind.options().is_optional)
        else {
            return error;
        };
        let is_terminating = redact::find_status(&error).is_some_and(|status| {
            status
                .message
                .contains("custom resource definition is terminating")
        });
        let is_missing = code(&error) == Some(404)
            && redact::find_status(&error)
                .and_then(|status| status.details.as_ref())
                .is_none_or(|details| details.kind != "namespaces");
        if !is_terminating && !is_missing {
            return error;
        }
        if kind.is_present() {
            return Error::waiting(
                Wait::Awhile,
                format!("the CRD of {object} is being removed"),
            );
        }
        self.keep(kind.track_presence(self.key().clone()));
        Error::config(format!(
            "cannot write {object}: its CRD is not installed; ask `cx.installed` first"
        ))
    }
}
