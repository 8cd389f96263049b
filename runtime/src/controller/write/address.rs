//! Where an object is on the server.

use std::{any::Any, fmt};

use kube::core::{ApiResource, DynamicObject};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    cluster::{Cluster, Discovered, Key, Kind, is_namespaced, object_path, redact},
    error::{Error, ErrorKind, Result},
};

/// One object on the server. It prints as `Deployment shop/web`.
#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) resource: ApiResource,
    pub(crate) key: Key,
}

impl Address {
    /// Where `object` is, or goes. `default_namespace` is the reconciled object's.
    pub(crate) async fn of<T: Kind>(
        object: &T,
        default_namespace: Option<&str>,
        cluster: &Cluster,
    ) -> Result<Self> {
        let Discovered {
            resource,
            is_namespaced,
        } = kind_of(object, cluster).await?;
        let kind = &resource.kind;
        let Some(name) = non_empty(&object.meta().name) else {
            return Err(Error::config(format!(
                "this {kind} needs a name; `child_name` makes one"
            )));
        };
        let key = match non_empty(&object.meta().namespace).or(default_namespace) {
            _ if !is_namespaced => Key::cluster(name),
            Some(namespace) => Key::new(namespace, name),
            None => {
                return Err(Error::config(format!(
                    "the {kind} {name:?} needs a namespace"
                )));
            }
        };
        Ok(Self { resource, key })
    }

    pub(super) fn path(&self) -> Result<String> {
        object_path(&self.resource, &self.key)
    }

    pub(crate) fn decode_reply<T: DeserializeOwned>(&self, reply: &Value) -> Result<T> {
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

/// Whether only an object of this type tells its kind.
pub(crate) fn is_dynamic<T: Kind>() -> bool {
    !(&() as &dyn Any).is::<T::DynamicType>()
}

async fn kind_of<T: Kind>(object: &T, cluster: &Cluster) -> Result<Discovered> {
    if let Some(unit) = (&() as &dyn Any).downcast_ref::<T::DynamicType>() {
        return Ok(Discovered {
            resource: ApiResource::erase::<T>(unit),
            is_namespaced: is_namespaced::<T>() != Some(false),
        });
    }
    let dynamic = (object as &dyn Any).downcast_ref::<DynamicObject>();
    let Some(types) = dynamic.and_then(|object| object.types.as_ref()) else {
        return Err(Error::config(
            "a kind that is known only at run time needs a `DynamicObject` with an apiVersion and a kind",
        ));
    };
    Box::pin(cluster.discovery.find(&types.api_version, &types.kind)).await
}

fn non_empty(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
