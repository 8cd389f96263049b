//! As much of OpenAPI v3 as `kubectl apply`, and `kubectl explain` of a custom kind, need.

use serde_json::{Map, Value, json};

use crate::fake::{
    base::Json,
    kinds::{CRDS, Kind},
    server::Server,
};

pub(super) fn index(server: &Server) -> Value {
    let mut paths = Map::new();
    for kind in &server.kinds {
        let root = root(kind);
        let entry = json!({"serverRelativeURL": format!("/openapi/v3/{root}")});
        paths.insert(root, entry);
    }
    json!({"paths": paths})
}

/// The path under which a kind's API version is served, such as `apis/apps/v1`.
fn root(kind: &Kind) -> String {
    let prefix = if kind.group.is_empty() { "api" } else { "apis" };
    format!("{prefix}/{}", kind.api_version)
}

/// The document of one API version. Of a built-in kind it says only that the server validates
/// fields itself, which makes kubectl use the schemas that it was built with.
pub(super) fn document(server: &Server, kinds: &[&Kind]) -> Option<Value> {
    kinds.first()?;
    let (mut paths, mut schemas) = (Map::new(), Map::new());
    for kind in kinds {
        let scope = if kind.namespaced {
            "/namespaces/{namespace}"
        } else {
            ""
        };
        let path = format!("/{}{scope}/{}/{{name}}", root(kind), kind.plural);
        let gvk = json!({"group": kind.group, "version": kind.version, "kind": kind.kind});
        let parameter =
            json!({"name": "fieldValidation", "in": "query", "schema": {"type": "string"}});
        let patch = json!({"x-kubernetes-group-version-kind": gvk, "parameters": [parameter]});
        paths.insert(path, json!({"patch": patch}));
        if let Some(mut schema) = custom_schema(server, kind) {
            schema.set("x-kubernetes-group-version-kind", vec![gvk]);
            let domain: Vec<_> = kind.group.rsplit('.').collect();
            schemas.insert(
                format!("{}.{}.{}", domain.join("."), kind.version, kind.kind),
                schema,
            );
        }
    }
    let info = json!({"title": "Kubernetes", "version": "unversioned"});
    Some(
        json!({"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": schemas}}),
    )
}

fn custom_schema(server: &Server, kind: &Kind) -> Option<Value> {
    let crd = server.get(&CRDS, "", &kind.collection).ok()?;
    let version = crd.value["spec"]["versions"]
        .items()
        .iter()
        .find(|version| version["name"] == kind.version.as_str())?;
    let mut schema = version["schema"]["openAPIV3Schema"].clone();
    let properties = schema.at("properties");
    properties.set_default("apiVersion", json!({"type": "string"}));
    properties.set_default("kind", json!({"type": "string"}));
    properties.set(
        "metadata",
        json!({"type": "object", "description": "Standard object's metadata."}),
    );
    Some(schema)
}
