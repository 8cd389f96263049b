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
    /// A `List` stands for its items. Objects keep their uids, so the owner references in the
    /// output of `kubectl get -o yaml` still hold. An unknown field is an error.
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

fn load(server: &mut Server, mut value: Value) -> Result<(), Failure> {
    if value.is_null() {
        return Ok(());
    }
    let Some((api_version, kind)) = value["apiVersion"].as_str().zip(value["kind"].as_str()) else {
        return Err(Failure::new(
            400,
            "a document must be an object with apiVersion and kind",
        ));
    };
    if api_version == "v1" && kind == "List" {
        for item in value.items_mut("items") {
            load(server, item.take())?;
        }
        return Ok(());
    }
    let kind = server
        .find_by_type(api_version, kind)
        .cloned()
        .ok_or_else(|| not_served(api_version, kind))?;
    seed(server, &kind, value, Validation::Strict)?;
    Ok(())
}
