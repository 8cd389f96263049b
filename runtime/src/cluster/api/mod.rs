//! The terms of the Kubernetes API. Nothing here sends a request.

mod cache_options;
mod grant;
mod key;
mod query;
mod scope;
mod selector;
mod watch;

pub(crate) use self::selector::is_dns_label;
pub(super) use self::{
    cache_options::{CacheOptions, Storage},
    scope::{collection_path, version_path},
};
pub(crate) use self::{
    grant::Grant,
    query::metadata_of,
    scope::{Scope, is_namespaced, object_path, same_resource},
    selector::{is_qualified_name, name_selector},
};
pub use self::{
    key::{Key, Kind},
    watch::Watch,
};
