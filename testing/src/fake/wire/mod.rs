//! The REST protocol: reads a request, calls the server, and renders the reply.

// From the request to its handler.
mod call;
mod json_as_yaml;
mod protobuf;
mod rbac;
mod route;

// The handlers.
mod delete;
mod discovery;
mod get;
mod list;
mod openapi;
mod pod_subresources;
mod reviews;
mod watch;
mod write;

// What outlives a request.
mod caches;
mod event_queue;
mod open_watches;

// The reply.
mod reply;
mod table;
mod view;

pub(crate) use self::{
    caches::Caches,
    call::{Call, Verb},
    event_queue::{Delivery, Ending, Step},
    open_watches::{OpenWatches, WatchId},
    reply::{Content, Reply},
    route::Backend,
};
pub use self::{caches::StreamingLists, reply::ReplyBody};
