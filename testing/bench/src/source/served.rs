//! The kind that a source serves, and the discovery documents that lead a client to it.

use k8s_openapi::api::core::v1::Pod;
use kube::api::ApiResource;
use serde_json::{Value, json};

use crate::databases::{self, Database};
use crate::pods::{Pods, Shape};

#[derive(Clone, Copy)]
pub(super) enum Served {
    Pods(Shape),
    Databases,
}

impl Served {
    pub(super) fn resource(self) -> ApiResource {
        match self {
            Self::Pods(_) => ApiResource::erase::<Pod>(&()),
            Self::Databases => ApiResource::erase::<Database>(&()),
        }
    }

    /// `NAMESPACE/NAME`
    pub(super) fn key(self, number: u64) -> String {
        match self {
            Self::Pods(shape) => Pods::new(shape).key(number),
            Self::Databases => databases::key(number),
        }
    }

    /// The path at which its objects are listed and watched.
    pub(super) fn path(self) -> String {
        format!("{}/{}", self.api_path(), self.resource().plural)
    }

    /// The discovery document at `path`, if there is one.
    pub(super) fn discovery(self, path: &str) -> Option<Value> {
        let resource = self.resource();
        match path {
            "/api" => Some(json!({ "kind": "APIVersions", "versions": ["v1"] })),
            "/apis" => {
                let mut groups = Vec::new();
                if !resource.group.is_empty() {
                    let version = json!({
                        "groupVersion": resource.api_version,
                        "version": resource.version,
                    });
                    groups.push(json!({
                        "name": resource.group,
                        "versions": [version],
                        "preferredVersion": version,
                    }));
                }
                Some(json!({ "kind": "APIGroupList", "apiVersion": "v1", "groups": groups }))
            }
            _ if path == self.api_path() => Some(json!({
                "kind": "APIResourceList",
                "groupVersion": resource.api_version,
                "resources": [{
                    "name": resource.plural,
                    "singularName": resource.kind.to_lowercase(),
                    "kind": resource.kind,
                    "namespaced": true,
                    "verbs": ["list", "watch"],
                }],
            })),
            _ => None,
        }
    }

    fn api_path(self) -> String {
        let root = match self {
            Self::Pods(_) => "api",
            Self::Databases => "apis",
        };
        format!("/{root}/{}", self.resource().api_version)
    }
}
