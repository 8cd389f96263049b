//! Deletes the children that are no longer wanted.
//!
//! A child is this controller's if its field manager has put the owner on it. The owner alone would
//! not do: two controllers can reconcile one object, and labels spread to grandchildren.

use std::mem::take;

use kube::{
    api::Preconditions,
    core::{ApiResource, ObjectMeta, PartialObjectMeta},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    request::{Link, Request},
    state::Context,
};
use crate::{
    cluster::{Kind, OWNER_LABEL, Operation, Scope, claim_in, code, find_claim},
    controller::{
        trigger::AnyKindHandler,
        write::{Address, AfterConflict, for_each_metadata},
    },
    error::{Error, Result, short_name},
    object::{Claim, Object},
    store::Query,
};

/// A child's status may change at any time, so a conflict is tried again with a fresh read.
const MOST_TRIES: usize = 5;

/// How a child is this object's.
#[derive(Clone, Copy)]
enum Share {
    Whole,
    /// By a shared apply.
    Part,
}

impl<K: Kind> Context<K> {
    /// Deletes each `T` that this controller has made for the reconciled object, and that this run
    /// has not given to `apply_owned`, `apply` or [`create_owned`](Self::create_owned). So call it
    /// after those. `T` must be in `owns`.
    ///
    /// Nothing else prunes, so a reconcile that returns early or fails deletes nothing. Of a
    /// [shared](crate::Apply::shared) child that has other owners, only this object's fields go.
    ///
    /// While the garbage collector is orphaning the object's children, this fails with an
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict), which `?` turns into a quiet wait.
    ///
    /// ```
    /// use trimtab::{k8s_openapi::api::core::v1::{ConfigMap, Service}, prelude::*};
    ///
    /// async fn keep_only(cx: &Context<Service>, wanted: Vec<ConfigMap>) -> Outcome {
    ///     for map in wanted {
    ///         cx.apply_owned(map).await?;
    ///     }
    ///     cx.prune::<ConfigMap>().await?;
    ///     Ok(Action::done())
    /// }
    /// ```
    pub async fn prune<T: Kind>(&self) -> Result<(), Error> {
        let kind = self.find_kind::<T>().filter(|kind| kind.is_owned());
        let Some((kind, scope)) = kind.and_then(|kind| Some((kind, kind.scope()?))) else {
            return Err(Error::config(format!(
                "controller {:?} cannot prune {}; add it to `owns(..)`",
                self.controller.name,
                short_name::<T>()
            )));
        };
        let uid = self.object()?.meta().uid.clone().unwrap_or_default();
        let mut queries = Vec::new();
        match self.key().namespace() {
            None => queries.push(Query::all().owned_by_uid(uid.clone())),
            Some(namespace) if scope.check_namespace(Some(namespace)).is_ok() => {
                queries.push(Query::namespace(namespace).owned_by_uid(uid.clone()));
            }
            Some(_) => {}
        }
        if kind.options.is_by_label {
            queries.push(Query::all().label(OWNER_LABEL, &uid));
        }
        let mut is_first = true;
        for query in queries {
            for child in kind.cache.list(&query, &self.controller.write_wait).await? {
                let address = Address {
                    resource: scope.resource.clone(),
                    key: child.key(),
                };
                if self.is_wanted(&address) {
                    continue;
                }
                let claims = kind.claims(&address.key).unwrap_or_default();
                let claim = |manager: &str, operation| find_claim(&claims, manager, operation);
                if let Some(share) = self.share(child.meta(), claim) {
                    if take(&mut is_first) {
                        Box::pin(self.check_not_orphaning()).await?;
                    }
                    Box::pin(self.drop_child(&address, child.meta().clone(), share)).await?;
                }
            }
        }
        Ok(())
    }

    /// Does the garbage collector's work for the children that it does not know of. It asks the
    /// server, because a cache's selector may hide some.
    pub(crate) async fn delete_children_by_label(&self) -> Result<()> {
        for kind in &self.controller.kinds {
            let Some(scope) = kind.scope().filter(|_| kind.options().is_by_label) else {
                continue;
            };
            // Without its CRD, the list may as well be refused with a 403.
            if kind.options().is_optional
                && !self
                    .controller
                    .cluster
                    .discovery
                    .is_served(&scope.resource)
                    .await?
            {
                continue;
            }
            self.delete_labelled(scope).await?;
        }
        Ok(())
    }

    async fn delete_labelled(&self, scope: &Scope) -> Result<()> {
        let selector = format!("{OWNER_LABEL}={}", self.owner_uid().unwrap_or_default());
        let mut children = Vec::new();
        for_each_metadata(&self.controller.cluster, scope, &selector, |child| {
            children.extend(self.share_on_server(scope.resource.clone(), child));
        })
        .await?;
        for (address, metadata, share) in children {
            self.drop_child(&address, metadata, share).await?;
        }
        Ok(())
    }

    /// `None` if the child is going anyway, or is not this controller's for this object.
    fn share(
        &self,
        child: &ObjectMeta,
        claim: impl Fn(&str, Operation) -> Option<Claim>,
    ) -> Option<Share> {
        let has_shared = || {
            claim(&self.manager_of_key(), Operation::Apply).is_some_and(|claim| claim.has_set_owner)
        };
        if child.deletion_timestamp.is_some() {
            None
        } else if self.controls(child) && self.has_set_owner(&claim) {
            Some(Share::Whole)
        } else if self.is_owner_of(child) && has_shared() {
            Some(Share::Part)
        } else {
            None
        }
    }

    /// Whether this controller, or one that it takes over, has put the owner on a child.
    pub(super) fn has_set_owner(&self, claim: impl Fn(&str, Operation) -> Option<Claim>) -> bool {
        self.replaced_managers()
            .chain([(&*self.controller.name, Operation::Apply)])
            .filter_map(|(manager, operation)| claim(manager, operation))
            .any(|claim| claim.has_set_owner)
    }

    fn share_on_server(
        &self,
        resource: ApiResource,
        child: &Value,
    ) -> Option<(Address, ObjectMeta, Share)> {
        let object = <PartialObjectMeta>::deserialize(child).ok()?;
        let claim = |manager: &str, operation| claim_in(&resource, child, manager, operation);
        let share = self.share(&object.metadata, claim)?;
        let key = object.key();
        Some((Address { resource, key }, object.metadata, share))
    }

    /// Only in the state in which it was judged, because it may have been orphaned or given to
    /// another owner since.
    async fn drop_child(
        &self,
        address: &Address,
        mut child: ObjectMeta,
        mut share: Share,
    ) -> Result<()> {
        let mut tries = 0;
        loop {
            tries += 1;
            match self.drop_once(address, child, share).await {
                Err(error) if code(&error) == Some(409) && tries < MOST_TRIES => {}
                result => return result,
            }
            let stored = self.read_live::<Value>(address).await?.unwrap_or_default();
            let Some(latest) = self.share_on_server(address.resource.clone(), &stored) else {
                return Ok(());
            };
            (_, child, share) = latest;
        }
    }

    async fn drop_once(&self, address: &Address, child: ObjectMeta, share: Share) -> Result<()> {
        let has_other_owners = child
            .owner_references
            .as_ref()
            .is_some_and(|owners| owners.len() > 1);
        if matches!(share, Share::Part) && has_other_owners {
            let Address { resource, key } = address;
            let metadata = json!({"name": key.name(), "uid": child.uid, "resourceVersion": child.resource_version});
            let body = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata});
            let request = Request::new(
                address.clone(),
                body.clone(),
                self.manager_of_key(),
                Link::None,
            );
            self.send(&request, body, AfterConflict::CacheCatchesUp)
                .await?;
            return Ok(());
        }
        let preconditions = Preconditions {
            uid: child.uid,
            resource_version: child.resource_version,
        };
        self.delete_if(address, preconditions).await
    }
}
