//! Where an object is on the server.

use std::fmt;

use kube::core::ApiResource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    cluster::{Key, Kind, is_namespaced, object_path, redact},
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
    pub(crate) fn of<T: Kind<DynamicType = ()>>(
        object: &T,
        default_namespace: Option<&str>,
    ) -> Result<Self> {
        let resource = ApiResource::erase::<T>(&());
        let kind = &resource.kind;
        let Some(name) = non_empty(&object.meta().name) else {
            return Err(Error::config(format!(
                "this {kind} needs a name; `child_name` makes one"
            )));
        };
        let key = match non_empty(&object.meta().namespace).or(default_namespace) {
            _ if is_namespaced::<T>() == Some(false) => Key::cluster(name),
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

fn non_empty(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
