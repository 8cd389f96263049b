//! All that speaks to an API server: the backend of Kubernetes informers, and the layer that records writes.

mod backend;
mod decode;
mod endpoint;
mod expectation;
mod factory;
mod fence;
mod frames;
mod key;
mod ledger;
mod query;
pub(crate) mod redact;
mod scope;
mod selector;
mod transport;
mod watch;
mod write;
mod writer;

pub use self::{
    factory::InformerFactory,
    key::{Key, Kind},
    watch::Watch,
};
pub(crate) use self::{
    ledger::scope_of,
    scope::{Scope, is_namespaced, object_path, same_resource},
    selector::is_qualified_name,
    transport::{Call, Transport, code, is_stale_write},
    writer::{OWN_WRITES, Writer},
};
