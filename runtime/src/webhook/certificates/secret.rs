//! The Secret that holds the CAs, oldest first. Clusters store its name and its keys.

use http::Method;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::core::{ApiResource, ObjectMeta};
use serde::de::IgnoredAny;
use serde_json::json;

use super::authority::{Authority, bundle};
use crate::{
    cluster::{Call, Cluster, Key, code, object_path},
    error::{Error, Result},
};

const AUTHORITIES: &str = "authorities.json";
/// For people and other programs.
const BUNDLE: &str = "ca.crt";

pub(crate) fn secret_name(webhooks: &str) -> String {
    format!("{webhooks}-webhook-ca")
}

/// The Secret as it was read.
pub(super) struct CaSecret {
    key: Key,
    stored: Option<Secret>,
    pub(super) authorities: Vec<Authority>,
}

fn path(key: &Key) -> Result<String> {
    object_path(&ApiResource::erase::<Secret>(&()), key)
}

impl CaSecret {
    pub(super) async fn read(cluster: &Cluster, key: &Key) -> Result<Self> {
        let call = Call::new(format!("get Secret {key}"), Method::GET, path(key)?);
        let stored: Option<Secret> = match call.run(|request| cluster.transport.send(request)).await
        {
            Err(error) if code(&error) == Some(404) => None,
            result => Some(result?),
        };
        let authorities = match stored.as_ref().and_then(|secret| secret.data.as_ref()?.get(AUTHORITIES)) {
            Some(json) => serde_json::from_slice(&json.0).map_err(|_| {
                Error::config(format!("{AUTHORITIES} in the Secret {key} is damaged; delete the Secret to get a new CA"))
            })?,
            None => Vec::new(),
        };
        Ok(Self {
            key: key.clone(),
            stored,
            authorities,
        })
    }

    /// Fails with a 409 if another replica has come first. A standby writes too, so this passes no
    /// fence.
    pub(super) async fn write(&self, cluster: &Cluster, authorities: &[Authority]) -> Result<()> {
        let key = &self.key;
        let mut secret = self.stored.clone().unwrap_or_else(|| Secret {
            metadata: ObjectMeta {
                name: Some(key.name().to_owned()),
                ..Default::default()
            },
            ..Default::default()
        });
        let data = secret.data.get_or_insert_default();
        data.insert(
            AUTHORITIES.to_owned(),
            ByteString(json!(authorities).to_string().into()),
        );
        data.insert(BUNDLE.to_owned(), ByteString(bundle(authorities).into()));
        let call = match self.stored {
            Some(_) => Call::new(format!("update Secret {key}"), Method::PUT, path(key)?),
            None => Call::new(
                format!("create Secret {key}"),
                Method::POST,
                path(&key.sibling(""))?,
            ),
        };
        let call = call.json(&json!(secret));
        call.run::<IgnoredAny, _>(|request| cluster.transport.send(request))
            .await?;
        Ok(())
    }
}
