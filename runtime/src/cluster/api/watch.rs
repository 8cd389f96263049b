//! What to cache of one Kubernetes kind.

use std::fmt;

use kube::core::{ApiResource, DynamicObject};

use super::{
    cache_options::{CacheOptions, Storage},
    key::Kind,
    scope::{Scope, is_namespaced},
    selector,
};
use crate::error::{Error, Result};

/// Describes the cache of one kind: which objects, and in what form.
///
/// A mistake, such as a bad selector, is reported when the informer is made.
///
/// ```
/// use trimtab::{Watch, k8s_openapi::api::core::v1::Pod};
///
/// let pods = Watch::<Pod>::new()
///     .namespaces(["shop", "search"])
///     .labels("app=web,tier in (front,edge)")
///     .fields("status.phase=Running")
///     .transform(|pod| pod.metadata.annotations = None);
/// ```
#[must_use]
pub struct Watch<K> {
    scope: Scope,
    has_own_namespaces: bool,
    mistake: Option<String>,
    pub(crate) options: CacheOptions<K>,
}

impl<K: Kind<DynamicType = ()>> Watch<K> {
    /// Every object of the kind, in every namespace, without its `managedFields`.
    pub fn new() -> Self {
        Self::of(ApiResource::erase::<K>(&()))
    }
}

impl Watch<DynamicObject> {
    /// Like [`Watch::new`], for a kind that is known only at run time.
    ///
    /// In a controller that is limited to some namespaces it is taken to be namespaced. If it is
    /// not, give it an empty list of [`namespaces`](Self::namespaces).
    pub fn dynamic(resource: ApiResource) -> Self {
        Self::of(resource)
    }
}

impl<K: Kind> Watch<K> {
    fn of(resource: ApiResource) -> Self {
        Self {
            scope: Scope::new(resource, is_namespaced::<K>()),
            has_own_namespaces: false,
            mistake: None,
            options: CacheOptions::default(),
        }
    }

    /// Only these namespaces, each with its own watch, in one store. None at all means every
    /// namespace, also in a controller that is limited to some.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.has_own_namespaces = true;
        self.scope.namespaces = namespaces.into_iter().map(Into::into).collect();
        self.scope.namespaces.sort();
        self.scope.namespaces.dedup();
        self
    }

    /// Only objects that match this label selector, written as for `kubectl -l`. To the cache,
    /// others do not exist.
    pub fn labels(mut self, selector: &str) -> Self {
        match selector::parse(selector) {
            Ok(labels) => {
                self.scope.labels = labels;
                self.mistake = None;
            }
            Err(mistake) => self.mistake = Some(mistake),
        }
        self
    }

    /// Only objects that match this field selector, written as for `kubectl --field-selector`.
    pub fn fields(mut self, selector: &str) -> Self {
        selector.trim().clone_into(&mut self.scope.fields);
        self
    }

    /// Changes each object before it is cached, usually to drop what nobody reads. Several run in
    /// the order given, and a named function that is given again runs once.
    ///
    /// The runtime needs an object's name, namespace, uid, `resourceVersion`, generation,
    /// finalizers, owners and deletion time, so those are put back afterwards. If the function
    /// panics, that object is skipped. Leave the `status` of a reconciled kind whole: `set_status`
    /// and `condition` compare with it.
    pub fn transform<F: Fn(&mut K) + Send + Sync + 'static>(mut self, transform: F) -> Self {
        self.options.add_transform(transform);
        self
    }

    /// Keeps each object compressed, and decodes it on every read. What the type does not serialize
    /// is lost.
    #[cfg(feature = "packed")]
    pub fn packed(mut self) -> Self
    where
        K: serde::Serialize,
    {
        self.options.storage = Storage::Packed(crate::store::Codec::packed);
        self
    }

    /// Keeps each object decoded, so that no read has to decode one. A large cache then takes many
    /// times the memory. Of this and `packed`, the later one counts.
    ///
    /// By default a large cache holds the bytes that the server sent, and keeps decoded only what
    /// is read again and again.
    pub fn decoded(mut self) -> Self {
        self.options.storage = Storage::Decoded;
        self
    }

    /// Not part of the API. It lets this crate's tests run a large cache's code on a few objects.
    #[doc(hidden)]
    pub fn __always_large(mut self) -> Self {
        self.options.is_always_large = true;
        self
    }

    /// Asks the server for JSON, and never for protobuf.
    pub fn json(mut self) -> Self {
        self.options.json_only = true;
        self
    }

    /// Keeps `metadata.managedFields`, which is often half of an object.
    pub fn keep_managed_fields(mut self) -> Self {
        self.options.keep_managed_fields = true;
        self
    }

    /// The most bytes that one object may take on the wire: 16 MiB by default. A larger one stops
    /// the informer, with an error, until it is fixed.
    pub fn size_limit(mut self, bytes: usize) -> Self {
        self.options.size_limit = bytes;
        self
    }

    /// Uses `namespaces` unless the kind has none or has been given its own.
    pub(crate) fn default_namespaces(self, namespaces: &[String]) -> Self {
        if self.scope.namespaced != Some(false) && !self.has_own_namespaces {
            self.namespaces(namespaces)
        } else {
            self
        }
    }

    pub(crate) fn scope(&self) -> Result<&Scope> {
        let namespaces = &self.scope.namespaces;
        let mistake =
            if let Some(bad) = namespaces.iter().find(|name| !selector::is_dns_label(name)) {
                format!("{bad:?} is not a valid namespace")
            } else if self.scope.namespaced == Some(false) && !namespaces.is_empty() {
                "this kind has no namespaces".to_owned()
            } else if let Some(mistake) = &self.mistake {
                mistake.clone()
            } else {
                return Ok(&self.scope);
            };
        Err(Error::config(format!(
            "the scope of {} is wrong: {mistake}",
            self.scope.name()
        )))
    }
}

impl<K: Kind<DynamicType = ()>> Default for Watch<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Clone for Watch<K> {
    fn clone(&self) -> Self {
        Self {
            scope: self.scope.clone(),
            has_own_namespaces: self.has_own_namespaces,
            mistake: self.mistake.clone(),
            options: self.options.clone(),
        }
    }
}

impl<K> fmt::Debug for Watch<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.scope).finish()
    }
}
