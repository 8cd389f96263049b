//! Deletes an object and creates it again, when the server refuses to change it.

use kube::{
    api::{DeleteParams, Preconditions, PropagationPolicy},
    core::PartialObjectMeta,
};
use serde_json::Value;

use super::{
    request::{Link, Request},
    state::Context,
};
use crate::{
    cluster::{Kind, code},
    error::{Error, Result, Wait},
};

impl<K: Kind> Context<K> {
    pub(super) async fn send_or_recreate(&self, request: &Request) -> Result<Value> {
        let result = self.send_guarded(request).await;
        let Some(propagation) = &request.recreate else {
            return result;
        };
        match result {
            Err(refusal) if code(&refusal) == Some(422) => {
                Box::pin(self.recreate(request, propagation.clone(), refusal)).await
            }
            result => result,
        }
    }

    async fn recreate(
        &self,
        request: &Request,
        propagation: PropagationPolicy,
        refusal: Error,
    ) -> Result<Value> {
        let address = &request.address;
        // The new object could not meet a precondition.
        if request
            .precondition("uid")
            .or(request.precondition("resourceVersion"))
            .is_some()
        {
            return Err(refusal);
        }
        let Some(PartialObjectMeta { metadata, .. }) =
            self.read_live::<PartialObjectMeta>(address).await?
        else {
            // The object that refused the change may have gone since.
            return self.send_guarded(request).await;
        };
        if metadata.deletion_timestamp.is_none() {
            if request.link != Link::None {
                // It may be a user's own, which only has the name.
                if !self.controls(&metadata) && !self.is_owner_of(&metadata) {
                    return Err(refusal);
                }
                self.check_may_replace_child().await?;
            }
            self.writer()
                .check_creatable(address, &request.body)
                .await?;
            tracing::info!(object = %address, %refusal, "deleting an object to create it again");
            let options = DeleteParams {
                propagation_policy: Some(propagation),
                preconditions: Some(Preconditions {
                    uid: metadata.uid,
                    resource_version: metadata.resource_version,
                }),
                ..Default::default()
            };
            match self.writer().delete(address, &options).await {
                Err(error) if code(&error) != Some(404) => return Err(error),
                _ => self.note_deleted_child(address),
            }
            if self
                .read_live::<PartialObjectMeta>(address)
                .await?
                .is_none()
            {
                return self.send_guarded(request).await;
            }
        }
        let message = format!("{address} is created again once it has been deleted");
        Err(Error::waiting(Wait::Awhile, message))
    }
}
