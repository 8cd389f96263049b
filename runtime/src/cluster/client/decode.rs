//! Decodes JSON into a user's type.

use serde::de::DeserializeOwned;

use super::redact;
use crate::error::{contain, truncated};

/// The error names the field and never quotes its value.
pub(crate) fn decode_json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let decode = || serde_json::from_str(text).map_err(|error| explain::<T>(text, &error));
    contain(decode).unwrap_or_else(|| Err("its `Deserialize` panicked".to_owned()))
}

/// Tracking the path is slow, so it is done in a second pass, after a failure.
fn explain<T: DeserializeOwned>(text: &str, error: &serde_json::Error) -> String {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let path = match serde_path_to_error::deserialize::<_, T>(&mut deserializer) {
        Ok(_) => String::new(),
        Err(tracked) => tracked.path().to_string(),
    };
    format!(
        "{}: {}",
        truncated(&path, 200).escape_debug(),
        redact::serde_error(error)
    )
}
