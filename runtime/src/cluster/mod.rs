//! All that speaks to an API server. Each module imports only from those above it.

// What a request is about: keys, scopes, selectors and permissions.
mod api;

// Sends one request, and reads its reply.
mod client;

// What a field manager has applied, from `managedFields`.
mod claims;

// Which kinds the server has.
mod discovery;

// Lists and watches, and the formats that they come in.
mod wire;

// Makes a read wait until the cache shows this process's writes.
mod consistency;

// The caches of one manager.
mod cache;

mod authorship;

mod write_recorder;

mod connection;

mod factory;

pub(crate) use self::api::is_dns_label;
#[cfg(feature = "webhooks")]
pub(crate) use self::client::decode_json;
pub(crate) use self::{
    api::{
        Grant, Scope, is_namespaced, is_qualified_name, metadata_of, name_selector, object_path,
        same_resource,
    },
    authorship::{Author, Authorship, ClientOwner, LINEAGE_STEPS, Lineage, Origin, as_run},
    cache::{AnyCache, Cache, Cached, Need, scope_of},
    claims::{OWNER_LABEL, Operation, body_fingerprint, claim_in, find_claim},
    client::{
        Call, ForElection, code, is_namespace_terminating, is_stale_write, reconnecting_client,
        redact,
    },
    connection::Cluster,
    discovery::Discovered,
    wire::is_generated,
};
pub use self::{
    api::{Key, Kind, Watch},
    factory::InformerFactory,
};
