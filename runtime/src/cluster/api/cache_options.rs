//! The form in which a cache keeps its objects.

use std::{any::TypeId, mem::discriminant, sync::Arc};

use kube::core::ObjectMeta;

use super::key::Kind;
use crate::{informer::Transform, store::Codec};

/// All who share a cache must agree on these.
pub(crate) struct CacheOptions<K> {
    transforms: Vec<Step<K>>,
    pub(crate) storage: Storage<K>,
    pub(crate) is_always_large: bool,
    pub(crate) json_only: bool,
    pub(crate) keep_managed_fields: bool,
    pub(crate) size_limit: usize,
}

/// The form that a user has asked for.
pub(crate) enum Storage<K> {
    /// As the server's bytes, where that keeps nothing that the cache would otherwise drop.
    Default,
    Decoded,
    #[cfg_attr(not(feature = "packed"), expect(dead_code, reason = "it needs zstd"))]
    Packed(fn() -> Codec<K>),
}

/// One transform of several.
struct Step<K> {
    /// The type of the user's function, if that alone identifies it because it captures nothing.
    function_type: Option<TypeId>,
    transform: Transform<K>,
}

impl<K> Step<K> {
    fn is_same(&self, other: &Self) -> bool {
        let is_same_function =
            self.function_type.is_some() && self.function_type == other.function_type;
        is_same_function || Arc::ptr_eq(&self.transform, &other.transform)
    }
}

impl<K: Kind> CacheOptions<K> {
    pub(super) fn add_transform<F: Fn(&mut K) + Send + Sync + 'static>(&mut self, transform: F) {
        let guarded = move |object: &mut K| {
            let mut kept = ObjectMeta::default();
            copy_identity(object.meta(), &mut kept);
            transform(object);
            copy_identity(&kept, object.meta_mut());
        };
        let step = Step {
            function_type: (size_of::<F>() == 0).then(TypeId::of::<F>),
            transform: Arc::new(guarded),
        };
        if !self.transforms.iter().any(|known| known.is_same(&step)) {
            self.transforms.push(step);
        }
    }

    /// All the transforms as one.
    pub(crate) fn transform(&self) -> Option<Transform<K>> {
        if self.transforms.is_empty() {
            return None;
        }
        let steps = self.transforms.clone();
        Some(Arc::new(move |object: &mut K| {
            for step in &steps {
                (step.transform)(object);
            }
        }))
    }

    /// The first option in which the two differ.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        let mut pairs = self.transforms.iter().zip(&other.transforms);
        let has_same_transforms = self.transforms.len() == other.transforms.len()
            && pairs.all(|(ours, theirs)| ours.is_same(theirs));
        if !has_same_transforms {
            Some("transform")
        } else if let Some(option) = self.storage.difference(&other.storage) {
            Some(option)
        } else if self.json_only != other.json_only {
            Some("json")
        } else if self.keep_managed_fields != other.keep_managed_fields {
            Some("keep_managed_fields")
        } else if self.size_limit != other.size_limit {
            Some("size_limit")
        } else {
            None
        }
    }
}

impl<K> Storage<K> {
    fn difference(&self, other: &Self) -> Option<&'static str> {
        match (self, other) {
            _ if discriminant(self) == discriminant(other) => None,
            (Self::Packed(_), _) | (_, Self::Packed(_)) => Some("packed"),
            _ => Some("decoded"),
        }
    }
}

/// Copies what the runtime needs of an object, and no transform may change.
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

impl<K> Default for CacheOptions<K> {
    fn default() -> Self {
        Self {
            transforms: Vec::new(),
            storage: Storage::Default,
            is_always_large: false,
            json_only: false,
            keep_managed_fields: false,
            size_limit: 16 << 20,
        }
    }
}

impl<K> Clone for CacheOptions<K> {
    fn clone(&self) -> Self {
        Self {
            transforms: self.transforms.clone(),
            ..*self
        }
    }
}

impl<K> Clone for Storage<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Storage<K> {}

impl<K> Clone for Step<K> {
    fn clone(&self) -> Self {
        Self {
            function_type: self.function_type,
            transform: self.transform.clone(),
        }
    }
}
