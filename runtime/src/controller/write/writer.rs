//! The requests of the write helpers.

use std::sync::{Arc, OnceLock};

use http::Method;
use kube::{Client, api::DeleteParams};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use super::{address::Address, emptied};
use crate::{
    cluster::{Call, ClientOwner, Cluster, Lineage, code, name_selector, object_path},
    error::{Error, Result},
};

/// Who finds out what the server has, after it refused a write with a 409.
#[derive(Clone, Copy)]
pub(crate) enum AfterConflict {
    /// The next read of the cache waits until it shows that.
    CacheCatchesUp,
    CallerRereads,
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
}

/// Writes for one run, under the controller's field manager.
///
/// It knows nothing of keys, hooks or the reconciled kind. It has no lock of its own.
pub(crate) struct Writer {
    cluster: Arc<Cluster>,
    field_manager: String,
    owner: Arc<ClientOwner>,
    /// Made on first use, because making one spawns a task.
    client: OnceLock<Client>,
}

impl Writer {
    pub(crate) fn new(cluster: Arc<Cluster>, field_manager: String, lineage: Lineage) -> Self {
        Self {
            cluster,
            field_manager,
            owner: Arc::new(ClientOwner::new(lineage)),
            client: OnceLock::new(),
        }
    }

    /// A client whose writes count as this run's, on whichever task they are made.
    pub(crate) fn client(&self) -> Client {
        let make = || self.cluster.clone().client(Some(self.owner.clone()));
        self.client.get_or_init(make).clone()
    }

    pub(crate) fn end_run(&self) {
        self.owner.end();
    }

