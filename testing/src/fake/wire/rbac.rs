//! Whether the stored roles and bindings let an impersonated user make a request.

use serde_json::Value;

use super::Call;
use crate::fake::{
    failure::Failure,
    json::Json,
    rules,
    server::{Server, qualified},
};

/// A request that impersonates nobody is the administrator's. Discovery is open to all.
pub(super) fn authorize(server: &Server, call: &Call) -> Result<(), Failure> {
    if call.user.is_empty() || call.plural.is_empty() {
        return Ok(());
    }
    check(server, call, call.verb)?;
    let creates = server
        .find(&call.group, &call.version, &call.plural)
        .is_some_and(|kind| {
            (call.is_apply() || call.verb == "update" && rules::update_creates(kind))
                && call.subresource.is_empty()
                && server
                    .storage
                    .get(&kind.collection, &call.namespace, &call.name)
                    .is_none()
        });
    if creates {
        check(server, call, "create")
    } else {
        Ok(())
    }
}

fn check(server: &Server, call: &Call, verb: &str) -> Result<(), Failure> {
    let Call {
        user,
        group,
        plural,
        subresource,
        ..
    } = call;
    let resource = if subresource.is_empty() {
        plural.clone()
    } else {
        format!("{plural}/{subresource}")
    };
    let name = if matches!(verb, "list" | "watch") {
        selected_name(call)
    } else {
        &call.name
    };
    // A Namespace counts as being inside itself.
    let namespace = if group.is_empty() && plural == "namespaces" {
        &call.name
    } else {
        &call.namespace
    };

    let storage = &server.storage;
    let local = storage
        .list("rolebindings", namespace)
        .filter(|_| !namespace.is_empty());
    let bindings = storage.list("clusterrolebindings", "").chain(local);
    let roles = bindings
        .filter(|binding| {
            binding.value["subjects"]
                .items()
                .iter()
                .any(|one| is_user(one, binding.namespace(), user))
        })
        .filter_map(|binding| {
            let role = &binding.value["roleRef"];
            match role["kind"].text() {
                "Role" => storage.get("roles", binding.namespace(), role["name"].text()),
                _ => storage.get("clusterroles", "", role["name"].text()),
            }
        });
    let allows = |rule: &Value| {
        let has = |field: &str, wanted: &str| rule[field].items().iter().any(|item| item == wanted);
        let covers = |field, wanted| has(field, wanted) || has(field, "*");
        covers("verbs", verb)
            && covers("apiGroups", group)
            && (covers("resources", &resource) || has("resources", &format!("*/{subresource}")))
            && (rule["resourceNames"].items().is_empty() || has("resourceNames", name))
    };
    if roles
        .flat_map(|role| role.value["rules"].items())
        .any(allows)
    {
        return Ok(());
    }

    let qualified = qualified(group, plural);
    let subject = if name.is_empty() {
        qualified
    } else {
        format!("{qualified} {name:?}")
    };
    let place = if namespace.is_empty() {
        "at the cluster scope".into()
    } else {
        format!("in the namespace {namespace:?}")
    };
    let why =
        format!("User {user:?} cannot {verb} resource {resource:?} in API group {group:?} {place}");
    Err(Failure::new(403, format!("{subject} is forbidden: {why}")).about(group, plural, name))
}

/// A list that selects one object by name needs permission only for that one.
fn selected_name(call: &Call) -> &str {
    let name = call
        .param("fieldSelector")
        .split(',')
        .find_map(|term| term.strip_prefix("metadata.name="));
    name.unwrap_or_default().trim_start_matches('=')
}

fn is_user(subject: &Value, home: &str, user: &str) -> bool {
    let account = user
        .strip_prefix("system:serviceaccount:")
        .and_then(|rest| rest.split_once(':'));
    match (subject["kind"].text(), subject["name"].text()) {
        ("User", name) => name == user,
        ("ServiceAccount", name) => {
            account == Some((subject["namespace"].as_str().unwrap_or(home), name))
        }
        ("Group", "system:authenticated") => true,
        ("Group", "system:serviceaccounts") => account.is_some(),
        ("Group", group) => account.is_some_and(|(namespace, _)| {
            group.strip_prefix("system:serviceaccounts:") == Some(namespace)
        }),
        _ => false,
    }
}
