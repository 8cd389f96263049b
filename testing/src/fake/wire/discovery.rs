//! The paths that describe the server: discovery, `/version`, health, and as much OpenAPI as
//! `kubectl apply` needs.

use std::{cmp::Reverse, collections::BTreeSet};

use kube::core::Version;
use serde_json::{Map, Value, json};

use super::{Call, Reply, Verb};
use crate::fake::{
    kinds::{Kind, Subresource},
    server::Server,
};

pub(super) fn answer(server: &Server, call: &Call) -> Reply {
    let segments: Vec<_> = call.segments.iter().map(String::as_str).collect();
    let document = match segments.as_slice() {
        ["healthz" | "livez" | "readyz"] => return Reply::text(200, "ok"),
        ["version"] => Some(version()),
        ["api"] => Some(core_versions()),
        ["apis"] => Some(groups(server)),
        ["apis", name] => group(server, name),
        ["api", version] => resources(&served(server, "", version)),
        ["apis", group, version] => resources(&served(server, group, version)),
        // kubectl asks for this before it applies a `List`. No bytes are a protobuf document
        // without schemas.
        ["openapi", "v2"] => return Reply::text(200, ""),
        ["openapi", "v3"] => Some(openapi_index(server)),
        ["openapi", "v3", "api", version] => openapi(&served(server, "", version)),
        ["openapi", "v3", "apis", group, version] => openapi(&served(server, group, version)),
        _ => None,
    };
    match document {
        Some(document) => Reply::json(200, &document),
        None => Reply::page_not_found(),
    }
}

fn version() -> Value {
    json!({
        "major": "1", "minor": "34", "gitVersion": "v1.34.3+trimtab-fake",
        "gitCommit": "", "gitTreeState": "", "buildDate": "",
        "goVersion": "", "compiler": "rustc", "platform": "",
    })
}

fn core_versions() -> Value {
    json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
}

fn groups(server: &Server) -> Value {
    let mut seen = BTreeSet::new();
    let mut groups = Vec::new();
    for kind in &server.kinds {
        // The core group has a path of its own.
        if !kind.group.is_empty() && seen.insert(&kind.group) {
            groups.extend(group(server, &kind.group));
        }
    }
    json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})
}

fn served<'a>(server: &'a Server, group: &str, version: &str) -> Vec<&'a Kind> {
    server
        .kinds
        .iter()
        .map(|kind| &**kind)
        .filter(|kind| kind.group == group && kind.version == version)
        .collect()
}

/// The path under which a kind's API version is served, such as `apis/apps/v1`.
fn root(kind: &Kind) -> String {
    let prefix = if kind.group.is_empty() { "api" } else { "apis" };
    format!("{prefix}/{}", kind.api_version)
}

fn group(server: &Server, name: &str) -> Option<Value> {
    let mut versions: Vec<_> = server
        .kinds
        .iter()
        .filter(|kind| kind.group == name)
        .map(|kind| &kind.version)
        .collect();
    versions.sort_by_cached_key(|version| Reverse(Version::parse(version).priority()));
    versions.dedup();
    let versions: Vec<_> = versions
        .iter()
        .map(|v| json!({"groupVersion": format!("{name}/{v}"), "version": v}))
        .collect();
    let preferred = versions.first()?;
    Some(json!({
        "kind": "APIGroup", "apiVersion": "v1", "name": name,
        "versions": versions, "preferredVersion": preferred,
    }))
}

fn resources(kinds: &[&Kind]) -> Option<Value> {
    let group_version = &kinds.first()?.api_version;
    let mut resources = Vec::new();
    for kind in kinds {
        resources.push(resource(kind));
        if kind.has_status {
            let verbs = [Verb::Get, Verb::Patch, Verb::Update];
            resources.push(subresource(kind, "status", &kind.kind, &verbs));
        }
        for &other in kind.strategy.subresources() {
            resources.push(other_subresource(kind, other));
        }
    }
    Some(json!({
        "kind": "APIResourceList", "apiVersion": "v1",
        "groupVersion": group_version, "resources": resources,
    }))
}

fn resource(kind: &Kind) -> Value {
    let mut verbs = vec![Verb::Create, Verb::Delete];
    if kind.strategy.allows_delete_collection() {
        verbs.push(Verb::DeleteCollection);
    }
    verbs.extend([
        Verb::Get,
        Verb::List,
        Verb::Patch,
        Verb::Update,
        Verb::Watch,
    ]);
    json!({
        "name": kind.plural, "singularName": kind.singular, "kind": kind.kind,
        "namespaced": kind.namespaced, "verbs": names(&verbs),
        "shortNames": kind.short_names, "categories": kind.categories,
    })
}

fn other_subresource(kind: &Kind, which: Subresource) -> Value {
    match which {
        Subresource::Binding => subresource(kind, which.name(), "Binding", &[Verb::Create]),
        Subresource::Eviction => {
            let mut eviction = subresource(kind, which.name(), "Eviction", &[Verb::Create]);
            eviction["group"] = "policy".into();
            eviction["version"] = "v1".into();
            eviction
        }
    }
}

fn subresource(parent: &Kind, name: &str, body_kind: &str, verbs: &[Verb]) -> Value {
    json!({
        "name": format!("{}/{name}", parent.plural), "singularName": "", "kind": body_kind,
        "namespaced": parent.namespaced, "verbs": names(verbs),
    })
}

fn names(verbs: &[Verb]) -> Vec<&'static str> {
    verbs.iter().map(|verb| verb.name()).collect()
}

fn openapi_index(server: &Server) -> Value {
    let mut paths = Map::new();
    for kind in &server.kinds {
        let root = root(kind);
        let entry = json!({"serverRelativeURL": format!("/openapi/v3/{root}")});
        paths.insert(root, entry);
    }
    json!({"paths": paths})
}

/// Says only that the server validates fields itself, which stops kubectl from asking for schemas.
fn openapi(kinds: &[&Kind]) -> Option<Value> {
    if kinds.is_empty() {
        return None;
    }
    let mut paths = Map::new();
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
    }
    let info = json!({"title": "Kubernetes", "version": "unversioned"});
    Some(json!({"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": {}}}))
}
