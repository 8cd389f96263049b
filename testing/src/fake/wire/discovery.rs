//! The paths that describe the server: discovery, `/version` and health.

use std::{cmp::Reverse, collections::BTreeSet};

use kube::core::Version;
use serde_json::{Value, json};

use super::{Call, Reply, Verb, openapi};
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
        ["openapi", "v3"] => Some(openapi::index(server)),
        ["openapi", "v3", "api", version] => {
            openapi::document(server, &served(server, "", version))
        }
        ["openapi", "v3", "apis", group, version] => {
            openapi::document(server, &served(server, group, version))
        }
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
        let verbs = [Verb::Get, Verb::Patch, Verb::Update];
        if kind.scale.is_some() {
            let mut scale = subresource(kind, "scale", "Scale", &verbs);
            scale["group"] = "autoscaling".into();
            scale["version"] = "v1".into();
            resources.push(scale);
        }
        if kind.has_status {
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
    let mut verbs = vec![
        Verb::Create,
        Verb::Delete,
        Verb::DeleteCollection,
        Verb::Get,
        Verb::List,
        Verb::Patch,
        Verb::Update,
        Verb::Watch,
    ];
    verbs.retain(|verb| verb.is_served_for(kind));
    let mut resource = json!({
    "name": kind.plural, "singularName": kind.singular, "kind": kind.kind,
    "namespaced": kind.namespaced, "verbs": names(&verbs),
    });
    for (key, names) in [
        ("shortNames", &kind.short_names),
        ("categories", &kind.categories),
    ] {
        if !names.is_empty() {
            resource[key] = json!(names);
        }
    }
    resource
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
