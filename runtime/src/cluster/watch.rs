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
    has_own_namespaces: bool,
    mistake: Option<String>,
    pub(super) form: Form<K>,
}

/// How objects are kept. All who share an informer must agree on it.
pub(super) struct Form<K> {
    transforms: Vec<Step<K>>,
    pub(super) codec: Option<fn() -> Codec<K>>,
    pub(super) managed_fields: bool,
    pub(super) size_limit: usize,
}

/// A transform, with its closure's type if that alone identifies it because it captures nothing.
type Step<K> = (Option<TypeId>, Transform<K>);

fn is_same<K>(a: &Step<K>, b: &Step<K>) -> bool {
    a.0.is_some() && a.0 == b.0 || Arc::ptr_eq(&a.1, &b.1)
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
    /// In a controller that is limited to some namespaces it is taken to be namespaced. If it is not, give it an empty
    /// list of [`namespaces`](Self::namespaces).
    pub fn dynamic(resource: ApiResource) -> Self {
        Self::of(resource)
    }
}

impl<K: Kind> Watch<K> {
    fn of(resource: ApiResource) -> Self {
        let (labels, fields) = (Selector::default(), String::new());
        let scope = Scope {
            resource,
            namespaced: is_namespaced::<K>(),
            namespaces: Vec::new(),
            labels,
            fields,
        };
        let form = Form {
            transforms: Vec::new(),
            codec: None,
            managed_fields: false,
            size_limit: 16 << 20,
        };
        Self {
            scope,
            has_own_namespaces: false,
            mistake: None,
            form,
        }
    }

    /// Only these namespaces, each with its own watch, in one store. None at all means every namespace, also in a
    /// controller that is limited to some.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.has_own_namespaces = true;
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

    /// Changes each object before it is cached, usually to drop what nobody reads. Several run in the order given,
    /// and a named function that is given again runs once.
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
        let step: Step<K> = (
            (size_of::<F>() == 0).then(TypeId::of::<F>),
            Arc::new(guarded),
        );
        if !self
            .form
            .transforms
            .iter()
            .any(|known| is_same(known, &step))
        {
            self.form.transforms.push(step);
        }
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

impl<K: 'static> Form<K> {
    pub(super) fn transform(&self) -> Option<Transform<K>> {
        let steps = Some(self.transforms.clone()).filter(|steps| !steps.is_empty())?;
        Some(Arc::new(move |object: &mut K| {
            steps.iter().for_each(|(_, step)| step(object))
        }))
    }

    /// The first option in which the two differ.
    pub(super) fn difference(&self, other: &Self) -> Option<&'static str> {
        let (ours, theirs) = (&self.transforms, &other.transforms);
        let same_transform =
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_same(a, b));
        let options = [
            ("transform", same_transform),
            ("packed", self.codec.is_some() == other.codec.is_some()),
            (
                "keep_managed_fields",
                self.managed_fields == other.managed_fields,
            ),
            ("size_limit", self.size_limit == other.size_limit),
        ];
        options
            .into_iter()
            .find(|(_, same)| !same)
            .map(|(name, _)| name)
    }
}

impl<K: Kind<DynamicType = ()>> Default for Watch<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Clone for Watch<K> {
    fn clone(&self) -> Self {
        let form = Form {
            transforms: self.form.transforms.clone(),
            ..self.form
        };
        Self {
            scope: self.scope.clone(),
            mistake: self.mistake.clone(),
            form,
            ..*self
        }
    }
}

impl<K> fmt::Debug for Watch<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.scope).finish()
    }
}
