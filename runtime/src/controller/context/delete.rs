//! Deletes one object.

use kube::api::{DeleteParams, Preconditions};

use super::state::Context;
use crate::{
    cluster::{Kind, code},
    controller::write::{Address, is_dynamic},
    error::{Error, Result},
};

impl<K: Kind> Context<K> {
    /// Deletes `object`, and leaves its children to the garbage collector. If it is gone, is going,
    /// or has been replaced by another of the same name, there is nothing to do. Its kind must be
    /// in `writes` or `owns`, unless it is a `DynamicObject`.
    ///
    /// For the `Arc` that a read gives, write `cx.delete(&*object)`.
    pub async fn delete<T: Kind>(&self, object: &T) -> Result<(), Error> {
        if object.is_terminating() {
            return Ok(());
        }
        let address = self.address_of(object).await?;
        if !is_dynamic::<T>() {
            self.check_declared(&address, "delete")?;
        }
        let preconditions = Preconditions {
            uid: object.meta().uid.clone(),
            resource_version: None,
        };
        match self.delete_if(&address, preconditions).await {
            Err(error) if code(&error) == Some(409) => Ok(()),
            result => result,
        }
    }

    /// In the background, because by default a Job leaves its pods behind.
    pub(super) async fn delete_if(
        &self,
        object: &Address,
        preconditions: Preconditions,
    ) -> Result<()> {
        let options = DeleteParams::background().preconditions(preconditions);
        match self.writer().delete(object, &options).await {
            Ok(()) => self.note_deleted_child(object),
            Err(error) if code(&error) == Some(404) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
