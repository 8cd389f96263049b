//! What a Rust subject provides.

use std::fmt::Debug;

use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::databases::Database;

/// How many reconciles a subject's controller may run at once.
pub(crate) const WORKERS: u16 = 16;

/// A kind that every Rust subject can cache.
pub(crate) trait Cached:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Serialize + Send + Sync + 'static
{
}

impl Cached for Pod {}
impl Cached for Database {}

/// Reads one object from a cache, lets go of it, and tells whether it was there.
pub(crate) type Reader<'a> = Box<dyn Fn() -> bool + 'a>;

/// A subject's store. It is never dropped, so it can also hold whatever keeps the subject running.
pub(crate) trait Cache {
    fn len(&self) -> usize;

    /// Builds the store's own type of key ahead of time, so that only the read is timed.
    fn reader(&self, namespace: &str, name: &str) -> Reader<'_>;

    /// Lists every object, lets go of the list, and returns its length.
    fn list_all(&self) -> usize;
}
