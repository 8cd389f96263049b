//! Finishes a change of storage version, so that the old one can be removed from the CRD.

use std::{sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{ApiResource, ObjectMeta};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    cluster::{Call, Cluster, Grant, Key, Watch, code, object_path},
    controller::for_each_metadata,
    error::{Error, Result},
};

/// Every API server must have seen the CRD, or one of them would write the old version again.
const SETTLING: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Migration {
    /// In the version that is to be stored.
    pub(crate) resource: ApiResource,
    pub(crate) crd: &'static str,
}

fn crds() -> ApiResource {
    ApiResource::erase::<CustomResourceDefinition>(&())
}

impl Migration {
    pub(crate) fn grants(&self) -> [Grant; 2] {
        let of_crd = Grant {
            names: vec![self.crd.to_owned()],
            ..Grant::new(&crds(), &[], &["get", "patch status"])
        };
        [Grant::new(&self.resource, &[], &["list", "patch"]), of_crd]
    }

    /// Ends when it has succeeded.
    pub(crate) async fn run(self, cluster: Arc<Cluster>) {
        while let Err(error) = self.attempt(&cluster).await {
            tracing::warn!(crd = self.crd, %error, "cannot migrate the stored objects; retrying");
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn attempt(&self, cluster: &Cluster) -> Result<()> {
        let crd = self.read_crd(cluster).await?;
        let version = &self.resource.version;
        if !crd
            .spec
            .versions
            .iter()
            .any(|it| it.storage && it.name == *version)
        {
            return Err(Error::config(format!(
                "its storage version is not {version} yet; apply the manifests"
            )));
        }
        let stored = crd
            .status
            .as_ref()
            .and_then(|status| status.stored_versions.as_ref());
        let has_old_objects = stored.into_iter().flatten().any(|stored| stored != version);
        if has_old_objects {
            tokio::time::sleep(SETTLING).await;
        }
        let served = crd.spec.versions.iter().filter(|version| version.served);
        let served: Vec<_> = served
            .map(|version| format!("{}/{}", self.resource.group, version.name))
            .collect();

        let mut patches = Vec::new();
        let everything = Watch::dynamic(self.resource.clone());
        for_each_metadata(cluster, everything.scope()?, "", |object| {
            let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
            let key = Key::new(
                metadata.namespace.as_deref().unwrap_or_default(),
                metadata.name.as_deref().unwrap_or_default(),
            );
            // The server stores an object in the storage version whenever it is written.
            let patch =
                without_unserved_managers(metadata, &served).or(has_old_objects.then(|| json!({})));
            patches.extend(patch.map(|patch| (key, patch)));
        })
        .await?;
        self.rewrite(cluster, &patches).await?;
        if has_old_objects {
            self.trim(cluster, &crd).await?;
            tracing::info!(
                crd = self.crd,
                objects = patches.len(),
                version,
                "every object is stored in this version"
            );
        }
        Ok(())
    }

    async fn read_crd(&self, cluster: &Cluster) -> Result<CustomResourceDefinition> {
        let path = object_path(&crds(), &Key::cluster(self.crd))?;
        let call = Call::new(format!("get the CRD {}", self.crd), Method::GET, path);
        call.run(|request| cluster.send(request, None)).await
    }

    /// One object that is refused holds up no other.
    async fn rewrite(&self, cluster: &Cluster, patches: &[(Key, Value)]) -> Result<()> {
        let mut outcome = Ok(());
        for (key, patch) in patches {
            let call = Call::new(
                format!("rewrite {} {key}", self.resource.kind),
                Method::PATCH,
                object_path(&self.resource, key)?,
            );
            let result = call
                .merge_patch(patch)
                .run::<IgnoredAny, _>(|request| cluster.send(request, None))
                .await;
            if let Err(error) = result
                && code(&error) != Some(404)
            {
                outcome = outcome.and(Err(error));
            }
        }
        outcome
    }

    /// Only if the versions are still those of `before`. A new `caBundle` is no obstacle.
    async fn trim(&self, cluster: &Cluster, before: &CustomResourceDefinition) -> Result<()> {
        let now = self.read_crd(cluster).await?;
        if now.metadata.uid != before.metadata.uid || now.spec.versions != before.spec.versions {
            return Err(Error::config("its versions have changed meanwhile"));
        }
        let patch = json!({
            "metadata": {"resourceVersion": now.metadata.resource_version},
            "status": {"storedVersions": [self.resource.version]},
        });
        let path = format!("{}/status", object_path(&crds(), &Key::cluster(self.crd))?);
        let call = Call::new(
            format!("trim the stored versions of {}", self.crd),
            Method::PATCH,
            path,
        );
        call.merge_patch(&patch)
            .run::<IgnoredAny, _>(|request| cluster.send(request, None))
            .await?;
        Ok(())
    }
}

/// A patch, if there are any. Once their version has left the CRD, they would make every apply fail.
fn without_unserved_managers(metadata: ObjectMeta, served: &[String]) -> Option<Value> {
    let mut entries = metadata.managed_fields?;
    let count = entries.len();
    entries.retain(|entry| {
        entry
            .api_version
            .as_ref()
            .is_some_and(|version| served.contains(version))
    });
    if entries.len() == count {
        return None;
    }
    if entries.is_empty() {
        // An empty list would leave them as they are.
        entries.push(Default::default());
    }
    Some(
        json!({"metadata": {"resourceVersion": metadata.resource_version, "managedFields": entries}}),
    )
}
