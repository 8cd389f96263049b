//! The REST protocol: reads a request, calls the server, and renders the reply.

mod caches;
mod call;
mod discovery;
mod json_as_yaml;
mod rbac;
mod reads;
mod reply;
mod table;
mod view;
mod watches;
mod writes;

pub use self::reply::ReplyBody;
pub(crate) use self::{
    caches::Caches,
    call::Call,
    reply::{Content, Reply},
    watches::{Delivery, Ending, Step, Watches},
};
use super::{failure::Failure, server::Server, state::State};

pub(crate) fn answer(state: &mut State, link: usize, call: &Call) -> Reply {
    let mut reply = route(state, link, call).unwrap_or_else(Reply::from);
    if let Some(kind) = state.server.find(&call.group, &call.version, &call.plural) {
        reply.warnings.extend(kind.deprecation.clone());
    }
    reply
}

fn route(state: &mut State, link: usize, call: &Call) -> Result<Reply, Failure> {
    rbac::authorize(&state.server, call)?;
    if call.plural.is_empty() {
        return discovery::answer(&state.server, call);
    }
    let Some(kind) = state
        .server
        .find(&call.group, &call.version, &call.plural)
        .cloned()
    else {
        return unknown_resource(&state.server, call);
    };
    let has_namespace = !call.namespace.is_empty();
    let spans_namespaces = call.name.is_empty() && !has_namespace;
    if kind.namespaced != has_namespace && !spans_namespaces {
        return Err(Failure::no_such_path());
    }
    state.caches.check_ready(&kind, call)?;
    let server = &mut state.server;
    let on_object =
        call.subresource.is_empty() || (call.subresource == "status" && kind.has_status);
    match (call.verb, call.subresource.as_str()) {
        ("create", "binding") if kind.builtin() == "Pod" => writes::bind(server, call),
        ("create", "eviction") if kind.builtin() == "Pod" => writes::evict(server, call),
        _ if !on_object => Err(Failure::no_such_path()),
        ("get", _) => reads::get(state, &kind, call),
        ("list", _) => reads::list(state, &kind, call),
        ("watch", _) => reads::watch(state, link, &kind, call),
        ("update" | "patch", _) if !call.name.is_empty() => writes::write(server, &kind, call),
        ("delete", "") => writes::delete(server, &kind, call),
        _ if kind.namespaced != has_namespace => Err(not_allowed()),
        ("create", _) if call.name.is_empty() => writes::write(server, &kind, call),
        ("deletecollection", _) if kind.builtin() != "Namespace" => {
            writes::delete_all(server, &kind, call)
        }
        _ => Err(not_allowed()),
    }
}

fn not_allowed() -> Failure {
    Failure::new(
        405,
        "the server does not allow this method on the requested resource",
    )
}

/// Only the built-in groups answer with a Status.
fn unknown_resource(server: &Server, call: &Call) -> Result<Reply, Failure> {
    if server
        .kinds
        .iter()
        .any(|kind| !kind.is_custom() && kind.group == call.group)
    {
        return Err(Failure::no_such_path());
    }
    Ok(Reply::page_not_found())
}
