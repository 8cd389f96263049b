//! What to cache of one Kubernetes kind.

use std::{any::TypeId, fmt, sync::Arc};

use kube::core::{ApiResource, DynamicObject, ObjectMeta, Selector};

use super::{
    Kind,
    scope::{Scope, is_namespaced},
    selector,
};
use crate::{
    error::{Error, Result},
    informer::Transform,
    store::Codec,
};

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
    mistake: Option<String>,
    pub(super) form: Form<K>,
}

/// How objects are kept. All who share an informer must agree on it.
pub(super) struct Form<K> {
    /// With the closure's type, if that alone identifies it because it captures nothing.
    transform: Option<(Option<TypeId>, Transform<K>)>,
    pub(super) codec: Option<fn() -> Codec<K>>,
    pub(super) managed_fields: bool,
    pub(super) size_limit: usize,
}

impl<K: Kind<DynamicType = ()>> Watch<K> {
    /// Every object of the kind, in every namespace, without its `managedFields`.
    pub fn new() -> Self {
        Self::of(ApiResource::erase::<K>(&()))
    }
}

impl Watch<DynamicObject> {
    /// Like [`Watch::new`], for a kind that is known only at run time.
    pub fn dynamic(resource: ApiResource) -> Self {
        Self::of(resource)
    }
}

impl<K: Kind> Watch<K> {
    fn of(resource: ApiResource) -> Self {
        let (labels, fields) = (Selector::default(), String::new());
        let scope = Scope { resource, namespaced: is_namespaced::<K>(), namespaces: Vec::new(), labels, fields };
        let form = Form { transform: None, codec: None, managed_fields: false, size_limit: 16 << 20 };
        Self { scope, mistake: None, form }
    }

    /// Only these namespaces, each with its own watch, in one store. None at all means every namespace.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scope.namespaces = namespaces.into_iter().map(Into::into).collect();
        self.scope.namespaces.sort();
        self.scope.namespaces.dedup();
        self
    }

    /// Only objects that match this label selector, written as for `kubectl -l`. To the cache, others do not exist.
    pub fn labels(mut self, selector: &str) -> Self {
        (self.scope.labels, self.mistake) = match selector::parse(selector) {
            Ok(labels) => (labels, None),
            Err(mistake) => (Selector::default(), Some(mistake)),
        };
        self
    }

    /// Only objects that match this field selector, written as for `kubectl --field-selector`.
    pub fn fields(mut self, selector: &str) -> Self {
        selector.trim().clone_into(&mut self.scope.fields);
        self
    }

    /// Changes each object before it is cached, usually to drop what nobody reads.
    ///
    /// The runtime needs an object's name, namespace, uid, version, generation, finalizers, owners and deletion
    /// time, so those are put back afterwards. If the function panics, that object is set aside.
    /// Leave the `status` of a reconciled kind whole: `set_status` and `condition` compare with it.
    pub fn transform<F: Fn(&mut K) + Send + Sync + 'static>(mut self, transform: F) -> Self {
        let guarded = move |object: &mut K| {
            let mut kept = ObjectMeta::default();
            copy_identity(object.meta(), &mut kept);
            transform(object);
            copy_identity(&kept, object.meta_mut());
        };
        self.form.transform = Some(((size_of::<F>() == 0).then(TypeId::of::<F>), Arc::new(guarded)));
        self
    }

    /// Keeps each object compressed, and decodes it on every read. What the type does not serialize is lost.
    #[cfg(feature = "packed")]
    pub fn packed(mut self) -> Self
    where
        K: serde::Serialize,
    {
        self.form.codec = Some(Codec::packed);
        self
    }

    /// Keeps `metadata.managedFields`, which is often half of an object.
    pub fn keep_managed_fields(mut self) -> Self {
        self.form.managed_fields = true;
        self
    }

    /// The most bytes that one object may take on the wire: 16 MiB by default. A larger one stops the informer, with
    /// an error, until it is mended.
    pub fn size_limit(mut self, bytes: usize) -> Self {
        self.form.size_limit = bytes;
        self
    }

    /// Uses `namespaces` unless the kind has none or has been given its own.
    pub(crate) fn default_namespaces(self, namespaces: &[String]) -> Self {
        if self.scope.namespaced == Some(true) && self.scope.namespaces.is_empty() {
            self.namespaces(namespaces)
        } else {
            self
        }
    }

    pub(crate) fn scope(&self) -> Result<&Scope> {
        let namespaces = &self.scope.namespaces;
        let mistake = if let Some(bad) = namespaces.iter().find(|name| !selector::is_dns_label(name)) {
            format!("{bad:?} is not a valid namespace")
        } else if self.scope.namespaced == Some(false) && !namespaces.is_empty() {
            "this kind has no namespaces".to_owned()
        } else if let Some(mistake) = &self.mistake {
            mistake.clone()
        } else {
            return Ok(&self.scope);
        };
        Err(Error::config(format!("cannot watch {}: {mistake}", self.scope.name())))
    }
}

fn copy_identity(from: &ObjectMeta, to: &mut ObjectMeta) {
    to.name.clone_from(&from.name);
    to.namespace.clone_from(&from.namespace);
    to.uid.clone_from(&from.uid);
    to.resource_version.clone_from(&from.resource_version);
    to.generation = from.generation;
    to.finalizers.clone_from(&from.finalizers);
    to.owner_references.clone_from(&from.owner_references);
    to.deletion_timestamp.clone_from(&from.deletion_timestamp);
}

impl<K> Form<K> {
    pub(super) fn transform(&self) -> Option<Transform<K>> {
        self.transform.as_ref().map(|(_, transform)| transform.clone())
    }

    /// The first option in which the two differ.
    pub(super) fn difference(&self, other: &Self) -> Option<&'static str> {
        let same_transform = match (&self.transform, &other.transform) {
            (Some((ours, a)), Some((theirs, b))) => ours.is_some() && ours == theirs || Arc::ptr_eq(a, b),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        let options = [
            ("transform", same_transform),
            ("packed", self.codec.is_some() == other.codec.is_some()),
            ("keep_managed_fields", self.managed_fields == other.managed_fields),
            ("size_limit", self.size_limit == other.size_limit),
        ];
        options.into_iter().find(|(_, same)| !same).map(|(name, _)| name)
    }
}

impl<K: Kind<DynamicType = ()>> Default for Watch<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Clone for Watch<K> {
    fn clone(&self) -> Self {
        let form = Form { transform: self.form.transform.clone(), ..self.form };
        Self { scope: self.scope.clone(), mistake: self.mistake.clone(), form }
    }
}

impl<K> fmt::Debug for Watch<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.scope).finish()
    }
}
