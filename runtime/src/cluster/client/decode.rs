//! Decodes JSON into a user's type, and a server's refusal into a `Status`.

use kube::core::Status;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use trimtab_protobuf::Body;

use super::redact;
use crate::error::{contain, truncated};

const PANICKED: &str = "its `Deserialize` panicked";

/// The error names the field and never quotes its value.
pub(crate) fn decode_json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    if let Ok(value) = contain(|| serde_json::from_str(text)).ok_or(PANICKED)? {
        return Ok(value);
    }
    // Tracking the path is slow, so it is done in a second pass.
    let mut json = serde_json::Deserializer::from_str(text);
    let value = contain(|| serde_path_to_error::deserialize(&mut json)).ok_or(PANICKED)?;
    let value = value.map_err(|error| explain(&error.path().to_string(), error.inner()))?;
    json.end().map_err(|error| explain("", &error))?;
    Ok(value)
}

pub(crate) struct Inspected<T> {
    pub(crate) value: T,
    /// Whether the type ignored a field other than `apiVersion` and `kind`. What `flatten` or an
    /// enum with an inner or no tag ignores does not show.
    pub(crate) drops_fields: bool,
}

/// `None` if `text` does not decode, or has a map whose keys are floats or bytes, which the
/// inspection cannot follow.
pub(crate) fn inspect_json<T: DeserializeOwned>(text: &str) -> Option<Inspected<T>> {
    let mut drops_fields = false;
    let mut on_ignored = |path: Path<'_>| {
        drops_fields |= !matches!(
            path,
            Path::Map { parent: Path::Root, key } if key == "apiVersion" || key == "kind"
        );
    };
    let on_ignored: &mut dyn FnMut(Path<'_>) = &mut on_ignored;
    let mut json = serde_json::Deserializer::from_str(text);
    let value = contain(|| serde_ignored::deserialize(&mut json, on_ignored))?.ok()?;
    json.end().ok()?;
    Some(Inspected {
        value,
        drops_fields,
    })
}

fn explain(path: &str, error: &serde_json::Error) -> String {
    let path = truncated(path, 200).escape_debug();
    format!("{path}: {}", redact::serde_error(error))
}

/// A server refuses in the format that was asked for. `None` if `body` is a `Status` in neither.
pub(super) fn decode_status(body: &[u8]) -> Option<Status> {
    match Body::open(body) {
        Ok(body) => protobuf_status(&body),
        Err(_) => serde_json::from_slice(body).ok(),
    }
}

pub(crate) fn protobuf_status(body: &Body<'_>) -> Option<Status> {
    let kind = trimtab_protobuf::Kind::status();
    if !body.types.is(kind) {
        return None;
    }
    let mut json = Vec::new();
    kind.to_json(body.message, &mut json).ok()?;
    serde_json::from_slice(&json).ok()
}
