//! ConfigMaps and Secrets, which hold data under keys.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use super::strategy::Strategy;
use crate::fake::base::{Check, Json, Reason, names};

const DATA_BYTES: usize = 1 << 20;

pub(super) struct ConfigMap;

impl Strategy for ConfigMap {
    fn validate(&self, new: &Check<'_>, old: Option<&Value>) {
        let (data, binary) = (new.get("data"), new.get("binaryData"));
        for (key, entry) in data.entries() {
            if !binary.value[key].is_null() {
                entry.refuse(Reason::Invalid, "duplicate of key present in binaryData");
            }
        }
        let text: usize = data
            .value
            .members()
            .map(|(_, value)| value.text().len())
            .sum();
        validate_size(&new.get("[]"), text + decoded_size(binary.value));
        validate_data(new, old);
    }

    fn has_etcd_size_limit(&self) -> bool {
        // It has a limit of its own, and etcd holds it as protobuf, which can be far smaller than
        // its JSON.
        false
    }
}

pub(super) struct Secret;

impl Strategy for Secret {
    fn validate(&self, new: &Check<'_>, old: Option<&Value>) {
        let data = new.get("data");
        validate_size(&data, decoded_size(data.value));
        validate_data(new, old);

        let has = |key: &str| !data.value[key].is_null();
        let missing = |key: &str| {
            new.get(&format!("data[{key}]"))
                .refuse(Reason::Required, "")
        };
        let needs_json = |key: &str| {
            let decoded = BASE64_STANDARD
                .decode(data.value[key].text())
                .unwrap_or_default();
            if !has(key) {
                missing(key);
            } else if serde_json::from_slice::<Map<_, _>>(&decoded).is_err() {
                new.get(&format!("data[{key}]"))
                    .refuse(Reason::Invalid, "must be a JSON object");
            }
        };
        match new.value["type"].text() {
            "kubernetes.io/tls" => ["tls.crt", "tls.key"]
                .into_iter()
                .filter(|key| !has(key))
                .for_each(missing),
            "kubernetes.io/basic-auth" if !has("username") && !has("password") => {
                ["username", "password"].into_iter().for_each(missing);
            }
            "kubernetes.io/ssh-auth" if data.value["ssh-privatekey"].text().is_empty() => {
                missing("ssh-privatekey")
            }
            "kubernetes.io/dockercfg" => needs_json(".dockercfg"),
            "kubernetes.io/dockerconfigjson" => needs_json(".dockerconfigjson"),
            "kubernetes.io/service-account-token" => {
                let account =
                    &new.value["metadata"]["annotations"]["kubernetes.io/service-account.name"];
                new.renamed(
                    "metadata.annotations[kubernetes.io/service-account.name]",
                    account,
                )
                .required();
            }
            _ => {}
        }
    }
}

/// The bytes that a map of base64 values stands for.
fn decoded_size(section: &Value) -> usize {
    let size = |value: &Value| value.text().trim_end_matches('=').len() * 3 / 4;
    section.members().map(|(_, value)| size(value)).sum()
}

fn validate_size(field: &Check<'_>, size: usize) {
    if size > DATA_BYTES {
        field.refuse(
            Reason::TooLong,
            format_args!("may not be more than {DATA_BYTES} bytes"),
        );
    }
}

fn validate_data(new: &Check<'_>, old: Option<&Value>) {
    for section in ["data", "binaryData"] {
        for (key, entry) in new.get(section).entries() {
            entry.check_text(key, names::CONFIG_KEY);
        }
    }
    if let Some(old) = old.filter(|old| old["immutable"] == true) {
        for key in ["immutable", "data", "binaryData"] {
            if old[key] != new.value[key] {
                new.get(key).refuse(
                    Reason::Forbidden,
                    "field is immutable when `immutable` is set",
                );
            }
        }
    }
}
