//! Seeding a cluster from YAML.

use serde_json::Value;

use super::{
    FakeCluster,
    base::{Failure, Json, yaml},
    helpers::{not_served, seed},
    server::{Server, Validation},
};
use crate::{Error, Result};

struct Parsed {
    /// Which document it is, from 1.
    number: usize,
    first_line: usize,
    value: Value,
}

impl FakeCluster {
    /// Creates the objects of a multi-document YAML text, in order and as [`create`](Self::create)
    /// does.
    ///
    /// A `List`, or a typed one such as `ConfigMapList`, stands for its items. Objects keep their
    /// uids, so the owner references in the output of `kubectl get -o yaml` still hold. An unknown
    /// field is an error.
    ///
    /// After a syntax error nothing is created. If an object is refused, those before it stay.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// let cluster = trimtab_testing::FakeCluster::new();
    /// cluster.load_yaml("
    /// apiVersion: v1
    /// kind: ConfigMap
    /// metadata: {name: settings}
    /// ")?;
    /// assert_eq!(cluster.list::<ConfigMap>().len(), 1);
    /// # Ok::<(), trimtab_testing::Error>(())
    /// ```
    pub fn load_yaml(&self, text: &str) -> Result<()> {
        let mut parsed = Vec::new();
        for (number, document) in (1..).zip(yaml::documents(text)) {
            let first_line = document.first_line;
            let value = yaml::parse(&document.text).map_err(|error| Error::Yaml {
                document: number,
                line: first_line + error.line - 1,
                message: error.message,
            })?;
            parsed.push(Parsed {
                number,
                first_line,
                value,
            });
        }
        self.transact(|state| {
            for document in parsed {
                load(&mut state.server, document.value).map_err(|failure| Error::Yaml {
                    document: document.number,
                    line: document.first_line,
                    message: failure.message,
                })?;
            }
            Ok(())
        })
    }
}

fn load(server: &mut Server, value: Value) -> Result<(), Failure> {
    if value.is_null() {
        return Ok(());
    }
    let Some((api_version, kind)) = value["apiVersion"].as_str().zip(value["kind"].as_str()) else {
        return Err(Failure::new(
            400,
            "a document must be an object with apiVersion and kind",
        ));
    };
    if server.find_by_type(api_version, kind).is_none()
        && let Some(item_kind) = kind.strip_suffix("List")
    {
        let (api_version, item_kind) = (api_version.to_owned(), item_kind.to_owned());
        return load_list(server, value, &api_version, &item_kind);
    }
    let kind = server
        .find_by_type(api_version, kind)
        .cloned()
        .ok_or_else(|| not_served(api_version, kind))?;
    seed(server, &kind, value, Validation::Strict)?;
    Ok(())
}

/// `item_kind` is empty for a `List`, whose items say their own types.
fn load_list(
    server: &mut Server,
    mut list: Value,
    api_version: &str,
    item_kind: &str,
) -> Result<(), Failure> {
    let is_known =
        |key: &&String| matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "items");
    if let Some(key) = list
        .members()
        .map(|(key, _)| key)
        .find(|key| !is_known(key))
    {
        return Err(Failure::new(
            400,
            format!("unknown field {key:?} in a {item_kind}List, whose objects go under \"items\""),
        ));
    }
    if !list["items"].is_array() && !list["items"].is_null() {
        return Err(Failure::new(
            400,
            format!("the items of a {item_kind}List must be a list"),
        ));
    }
    for (number, item) in (1..).zip(list.items_mut("items")) {
        if item.is_object() && !item_kind.is_empty() {
            item.set_default("apiVersion", api_version);
            item.set_default("kind", item_kind);
        }
        load(server, item.take()).map_err(|failure| Failure {
            message: format!("item {number}: {}", failure.message),
            ..failure
        })?;
    }
    Ok(())
}
