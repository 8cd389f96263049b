//! Filters for updates.

use std::{fmt, sync::Arc};

use kube::{Resource, core::ObjectMeta};

use crate::{cluster::metadata_of, error::contain, informer::Notice, object::Object, store::View};

type Test<K> = Arc<dyn Fn(&View<'_, K>, &View<'_, K>) -> bool + Send + Sync>;

/// Says which updates are worth a reconcile. It never hides a creation, a deletion or the start of
/// one.
///
/// ```
/// use trimtab::{Predicate, k8s_openapi::api::core::v1::Pod};
///
/// let phase = |pod: &Pod| pod.status.as_ref().and_then(|status| status.phase.clone());
/// let interesting = Predicate::labels().or(Predicate::new(move |old, new| phase(old) != phase(new)));
/// ```
pub struct Predicate<K>(Test<K>);

impl<K: Object> Predicate<K> {
    /// Passes an update if `test` holds for the old and the new object. It runs on the informer's
    /// task, so keep it quick. If it panics, the update passes.
    pub fn new(test: impl Fn(&K, &K) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |old, new| test(old.object(), new.object())))
    }

    /// Passes what either passes.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self(Arc::new(move |old, new| {
            (self.0)(old, new) || (other.0)(old, new)
        }))
    }
}

impl<K: Resource + Send + Sync + 'static> Predicate<K> {
    /// Passes changes of the spec. For a kind without a generation, such as ConfigMap, it passes
    /// everything.
    pub fn generation() -> Self {
        Self::of_metadata(|old, new| new.generation.is_none() || old.generation != new.generation)
    }

    /// Passes changes of the labels.
    pub fn labels() -> Self {
        Self::of_metadata(|old, new| old.labels.iter().flatten().ne(new.labels.iter().flatten()))
    }

    /// Passes changes of the annotations.
    pub fn annotations() -> Self {
        Self::of_metadata(|old, new| {
            let old = old.annotations.iter().flatten();
            old.ne(new.annotations.iter().flatten())
        })
    }

    /// Decodes nothing but the metadata.
    pub(super) fn of_metadata(test: fn(&ObjectMeta, &ObjectMeta) -> bool) -> Self {
        Self(Arc::new(move |old, new| {
            test(metadata_of(old), metadata_of(new))
        }))
    }
}

/// Without a predicate nothing is decoded.
pub(super) fn passes<K: Object>(predicate: Option<&Predicate<K>>, notice: &Notice<'_, K>) -> bool {
    let Some(predicate) = predicate else {
        return true;
    };
    let (Some(old), Some(new)) = (&notice.before, &notice.after) else {
        return true;
    };
    let verdict =
        contain(|| old.is_terminating() != new.is_terminating() || (predicate.0)(old, new));
    verdict.unwrap_or_else(|| {
        tracing::error!(key = %notice.change.key, "a predicate panicked; the update passes");
        true
    })
}

impl<K> Clone for Predicate<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> fmt::Debug for Predicate<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Predicate").finish_non_exhaustive()
    }
}
