//! The requests of the write helpers.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use http::Method;
use kube::{
    Client,
    api::{DeleteParams, Preconditions},
    core::ApiResource,
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use crate::{
    cluster::{Call, Cluster, Key, WriteLog, object_path, redact},
    error::{Error, ErrorKind, Result},
    object::Revision,
};

/// One object on the server. It prints as `Deployment shop/web`.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) resource: ApiResource,
    pub(super) key: Key,
}

impl Address {
    pub(super) fn path(&self) -> Result<String> {
        object_path(&self.resource, &self.key)
    }

    pub(super) fn decode_reply<T: for<'de> Deserialize<'de>>(&self, reply: &Value) -> Result<T> {
        T::deserialize(reply).map_err(|error| {
            let reason = redact::serde_error(&error);
            let message = format!("{self} was written, but the reply does not decode: {reason}");
            Error::new(ErrorKind::Undecodable, message)
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.key)
    }
}

/// Writes for one run, under the controller's field manager, and logs what it wrote.
///
/// It knows nothing of keys, hooks or the reconciled kind. It has no lock of its own.
pub(super) struct Writer {
    cluster: Arc<Cluster>,
    field_manager: String,
    log: Arc<WriteLog>,
    /// Made on first use, because making one spawns a task.
    client: OnceLock<Client>,
}

impl Writer {
    pub(super) fn new(cluster: Arc<Cluster>, field_manager: String) -> Self {
        Self {
            cluster,
            field_manager,
            log: Arc::new(WriteLog::new()),
            client: OnceLock::new(),
        }
    }

    /// A client whose writes go into the same log, on whichever task they are made.
    pub(super) fn client(&self) -> Client {
        let make = || self.cluster.clone().client(Some(self.log.clone()));
        self.client.get_or_init(make).clone()
    }

    /// Ends the run, and returns what it wrote.
    pub(super) fn finish(self) -> Vec<Revision> {
        self.log.close()
    }

    pub(super) async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        // Boxed, so that each use does not add the whole client's future to a reconcile's.
        Box::pin(call.run(|request| self.cluster.send(request, Some(&self.log)))).await
    }

    /// A call that makes the controller the manager of what it writes.
    pub(super) fn managed_call(&self, what: String, method: Method, url: String) -> Call {
        Call::new(what, method, url).param("fieldManager", &self.field_manager)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, object: &Address) -> Result<T> {
        self.send(Call::new(
            format!("get {object}"),
            Method::GET,
            object.path()?,
        ))
        .await
    }

    /// Every apply of every helper is sent from here.
    pub(super) async fn apply(&self, object: &Address, body: &Value) -> Result<Value> {
        let call = self.managed_call(format!("apply {object}"), Method::PATCH, object.path()?);
        self.send(call.param("force", "true").apply_patch(body))
            .await
    }

    /// `what` completes "cannot ... of this object".
    pub(super) async fn merge_patch(
        &self,
        what: &str,
        object: &Address,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<Value> {
        let url = match subresource {
            Some(subresource) => format!("{}/{subresource}", object.path()?),
            None => object.path()?,
        };
        let call = self.managed_call(format!("{what} of {object}"), Method::PATCH, url);
        // Strict, or a field that the schema lacks would be dropped without a word.
        self.send(call.param("fieldValidation", "Strict").merge_patch(patch))
            .await
    }

    /// Deletes in the background, and only the object with this uid.
    pub(super) async fn delete(&self, object: &Address, uid: Option<String>) -> Result<()> {
        let options = DeleteParams::background().preconditions(Preconditions {
            uid,
            resource_version: None,
        });
        let call = Call::new(format!("delete {object}"), Method::DELETE, object.path()?);
        self.send::<IgnoredAny>(call.json(&json!(options))).await?;
        Ok(())
    }
}
