//! The custom resource of these tests.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "kit.example.com",
    version = "v1",
    kind = "Widget",
    namespaced,
    shortname = "wd"
)]
#[kube(status = "WidgetStatus", selectable = ".spec.color")]
#[kube(printcolumn = r#"{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}"#)]
#[kube(
    printcolumn = r#"{"name": "Gear", "type": "integer", "jsonPath": ".spec.parts[?(@.name==\"gear\")].count"}"#
)]
pub(crate) struct WidgetSpec {
    #[schemars(range(min = 1, max = 64))]
    pub(crate) size: i32,
    #[serde(default = "red")]
    #[schemars(regex(pattern = "^[a-z]+$"), length(max = 10))]
    pub(crate) color: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) args: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tags: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub(crate) parts: Vec<Part>,
}

fn red() -> String {
    "red".into()
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub(crate) struct Part {
    name: String,
    count: Option<i32>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub(crate) struct WidgetStatus {
    pub(crate) phase: Option<String>,
    pub(crate) ready: Option<i32>,
}

pub(crate) fn widget(name: &str, size: i32) -> Widget {
    Widget::new(
        name,
        WidgetSpec {
            size,
            color: red(),
            ..WidgetSpec::default()
        },
    )
}
