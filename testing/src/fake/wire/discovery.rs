//! The paths that describe the server: discovery, version, health, and as much OpenAPI as `kubectl apply` needs.

use std::{cmp::Reverse, collections::BTreeSet};

use kube::core::Version;
use serde_json::{Map, Value, json};

use super::{Call, Reply, not_allowed};
use crate::fake::{
    failure::Failure,
    server::{Kind, Server},
};

pub(super) fn answer(server: &Server, call: &Call) -> Result<Reply, Failure> {
    if call.verb != "get" {
        return Err(not_allowed());
    }
    let segments: Vec<_> = call.segments.iter().map(String::as_str).collect();
    let document = match segments.as_slice() {
        ["healthz" | "livez" | "readyz"] => return Ok(Reply::text(200, "ok")),
        ["version"] => Some(version()),
        ["api"] => Some(
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
        ),
        ["apis"] => {
            let mut seen = BTreeSet::from([""]);
            let names = server
                .kinds
                .iter()
                .map(|kind| &*kind.group)
                .filter(|name| seen.insert(name));
            let groups: Vec<_> = names.filter_map(|name| group(server, name)).collect();
            Some(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}))
        }
        ["apis", name] => group(server, name),
        ["api", version] => resources(&served(server, "", version)),
        ["apis", group, version] => resources(&served(server, group, version)),
        // kubectl asks for this before it applies a `List`. No bytes are a protobuf document without schemas.
        ["openapi", "v2"] => return Ok(Reply::text(200, "")),
        ["openapi", "v3"] => {
            let entry = |root: String| {
                (
                    root.clone(),
                    json!({"serverRelativeURL": format!("/openapi/v3/{root}")}),
                )
            };
            Some(
                json!({"paths": server.kinds.iter().map(|kind| entry(root(kind))).collect::<Map<_, _>>()}),
            )
        }
        ["openapi", "v3", "api", version] => openapi(&served(server, "", version)),
        ["openapi", "v3", "apis", group, version] => openapi(&served(server, group, version)),
        _ => None,
    };
    Ok(document.map_or_else(Reply::page_not_found, |document| {
        Reply::json(200, &document)
    }))
}

fn version() -> Value {
    json!({
        "major": "1", "minor": "34", "gitVersion": "v1.34.3+trimtab-fake", "gitCommit": "", "gitTreeState": "",
        "buildDate": "", "goVersion": "", "compiler": "rustc", "platform": "",
    })
}

fn served<'a>(server: &'a Server, group: &str, version: &str) -> Vec<&'a Kind> {
    server
        .kinds
        .iter()
        .map(|kind| &**kind)
        .filter(|kind| kind.group == group && kind.version == version)
        .collect()
}

fn root(kind: &Kind) -> String {
    format!(
        "{}/{}",
        if kind.group.is_empty() { "api" } else { "apis" },
        kind.api_version
    )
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
        "kind": "APIGroup", "apiVersion": "v1", "name": name, "versions": versions, "preferredVersion": preferred,
    }))
}

fn resources(kinds: &[&Kind]) -> Option<Value> {
    let mut resources = Vec::new();
    for kind in kinds {
        let mut verbs = vec![
            "create",
            "delete",
            "deletecollection",
            "get",
            "list",
            "patch",
            "update",
            "watch",
        ];
        verbs.retain(|verb| *verb != "deletecollection" || kind.builtin() != "Namespace");
        resources.push(json!({
            "name": kind.plural, "singularName": kind.singular, "kind": kind.kind, "namespaced": kind.namespaced,
            "verbs": verbs, "shortNames": kind.short_names, "categories": kind.categories,
        }));
        let subresource = |name: &str, of: &str, verbs: &[&str]| {
            let name = format!("{}/{name}", kind.plural);
            json!({"name": name, "singularName": "", "kind": of, "namespaced": kind.namespaced, "verbs": verbs})
        };
        if kind.has_status {
            resources.push(subresource(
                "status",
                &kind.kind,
                &["get", "patch", "update"],
            ));
        }
        if kind.builtin() == "Pod" {
            let mut eviction = subresource("eviction", "Eviction", &["create"]);
            (eviction["group"], eviction["version"]) = ("policy".into(), "v1".into());
            resources.extend([subresource("binding", "Binding", &["create"]), eviction]);
        }
    }
    let group_version = &kinds.first()?.api_version;
    Some(
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": resources}),
    )
}

/// Says only that the server validates fields itself, which stops kubectl from asking for schemas.
fn openapi(kinds: &[&Kind]) -> Option<Value> {
    let path = |kind: &&Kind| {
        let scope = if kind.namespaced {
            "/namespaces/{namespace}"
        } else {
            ""
        };
        let patch = json!({
            "x-kubernetes-group-version-kind": {"group": kind.group, "version": kind.version, "kind": kind.kind},
            "parameters": [{"name": "fieldValidation", "in": "query", "schema": {"type": "string"}}],
        });
        (
            format!("/{}{scope}/{}/{{name}}", root(kind), kind.plural),
            json!({"patch": patch}),
        )
    };
    let paths: Map<_, _> = kinds.iter().map(path).collect();
    let info = json!({"title": "Kubernetes", "version": "unversioned"});
    (!paths.is_empty()).then(
        || json!({"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": {}}}),
    )
}
