//! Finds the handler of a request.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Caches, Call, OpenWatches, Reply, Verb, delete, discovery, get, list, pod_subresources, rbac,
    reviews, watch, write,
};
use crate::fake::{
    base::Failure,
    kinds::{Kind, Subresource, Verbs},
    server::Server,
};

/// The parts of the cluster's state that a request can reach, borrowed under the cluster's lock.
pub(crate) struct Backend<'a> {
    pub(crate) server: &'a mut Server,
    pub(crate) caches: &'a Caches,
    pub(crate) watches: &'a mut OpenWatches,
    pub(crate) denials: &'a mut BTreeMap<usize, String>,
}

impl Backend<'_> {
    /// Handles a request that came through the link with this index.
    pub(crate) fn answer(&mut self, link: usize, call: &Call) -> Reply {
        let mut reply = self.route(link, call).unwrap_or_else(Reply::from);
        if let Some(kind) = self.server.find(&call.group, &call.version, &call.plural) {
            reply.warnings.extend(kind.deprecation.clone());
        }
        reply
    }

    fn route(&mut self, link: usize, call: &Call) -> Result<Reply, Failure> {
        if let Err(denial) = rbac::authorize(self.server, call) {
            self.denials
                .entry(link)
                .or_insert_with(|| denial.message.clone());
            return Err(denial);
        }
        if call.plural.is_empty() {
            return match call.verb {
                Verb::Get => Ok(discovery::answer(self.server, call)),
                _ => Err(not_allowed()),
            };
        }
        let kind = self.server.find(&call.group, &call.version, &call.plural);
        let Some(kind) = kind.cloned() else {
            return unknown_resource(self.server, call);
        };
        let has_namespace = !call.namespace.is_empty();
        let spans_namespaces = call.name.is_empty() && !has_namespace;
        if kind.namespaced != has_namespace && !spans_namespaces {
            return Err(Failure::no_such_path());
        }
        self.caches.check_ready(&kind, call)?;
        kind.check_webhook()?;
        match call.subresource.as_str() {
            "" => self.route_object(link, &kind, call),
            "status" if kind.has_status => self.route_object(link, &kind, call),
            _ => self.route_subresource(&kind, call),
        }
    }

    /// A request for a collection, an object or its status.
    fn route_object(
        &mut self,
        link: usize,
        kind: &Arc<Kind>,
        call: &Call,
    ) -> Result<Reply, Failure> {
        let server = &mut *self.server;
        match call.verb {
            Verb::Create if kind.verbs == Verbs::CreateOnly && kind.kind == "Binding" => {
                pod_subresources::bind(server, call)
            }
            Verb::Create if kind.verbs == Verbs::CreateOnly => reviews::answer(server, kind, call),
            verb if !verb.is_served_for(kind) => Err(not_allowed()),
            Verb::Get => get::answer(server, self.caches, kind, call),
            Verb::List => list::answer(server, self.caches, kind, call),
            Verb::Watch => watch::answer(server, self.caches, self.watches, link, kind, call),
            Verb::Update | Verb::Patch if !call.name.is_empty() => {
                write::answer(server, kind, call)
            }
            Verb::Delete if call.subresource.is_empty() => delete::one(server, kind, call),
            // Across namespaces, a collection can only be read.
            _ if kind.namespaced && call.namespace.is_empty() => Err(not_allowed()),
            Verb::Create if call.name.is_empty() => write::answer(server, kind, call),
            Verb::DeleteCollection => delete::collection(server, kind, call),
            _ => Err(not_allowed()),
        }
    }

    fn route_subresource(&mut self, kind: &Arc<Kind>, call: &Call) -> Result<Reply, Failure> {
        if let Some(paths) = kind.scale.as_ref().filter(|_| call.subresource == "scale") {
            return match call.verb {
                Verb::Get | Verb::Update | Verb::Patch => {
                    write::scale(self.server, kind, paths, call)
                }
                _ => Err(not_allowed()),
            };
        }
        let mut served = kind.strategy.subresources().iter();
        let subresource = served.find(|subresource| subresource.name() == call.subresource);
        match (call.verb, subresource) {
            (Verb::Create, Some(Subresource::Binding)) => pod_subresources::bind(self.server, call),
            (Verb::Create, Some(Subresource::Eviction)) => {
                pod_subresources::evict(self.server, call)
            }
            _ => Err(Failure::no_such_path()),
        }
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
