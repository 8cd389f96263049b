//! The `caBundle`s in the webhook configurations and the CRDs.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use kube::core::ApiResource;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::authority::certificates_in;
use crate::{
    cluster::{Call, Cluster, Key, code, object_path},
    error::Result,
};

/// An object that tells the API server to call this manager.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) resource: ApiResource,
    pub(crate) name: String,
}

/// One target as it was read.
pub(super) struct Bundles<'a> {
    target: &'a Target,
    resource_version: Value,
    /// The JSON pointer of each `clientConfig`, and its `caBundle`.
    entries: Vec<(String, String)>,
}

impl Target {
    fn call(&self, verb: &str, method: Method) -> Result<Call> {
        let path = object_path(&self.resource, &Key::cluster(&self.name))?;
        Ok(Call::new(
            format!("{verb} {} {}", self.resource.kind, self.name),
            method,
            path,
        ))
    }

    pub(super) async fn read(&self, cluster: &Cluster) -> Result<Bundles<'_>> {
        let stored = match self
            .call("get", Method::GET)?
            .run(|request| cluster.transport.send(request))
            .await
        {
            Err(error) if code(&error) == Some(404) => Value::Null,
            result => result?,
        };
        let webhooks = stored["webhooks"].as_array().map_or(0, Vec::len);
        let pointers = (0..webhooks).map(|index| format!("/webhooks/{index}/clientConfig"));
        let pointers = pointers.chain(["/spec/conversion/webhook/clientConfig".to_owned()]);
        let entry = |pointer: String| {
            let bundle = stored.pointer(&pointer)?["caBundle"]
                .as_str()
                .unwrap_or_default();
            Some((pointer, bundle.to_owned()))
        };
        Ok(Bundles {
            target: self,
            resource_version: stored["metadata"]["resourceVersion"].clone(),
            entries: pointers.filter_map(entry).collect(),
        })
    }
}

impl Bundles<'_> {
    /// Whether the target is missing, or names no webhook.
    pub(super) fn is_unused(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn certificates(&self) -> impl Iterator<Item = Vec<u8>> {
        self.entries
            .iter()
            .flat_map(|(_, bundle)| certificates_in(bundle))
    }

    pub(super) fn all_hold(&self, certificate: &[u8]) -> bool {
        let holds = |bundle| {
            certificates_in(bundle)
                .iter()
                .any(|held| held == certificate)
        };
        self.entries.iter().all(|(_, bundle)| holds(bundle))
    }

    /// Writes only on a change, and only if the target is as it was read. Returns whether it wrote.
    pub(super) async fn set(&self, cluster: &Cluster, pem: &str) -> Result<bool> {
        let wanted = BASE64_STANDARD.encode(pem);
        let outdated = self.entries.iter().filter(|(_, bundle)| *bundle != wanted);
        let mut operations: Vec<_> = outdated
            .map(|(pointer, _)| json!({"op": "add", "path": format!("{pointer}/caBundle"), "value": wanted}))
            .collect();
        if operations.is_empty() {
            return Ok(false);
        }
        operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": self.resource_version}));
        let call = self
            .target
            .call("set the caBundle of", Method::PATCH)?
            .json_patch(&json!(operations));
        call.run::<IgnoredAny, _>(|request| cluster.transport.send(request))
            .await?;
        Ok(true)
    }
}
