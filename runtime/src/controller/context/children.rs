//! Applies owned objects.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{ResourceExt, core::PartialObjectMeta};
use serde::Serialize;
use serde_json::json;

use super::{
    manifest::{address_of, manifest},
    state::Context,
};
use crate::{
    cluster::{Kind, code, same_resource},
    controller::trigger::controller_of,
    error::{Error, ErrorKind, Result},
};

/// An apply with a version that no object has creates a missing object and conflicts with an
/// existing one.
const ONLY_IF_ABSENT: &str = "9223372036854775807";

impl<K: Kind> Context<K> {
    /// Like [`apply`](Self::apply), and makes the reconciled object the child's controller. Its
    /// kind must be in `owns`.
    ///
    /// An object of that name that nobody controls is adopted. One that something else controls is
    /// left alone, with an [`ErrorKind::NotOwner`].
    pub async fn apply_owned<T: Kind<DynamicType = ()> + Serialize>(
        &self,
        mut child: T,
    ) -> Result<T, Error> {
        let owner = self.owner_reference()?;
        child
            .owner_references_mut()
            .retain(|other| other.uid != owner.uid);
        child.owner_references_mut().push(owner.clone());
        let address = address_of(&child, self.key().namespace())?;
        let mut body = manifest(&child, &address)?;
        let super::writer::Address { resource, key } = &address;
        let what = format!("{} {key}", resource.kind);
        if self
            .key()
            .namespace()
            .is_some_and(|namespace| key.namespace() != Some(namespace))
        {
            return Err(Error::config(format!(
                "{} cannot own {what}, which is outside its namespace",
                self.key()
            )));
        }
        let wiring = self.controller.kinds.iter().find(|wiring| {
            wiring
                .owned_scope()
                .is_some_and(|scope| same_resource(&scope.resource, resource))
        });
        let wiring = wiring.ok_or_else(|| {
            Error::config(format!(
                "cannot own {what}; add {} to `owns(..)`",
                resource.kind
            ))
        })?;

        // Tracked, so that this key wakes when another owner's child goes away.
        let read = wiring.track_child(self.key().clone(), key);
        let existing = match wiring.child(key, &self.controller.write_wait).await? {
            Some(existing) => existing,
            // It may exist all the same, behind a lagging watch or outside the selector.
            None => {
                body["metadata"]["resourceVersion"] = json!(ONLY_IF_ABSENT);
                match self.writer().apply(&address, &body).await {
                    Err(error) if code(&error) == Some(409) => {}
                    created => return address.decode_reply(&created?),
                }
                self.writer()
                    .get::<PartialObjectMeta>(&address)
                    .await?
                    .metadata
            }
        };
        body["metadata"]["uid"] = json!(existing.uid);
        body["metadata"]["resourceVersion"] = match controller_of(&existing) {
            // Its status may change at any time, and that must not stand in the way.
            Some(controller) if controller.uid == owner.uid => json!(""),
            Some(OwnerReference { kind, name, .. }) => {
                read.into_iter().for_each(|read| self.keep(read));
                return Err(Error::new(
                    ErrorKind::NotOwner,
                    format!("cannot own {what}: the {kind} {name:?} controls it"),
                ));
            }
            None => json!(existing.resource_version),
        };
        address.decode_reply(&self.writer().apply(&address, &body).await?)
    }

    fn owner_reference(&self) -> Result<OwnerReference> {
        let (object, resource) = (self.object()?, self.resource()?);
        if object.is_terminating()
            && object
                .finalizers()
                .iter()
                .any(|name| name == "foregroundDeletion" || name == "orphan")
        {
            // The garbage collector waits for the children to go, so new ones would keep it
            // waiting.
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{} is being deleted, so it gets no children", self.key()),
            ));
        }
        Ok(OwnerReference {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            name: self.key().name().to_owned(),
            uid: object.uid().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        })
    }
}
