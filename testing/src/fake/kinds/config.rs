//! ConfigMaps and Secrets, which hold data under keys.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::strategy::Strategy;
use crate::fake::base::{Causes, Json, Reason};

const DATA_BYTES: usize = 1 << 20;

pub(super) struct ConfigMap;

impl Strategy for ConfigMap {
    fn validate(&self, old: Option<&Value>, new: &Value, causes: &mut Causes) {
        validate_keys(new, causes);
        let text: usize = new["data"]
            .members()
            .map(|(_, value)| value.text().len())
            .sum();
        validate_size("[]", text + decoded_size(&new["binaryData"]), causes);
        validate_immutable(old, new, causes);
    }

    fn has_etcd_size_limit(&self) -> bool {
        // It has a limit of its own, and etcd holds it as protobuf, which can be far smaller than
        // its JSON.
        false
    }
}

pub(super) struct Secret;

impl Strategy for Secret {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        value.set_default("type", "Opaque");
        let string_data = value.unset("stringData").unwrap_or_default();
        for (key, text) in string_data.members() {
            let encoded = BASE64_STANDARD.encode(text.text());
            value.at("data").set(key, encoded);
        }
        Ok(())
    }

    fn immutable_fields(&self) -> &'static [&'static str] {
        &["type"]
    }

    fn validate(&self, old: Option<&Value>, new: &Value, causes: &mut Causes) {
        validate_keys(new, causes);
        let size = decoded_size(&new["data"]) + decoded_size(&new["binaryData"]);
        validate_size("data", size, causes);
        validate_immutable(old, new, causes);
    }
}

fn validate_keys(new: &Value, causes: &mut Causes) {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    for section in ["data", "binaryData"] {
        for (key, _) in new[section].members() {
            if key.is_empty() || key.len() > 253 || !key.bytes().all(allowed) {
                let why =
                    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
                causes.invalid(&format!("{section}[{key}]"), &key.as_str().into(), why);
            }
        }
    }
}

/// The bytes that a map of base64 values stands for.
fn decoded_size(section: &Value) -> usize {
    let size = |value: &Value| value.text().trim_end_matches('=').len() * 3 / 4;
    section.members().map(|(_, value)| size(value)).sum()
}

fn validate_size(field: &str, size: usize, causes: &mut Causes) {
    if size > DATA_BYTES {
        let why = format!("may not be more than {DATA_BYTES} bytes");
        causes.add(Reason::TooLong, field, why);
    }
}

fn validate_immutable(old: Option<&Value>, new: &Value, causes: &mut Causes) {
    let Some(old) = old.filter(|old| old["immutable"] == true) else {
        return;
    };
    for key in ["immutable", "data", "binaryData"] {
        if old[key] != new[key] {
            let why = "field is immutable when `immutable` is set";
            causes.add(Reason::Forbidden, key, why);
        }
    }
}
