//! A user's object as the body of an apply.

use kube::core::ApiResource;
use serde::Serialize;
use serde_json::{Value, json};

use super::writer::Address;
use crate::{
    cluster::{Key, Kind, is_namespaced, redact},
    error::{Error, Result},
};

pub(super) fn to_json(what: &str, value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|error| {
        Error::config(format!(
            "cannot serialize {what}: {}",
            redact::serde_error(&error)
        ))
    })
}

/// Where `object` is, or goes. `default_namespace` is the reconciled object's.
pub(super) fn address_of<T: Kind<DynamicType = ()>>(
    object: &T,
    default_namespace: Option<&str>,
) -> Result<Address> {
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
    Ok(Address { resource, key })
}

fn non_empty(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

pub(super) fn manifest<T: Kind + Serialize>(object: &T, address: &Address) -> Result<Value> {
    let resource = &address.resource;
    let mut body = to_json(&resource.kind, object)?;
    if !body.is_object() {
        return Err(Error::config(format!(
            "a {} must serialize as an object",
            resource.kind
        )));
    }
    let mut metadata = object.meta().clone();
    metadata.namespace = address.key.namespace().map(str::to_owned);
    metadata.managed_fields = None;
    body["apiVersion"] = json!(resource.api_version);
    body["kind"] = json!(resource.kind);
    body["metadata"] = json!(metadata);
    Ok(body)
}
