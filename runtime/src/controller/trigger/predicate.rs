//! Filters for updates.

use std::{fmt, sync::Arc};

use kube::{Resource, ResourceExt};

use crate::{error::contain, informer::Notice, object::Object, store::Effect};

type Test<K> = Arc<dyn Fn(&K, &K) -> bool + Send + Sync>;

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
        Self(Arc::new(test))
    }

    /// Passes what either passes.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::new(move |old, new| (self.0)(old, new) || (other.0)(old, new))
    }
}

impl<K: Resource + Send + Sync + 'static> Predicate<K> {
    /// Passes changes of the spec. For a kind without a generation, such as ConfigMap, it passes
    /// everything.
    pub fn generation() -> Self {
        Self::new(|old, new| {
            new.meta().generation.is_none() || old.meta().generation != new.meta().generation
        })
    }

    /// Passes changes of the labels.
    pub fn labels() -> Self {
        Self::new(|old, new| old.labels() != new.labels())
    }

    /// Passes changes of the annotations.
    pub fn annotations() -> Self {
        Self::new(|old, new| old.annotations() != new.annotations())
    }
}

/// Without a predicate nothing is decoded.
pub(super) fn passes<K: Object>(predicate: Option<&Predicate<K>>, notice: &Notice<'_, K>) -> bool {
    let Some(predicate) = predicate else {
        return true;
    };
    if !matches!(notice.change.effect, Effect::Updated(..)) {
        return true;
    }
    let (Some(old), Some(new)) = (notice.before(), notice.after()) else {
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
