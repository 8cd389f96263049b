//! Requests about Leases. They pass by the fence, which they move, and are never held back.

use std::{sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    api::{DeleteParams, ObjectList, Preconditions},
    core::ApiResource,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    cluster::{Call, Cluster, ForElection, Key, code, object_path},
    error::{Error, ErrorKind, Result},
};

pub(in crate::manager) struct Leases(pub(in crate::manager) Arc<Cluster>);

impl Leases {
    pub(in crate::manager) async fn get(&self, key: &Key) -> Result<Option<Lease>> {
        let call = Call::new(format!("get the lease {key}"), Method::GET, path(key)?);
        match self.send(call).await {
            Err(error) if code(&error) == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Those in the namespace of `key`, as they are now.
    pub(in crate::manager) async fn list(&self, key: &Key, selector: &str) -> Result<Vec<Lease>> {
        let what = format!("list the leases of {key}");
        let call = Call::new(what, Method::GET, path(&key.sibling(""))?);
        let list: ObjectList<Lease> = self.send(call.param("labelSelector", selector)).await?;
        Ok(list.items)
    }

    /// Creates it unless it has a `resourceVersion`, so only one of two rivals wins.
    pub(in crate::manager) async fn write(&self, key: &Key, mut lease: Lease) -> Result<Lease> {
        lease.metadata.name = Some(key.name().to_owned());
        let call = if lease.metadata.resource_version.is_some() {
            Call::new(format!("update the lease {key}"), Method::PUT, path(key)?)
        } else {
            let collection = path(&key.sibling(""))?;
            Call::new(format!("create the lease {key}"), Method::POST, collection)
        };
        self.send(call.json(&json!(lease))).await
    }

    pub(in crate::manager) async fn delete(&self, key: &Key, resource_version: &str) -> Result<()> {
        let options = DeleteParams::default().preconditions(Preconditions {
            uid: None,
            resource_version: Some(resource_version.to_owned()),
        });
        let call = Call::new(
            format!("delete the lease {key}"),
            Method::DELETE,
            path(key)?,
        );
        self.send::<IgnoredAny>(call.json(&json!(options))).await?;
        Ok(())
    }

    async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        call.run(|mut request| {
            request.extensions_mut().insert(ForElection);
            self.0.transport.send(request)
        })
        .await
    }
}

pub(super) fn path(key: &Key) -> Result<String> {
    object_path(&ApiResource::erase::<Lease>(&()), key)
}

/// Fails if `requests` about the Lease `key` take longer than `limit`.
pub(in crate::manager) async fn within<T>(
    limit: Duration,
    key: &Key,
    requests: impl Future<Output = Result<T>>,
) -> Result<T> {
    timeout(limit, requests).await.unwrap_or_else(|_| {
        let message = format!("the server did not answer about the lease {key}");
        Err(Error::new(ErrorKind::Api, message))
    })
}

/// Whether somebody has to fix something, such as a missing permission. Only that fails readiness.
pub(in crate::manager) fn is_refusal(error: &Error) -> bool {
    matches!(code(error), Some(400..=404 | 422))
}
