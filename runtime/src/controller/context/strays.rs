//! Children by label that have outlived their owner.
//!
//! The finalizer deletes those that exist when it runs. But a creation that timed out can be stored
//! later, and a finalizer can be removed by hand. So a child also wakes a key that has no object,
//! and that run does what the garbage collector would.

use kube::{api::Preconditions, core::PartialObjectMeta};

use super::{controller_handles::ControllerHandles, state::Context};
use crate::{
    cluster::{AnyCache, Key, Kind, find_claim},
    controller::{
        trigger::{controller_of, owner_in},
        write::Address,
    },
    error::Result,
};

impl<K: Kind> Context<K> {
    /// For a key that has no object in the cache.
    pub(crate) async fn delete_strays(&self) -> Result<()> {
        let strays = self.find_strays().await?;
        if strays.is_empty() {
            return Ok(());
        }
        // The cache may lag, or its selector hide the owner. A successor may adopt the children.
        let address = self.own_address()?;
        let owner: Option<PartialObjectMeta> = self.writer().list_one(&address).await?;
        if owner.is_some() {
            return Ok(());
        }
        for (child, preconditions) in strays {
            tracing::info!(object = %child, "deleting a child whose owner has gone");
            self.delete_if(&child, preconditions).await?;
        }
        Ok(())
    }

    async fn find_strays(&self) -> Result<Vec<(Address, Preconditions)>> {
        let ControllerHandles {
            kinds,
            reconciled,
            write_wait,
            ..
        } = &*self.controller;
        let mut strays = Vec::new();
        for kind in kinds {
            let (Some(scope), Some(owners)) = (kind.scope(), reconciled.scope()) else {
                continue;
            };
            for child in kind.children_by_label(self.key(), write_wait).await? {
                let key = Key::new(
                    child.namespace.as_deref().unwrap_or_default(),
                    child.name.as_deref().unwrap_or_default(),
                );
                let claims = kind.claims(&key).unwrap_or_default();
                let is_ours = owner_in(owners, &child).is_some()
                    && controller_of(&child).is_none()
                    && self.has_set_owner(|manager, operation| {
                        find_claim(&claims, manager, operation)
                    });
                if is_ours && child.deletion_timestamp.is_none() {
                    let resource = scope.resource.clone();
                    let preconditions = Preconditions {
                        uid: child.uid,
                        resource_version: child.resource_version,
                    };
                    strays.push((Address { resource, key }, preconditions));
                }
            }
        }
        Ok(strays)
    }
}
