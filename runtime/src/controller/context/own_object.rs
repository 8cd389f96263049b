//! Writes to the reconciled object. Each carries its uid and the `resourceVersion` that this run
//! saw last, so none revives it or stores a decision that was made on an old state.

use std::sync::Arc;

use kube::{ResourceExt, core::ApiResource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::state::{Context, Phase};
use crate::{
    cluster::{AnyCache, Kind, code},
    controller::write::{Address, AfterConflict},
    error::{Error, ErrorKind, Result},
};

impl<K: Kind> Context<K> {
    /// The reconciled kind.
    pub(super) fn resource(&self) -> Result<&ApiResource> {
        match self.controller.reconciled.scope() {
            Some(scope) => Ok(&scope.resource),
            None => Err(Error::config(format!(
                "{} is not read from a cluster, so it cannot be written to one",
                self.key()
            ))),
        }
    }

    pub(super) fn own_address(&self) -> Result<Address> {
        Ok(Address {
            resource: self.resource()?.clone(),
            key: self.key().clone(),
        })
    }

    /// The object that the hook was handed, or an error after its deletion.
    pub(super) fn object(&self) -> Result<Arc<K>> {
        match &*self.seen.lock() {
            Some(seen) if seen.phase != Phase::OnDeleted => Ok(seen.object.clone()),
            _ => Err(Error::config(format!(
                "{} is deleted, so it takes no writes and no children",
                self.key()
            ))),
        }
    }

    /// The reply to this run's latest write to the reconciled object, if there was one.
    pub(super) fn last_reply(&self) -> Option<Arc<Value>> {
        self.seen.lock().as_ref()?.last_reply.clone()
    }

    /// The reconciled object as the cache has it now, unless it has been deleted or replaced.
    pub(crate) async fn reload(&self) -> Result<Option<Arc<K>>> {
        let before = self.object()?;
        let now = self
            .controller
            .reconciled
            .get(self.key(), &self.controller.write_wait)
            .await?;
        Ok(now.filter(|now| now.meta().uid == before.meta().uid))
    }

    pub(crate) fn finalizers(&self) -> Result<Vec<String>> {
        match self.last_reply() {
            Some(reply) => {
                Ok(Vec::deserialize(&reply["metadata"]["finalizers"]).unwrap_or_default())
            }
            None => Ok(self.object()?.finalizers().to_vec()),
        }
    }

    /// Replaces the whole list, which is safe because the patch carries the `resourceVersion` that
    /// [`finalizers`](Self::finalizers) is from.
    pub(crate) async fn set_finalizers(&self, names: Vec<String>) -> Result<()> {
        let patch = json!({"metadata": {"finalizers": names}});
        self.patch_own("change the finalizers", None, patch).await
    }

    pub(super) async fn patch_own(
        &self,
        what: &str,
        subresource: Option<&str>,
        mut patch: Value,
    ) -> Result<()> {
        self.add_preconditions(&mut patch)?;
        let address = self.own_address()?;
        let result = self
            .writer()
            .merge_patch(what, &address, subresource, &patch)
            .await;
        self.note_result(result).await?;
        Ok(())
    }

    pub(super) async fn apply_own(&self, address: &Address, mut body: Value) -> Result<Value> {
        self.add_preconditions(&mut body)?;
        let result = self
            .writer()
            .apply(address, &body, AfterConflict::CacheCatchesUp)
            .await;
        self.note_result(result).await
    }

    /// The `resourceVersion` of the reconciled object as this run saw it last.
    pub(super) fn resource_version(&self) -> Result<Value> {
        Ok(match self.last_reply() {
            Some(reply) => reply["metadata"]["resourceVersion"].clone(),
            None => json!(self.object()?.meta().resource_version),
        })
    }

    fn add_preconditions(&self, body: &mut Value) -> Result<()> {
        body["metadata"]["uid"] = json!(self.object()?.meta().uid);
        body["metadata"]["resourceVersion"] = self.resource_version()?;
        Ok(())
    }

    /// Keeps the reply for this run's next write, or explains a 404.
    async fn note_result(&self, result: Result<Value>) -> Result<Value> {
        match result {
            Ok(reply) => {
                if let Some(seen) = &mut *self.seen.lock() {
                    seen.last_reply = Some(Arc::new(reply.clone()));
                    seen.status = None;
                }
                Ok(reply)
            }
            // The server says the same of a deleted object and of a kind without the subresource.
            Err(error) if code(&error) == Some(404) => match self.reload().await? {
                Some(_) => Err(Error::config(format!(
                    "{error}; does its CRD have the status subresource?"
                ))),
                None => Err(Error::new(ErrorKind::Conflict, error.to_string()).caused_by(error)),
            },
            Err(error) => Err(error),
        }
    }
}