    async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        // Boxed, so that each use does not add the whole client's future to a reconcile's.
        Box::pin(call.run(|request| self.cluster.send(request, Some(&self.owner)))).await
    }

    /// A call that makes the controller the manager of what it writes.
    fn managed_call(&self, what: String, method: Method, url: String) -> Call {
        Call::new(what, method, url).param("fieldManager", &self.field_manager)
    }

    /// `None` if the object does not exist.
    pub(crate) async fn get<T: DeserializeOwned>(&self, object: &Address) -> Result<Option<T>> {
        self.find(Call::new(
            format!("get {object}"),
            Method::GET,
            object.path()?,
        ))
        .await
    }

    /// A dry run of an empty patch reads an object with no permission but the one to apply.
    pub(crate) async fn read_by_patch<T: DeserializeOwned>(
        &self,
        object: &Address,
    ) -> Result<Option<T>> {
        let call = self.managed_call(format!("apply {object}"), Method::PATCH, object.path()?);
        self.find(call.param("dryRun", "All").merge_patch(&json!({})))
            .await
    }

    async fn find<T: DeserializeOwned>(&self, call: Call) -> Result<Option<T>> {
        match self.send(call).await {
            Err(error) if code(&error) == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Reads one object by a list, which a controller may do with every kind that it caches.
    pub(crate) async fn list_one<T: DeserializeOwned>(
        &self,
        object: &Address,
    ) -> Result<Option<T>> {
        self.list_selected(object, "", "").await
    }

    /// Like [`list_one`](Self::list_one), and `None` unless the object matches these selectors.
    pub(crate) async fn list_selected<T: DeserializeOwned>(
        &self,
        object: &Address,
        labels: &str,
        fields: &str,
    ) -> Result<Option<T>> {
        let collection = object_path(&object.resource, &object.key.sibling(""))?;
        let mut selector = name_selector(object.key.name());
        if !fields.is_empty() {
            selector = format!("{fields},{selector}");
        }
        let mut call = Call::new(format!("read {object}"), Method::GET, collection)
            .param("fieldSelector", &selector);
        if !labels.is_empty() {
            call = call.param("labelSelector", labels);
        }
        let list: List<T> = self.send(call).await?;
        Ok(list.items.into_iter().flatten().next())
    }

    /// Every apply of every helper is sent from here. `body` is a [manifest](super::manifest()).
    pub(crate) async fn apply(
        &self,
        object: &Address,
        manager: &str,
        body: &Value,
        after_conflict: AfterConflict,
    ) -> Result<Value> {
        let stored = match self.apply_once(object, manager, body, after_conflict).await {
            Ok(stored)
                if emptied::is_custom(&object.resource) && emptied::became_null(body, &stored) =>
            {
                stored
            }
            Err(error) if emptied::may_explain(&error, body) => {
                self.remove_last_members(object, manager, body, error)
                    .await?
            }
            result => return result,
        };
        let mut body = body.clone();
        for precondition in ["uid", "resourceVersion"] {
            body["metadata"][precondition] = stored["metadata"][precondition].clone();
        }
        self.apply_once(object, manager, &body, after_conflict)
            .await
    }

    async fn apply_once(
        &self,
        object: &Address,
        manager: &str,
        body: &Value,
        after_conflict: AfterConflict,
    ) -> Result<Value> {
        let call = Call::new(format!("apply {object}"), Method::PATCH, object.path()?)
            .param("fieldManager", manager)
            .param("force", "true")
            .apply_patch(body);
        match after_conflict {
            AfterConflict::CacheCatchesUp => self.send(call).await,
            AfterConflict::CallerRereads => self.send(call.rereads_after_conflict()).await,
        }
    }

    /// Does the part of an apply that the server [cannot](emptied), and returns the object. If
    /// there is no such part, `refusal` stands.
    async fn remove_last_members(
        &self,
        object: &Address,
        manager: &str,
        body: &Value,
        refusal: Error,
    ) -> Result<Value> {
        let Some(stored) = self.read_by_patch::<Value>(object).await? else {
            return Err(refusal);
        };
        let mut operations = emptied::operations(body, &stored, manager);
        let is_same_object = body["metadata"]
            .get("uid")
            .is_none_or(|uid| *uid == stored["metadata"]["uid"]);
        if operations.is_empty() || !is_same_object {
            return Err(refusal);
        }
        let version = body["metadata"]
            .get("resourceVersion")
            .unwrap_or(&stored["metadata"]["resourceVersion"]);
        operations
            .push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
        let call = self.managed_call(format!("apply {object}"), Method::PATCH, object.path()?);
        self.send(call.json_patch(&Value::Array(operations))).await
    }

    /// `what` completes "cannot ... of this object".
    pub(crate) async fn merge_patch(
        &self,
        what: &str,
        object: &Address,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<Value> {
        self.merge_patch_as(&self.field_manager, what, object, subresource, patch)
            .await
    }

    pub(crate) async fn merge_patch_as(
        &self,
        manager: &str,
        what: &str,
        object: &Address,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<Value> {
        let url = match subresource {
            Some(subresource) => format!("{}/{subresource}", object.path()?),
            None => object.path()?,
        };
        let call = Call::new(format!("{what} of {object}"), Method::PATCH, url)
            .param("fieldManager", manager);
        // Strict, or a field that the schema lacks would be dropped without a word.
        self.send(call.param("fieldValidation", "Strict").merge_patch(patch))
            .await
    }

    /// Only if the object is still as `stored`.
    pub(crate) async fn set_managed_fields(
        &self,
        object: &Address,
        stored: &Value,
        entries: Vec<Value>,
    ) -> Result<Value> {
        let version = &stored["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
        self.merge_patch("change the field managers", object, None, &patch)
            .await
    }

    /// Fails unless the server would create `body` if its name were free. It validates an object
    /// before it looks for the name.
    pub(crate) async fn check_creatable(&self, object: &Address, body: &Value) -> Result<()> {
        let mut body = body.clone();
        if let Some(metadata) = body["metadata"].as_object_mut() {
            metadata.remove("uid");
            metadata.remove("resourceVersion");
        }
        let collection = object_path(&object.resource, &object.key.sibling(""))?;
        let call = self.managed_call(format!("create {object}"), Method::POST, collection);
        match self
            .send::<IgnoredAny>(call.param("dryRun", "All").json(&body))
            .await
        {
            Err(error) if code(&error) != Some(409) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn delete(&self, object: &Address, options: &DeleteParams) -> Result<()> {
        let call = Call::new(format!("delete {object}"), Method::DELETE, object.path()?);
        self.send::<IgnoredAny>(call.json(&json!(options))).await?;
        Ok(())
    }
}
