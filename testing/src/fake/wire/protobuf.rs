//! Protobuf on the wire. The server works in JSON, and converts at the last moment.

use bytes::Bytes;
use serde_json::Value;
use trimtab_protobuf::{Body, Kind};

use crate::fake::base::{Failure, Json};

/// `None` if the JSON has no protobuf form.
pub(super) fn body(json: &[u8]) -> Option<Bytes> {
    let value: Value = serde_json::from_slice(json).ok()?;
    let api_version = value["apiVersion"].text();
    let name = value["kind"].text();
    let Some(item_name) = name.strip_suffix("List") else {
        let kind = Kind::find(api_version, name)?;
        return Some(kind.body(&kind.encode(&value).ok()?).into());
    };
    let kind = Kind::find(api_version, item_name)?;
    let items = value["items"].items().iter().map(|item| kind.encode(item));
    let items: Vec<_> = items.collect::<Result<_, _>>().ok()?;
    Some(kind.list(&value["metadata"], &items).ok()?.into())
}

/// The frame for one line of a watch.
///
/// Protobuf cannot carry a raw object whose fields have the wrong types. Its event is one that no
/// client can read, which makes a Trimtab cache ask for JSON, and find what is wrong with it.
pub(super) fn event(line: &[u8]) -> Bytes {
    let frame = || {
        let event: Value = serde_json::from_slice(line).ok()?;
        let object = &event["object"];
        let kind = Kind::find(object["apiVersion"].text(), object["kind"].text())?;
        Some(kind.event(event["type"].text(), &kind.encode(object).ok()?))
    };
    let unreadable = || Kind::status().event("MODIFIED", &[0xff]);
    frame().unwrap_or_else(unreadable).into()
}

/// The object in the body of a request.
pub(super) fn read(body: &[u8]) -> Result<Value, Failure> {
    let bad = |error: trimtab_protobuf::Error| Failure::new(400, error);
    let Body { types, message } = Body::open(body).map_err(bad)?;
    // A client sends its options in the API version of the resource.
    let api_version = match types.kind {
        "DeleteOptions" => "v1",
        _ => types.api_version,
    };
    let Some(kind) = Kind::find(api_version, types.kind) else {
        let why = format!("the kind {:?} has no protobuf form; send JSON", types.kind);
        return Err(Failure::new(415, why));
    };
    let mut json = Vec::new();
    kind.to_json(message, &mut json).map_err(bad)?;
    serde_json::from_slice(&json).map_err(|error| Failure::new(400, error))
}
