//! Writes to the reconciled object. Each carries its uid and the `resourceVersion` that this run
//! saw last, so none revives it or stores a decision that was made on an old state.

use std::sync::Arc;

use kube::{ResourceExt, core::ApiResource};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::state::Context;
use crate::{
    cluster::{AnyCache, Kind, code, same_resource},
    controller::write::Address,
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
        self.handed_object().ok_or_else(|| {
            Error::config(format!(
                "{} is deleted, so it takes no writes and no children",
                self.key()
            ))
        })
    }

    pub(super) fn is_own(&self, object: &Address) -> bool {
        object.key == *self.key()
            && self
                .resource()
                .is_ok_and(|own| same_resource(own, &object.resource))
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

    /// The object that has this key on the server, whatever the kind's selectors say.
    pub(crate) async fn read_from_server(&self) -> Result<Option<Arc<K>>> {
        let object: Option<K> = self.writer().list_one(&self.own_address()?).await?;
        Ok(object.map(Arc::new))
    }

    /// Like [`reload`](Self::reload), for an object that the cache does not have.
    pub(crate) async fn reload_from_server(&self) -> Result<Option<Arc<K>>> {
        let before = self.object()?;
        let now = self.read_from_server().await?;
        Ok(now.filter(|now| now.meta().uid == before.meta().uid))
    }

    pub(crate) async fn is_selected_on_server(&self) -> Result<bool> {
        let address = self.own_address()?;
        let Some(scope) = self.controller.reconciled.scope() else {
            return Ok(false);
        };
        let labels = scope.labels.to_string();
        let found: Option<IgnoredAny> = self
            .writer()
            .list_selected(&address, &labels, &scope.fields)
            .await?;
        Ok(found.is_some())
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
        self.patch_own("change the finalizers", None, patch).await?;
        Ok(())
    }

    pub(super) async fn patch_own(
        &self,
        what: &str,
        subresource: Option<&str>,
        mut patch: Value,
    ) -> Result<Value> {
        self.add_preconditions(&mut patch)?;
        let address = self.own_address()?;
        let result = self
            .writer()
            .merge_patch(what, &address, subresource, &patch)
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

    pub(super) fn add_preconditions(&self, body: &mut Value) -> Result<()> {
        body["metadata"]["uid"] = json!(self.object()?.meta().uid);
        body["metadata"]["resourceVersion"] = self.resource_version()?;
        Ok(())
    }

    /// Keeps the reply for this run's next write, or explains a 404.
    pub(super) async fn note_result(&self, result: Result<Value>) -> Result<Value> {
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
