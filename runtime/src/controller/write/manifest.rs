//! A user's object as the body of an apply.

use serde::Serialize;
use serde_json::{Value, json};

use super::{address::Address, aliases, sparse};
use crate::{
    cluster::{Kind, redact},
    error::{Error, Result},
};

/// A field that is `None` is left out.
pub(crate) fn to_json(what: &str, value: &impl Serialize) -> Result<Value> {
    sparse::to_value(value).map_err(|error| {
        let reason = redact::serde_error(&error);
        Error::config(format!("cannot serialize {what}: {reason}"))
    })
}

/// The result is an object, and so is its `metadata`.
pub(crate) fn manifest<T: Kind + Serialize>(object: &T, address: &Address) -> Result<Value> {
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
    // Some kinds refuse an empty one, and others take it for none.
    metadata
        .resource_version
        .take_if(|version| version.is_empty());
    metadata.uid.take_if(|uid| uid.is_empty());
    body["apiVersion"] = json!(resource.api_version);
    body["kind"] = json!(resource.kind);
    body["metadata"] = json!(metadata);
    aliases::resolve(resource, &mut body);
    Ok(body)
}
