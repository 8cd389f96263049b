//! Whether an impersonated user may make a request.

use super::{Call, Verb};
use crate::fake::{
    base::Failure,
    server::{Access, Server},
};

/// A request that impersonates nobody is the administrator's. Discovery is open to all.
pub(super) fn authorize(server: &Server, call: &Call) -> Result<(), Failure> {
    let Some(user) = call.user.as_ref().filter(|_| !call.plural.is_empty()) else {
        return Ok(());
    };
    let resource = [call.plural.as_str(), &call.subresource].join("/");
    let is_namespace = call.group.is_empty() && call.plural == "namespaces";
    let access = Access {
        verb: call.verb.name(),
        group: &call.group,
        resource: resource.trim_end_matches('/'),
        name: match call.verb {
            Verb::List | Verb::Watch => selected_name(call),
            _ => &call.name,
        },
        // A Namespace counts as being inside itself.
        namespace: if is_namespace {
            &call.name
        } else {
            &call.namespace
        },
        url: "",
    };
    user.check(&server.storage, &access)?;
    if would_create(server, call) {
        user.check(
            &server.storage,
            &Access {
                verb: "create",
                ..access
            },
        )?;
    }
    Ok(())
}

/// Whether an apply or an update would make a new object, and so needs permission to create too.
fn would_create(server: &Server, call: &Call) -> bool {
    let Some(kind) = server.find(&call.group, &call.version, &call.plural) else {
        return false;
    };
    let may_create = call.is_apply() || (call.verb == Verb::Update && kind.update_creates);
    let stored = server
        .storage
        .get(&kind.collection, &call.namespace, &call.name);
    may_create && call.subresource.is_empty() && stored.is_none()
}

/// A list that selects one object by name needs permission only for that one.
fn selected_name(call: &Call) -> &str {
    let name = call
        .param("fieldSelector")
        .split(',')
        .find_map(|term| term.strip_prefix("metadata.name="));
    name.unwrap_or_default().trim_start_matches('=')
}
