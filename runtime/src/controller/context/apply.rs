//! Apply and delete.

use kube::core::ApiResource;
use serde::Serialize;
use serde_json::Value;

use super::state::Context;
use crate::{
    cluster::{Kind, code, same_resource},
    controller::write::{Address, AfterConflict, manifest},
    error::{Error, Result},
};

impl<K: Kind> Context<K> {
    /// Creates or updates `object` by server-side apply, and returns it as stored.
    ///
    /// The controller's name is the field manager. It takes over the fields that `object` sets, and
    /// removes those that it set before and no longer does. A field that is `None` is not set.
    /// Without a namespace, the object goes into the reconciled object's. Its kind must be in
    /// `writes` or `owns`.
    ///
    /// A uid or a `resourceVersion` in `object` is a precondition. So to copy an object, give the
    /// copy new `metadata`.
    ///
    /// An owner reference to the reconciled object is guarded as that of
    /// [`apply_owned`](Self::apply_owned) is. That costs a read, unless it is a controller
    /// reference and the kind is in `owns`.
    pub async fn apply<T: Kind<DynamicType = ()> + Serialize>(
        &self,
        object: T,
    ) -> Result<T, Error> {
        let address = Address::of(&object, self.key().namespace())?;
        let body = manifest(&object, &address)?;
        let reply = Box::pin(self.apply_manifest(&address, body)).await?;
        address.decode_reply(&reply)
    }

    async fn apply_manifest(&self, address: &Address, body: Value) -> Result<Value> {
        self.check_declared(&address.resource, "patch")?;
        let is_own_kind = self
            .resource()
            .is_ok_and(|own| same_resource(own, &address.resource));
        if is_own_kind && address.key == *self.key() {
            return self.apply_own(address, body).await;
        }
        let result = if let Some(reference) = self.reference_in(&body) {
            self.apply_dependent(address, &body, reference).await
        } else {
            let writer = self.writer();
            writer
                .apply(address, &body, AfterConflict::CacheCatchesUp)
                .await
        };
        result.map_err(|error| match code(&error) {
            Some(409) => self.explain_conflict(address, &body, error),
            _ => error,
        })
    }

    /// Deletes `object`, and leaves its children to the garbage collector. If it is gone, is going,
    /// or has been replaced by another of the same name, there is nothing to do. Its kind must be
    /// in `writes` or `owns`.
    pub async fn delete<T: Kind<DynamicType = ()>>(&self, object: &T) -> Result<(), Error> {
        if object.is_terminating() {
            return Ok(());
        }
        let address = Address::of(object, self.key().namespace())?;
        self.check_declared(&address.resource, "delete")?;
        match self
            .writer()
            .delete(&address, object.meta().uid.clone())
            .await
        {
            Ok(()) => self.note_deleted_child(&address),
            Err(error) if matches!(code(&error), Some(404 | 409)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Otherwise the write would work in every test, and be refused under the generated RBAC.
    fn check_declared(&self, resource: &ApiResource, verb: &str) -> Result<()> {
        if self.grants_of(resource, verb).next().is_some() {
            return Ok(());
        }
        Err(Error::config(format!(
            "controller {:?} cannot {verb} a {}; add it to `writes(..)`",
            self.controller.name, resource.kind
        )))
    }
}
