//! Typed indexes. The store keeps only a hash of each value, and checks what it finds against the
//! value itself.

use std::{any::TypeId, fmt, hash::Hash, sync::Arc};

use super::view::View;
use crate::{error::contain, object::digest};

/// A way to find objects by values that a function derives from them. An object may have any number
/// of values.
///
/// Declare it as a `static` and pass it to [`Query::index`](super::Query::index). A store builds
/// the index when a query first uses it, and keeps it current from then on. The function must
/// depend on the object alone. If it panics, that is logged and the object has no values in this
/// index.
///
/// ```
/// use trimtab::{Index, Query, k8s_openapi::api::core::v1::Pod};
///
/// static BY_NODE: Index<Pod, String> = Index::new("node", |pod| {
///     pod.spec.iter().filter_map(|spec| spec.node_name.clone()).collect()
/// });
///
/// let on_one_node = Query::all().index(&BY_NODE, "node-1");
/// ```
pub struct Index<K, V> {
    pub(super) name: &'static str,
    pub(super) values: Values<K, V>,
}

pub(super) enum Values<K, V> {
    OfObject(fn(&K) -> Vec<V>),
    /// For a function that may need less than the whole object.
    OfView(fn(&View<'_, K>) -> Vec<V>),
}

impl<K, V> Values<K, V> {
    pub(super) fn of(self, view: &View<'_, K>) -> Vec<V> {
        match self {
            Self::OfObject(values) => values(view.object()),
            Self::OfView(values) => values(view),
        }
    }
}

impl<K, V> Clone for Values<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Values<K, V> {}

impl<K, V> Index<K, V> {
    /// An index over what `values` returns. `name` appears in logs and explanations.
    pub const fn new(name: &'static str, values: fn(&K) -> Vec<V>) -> Self {
        let values = Values::OfObject(values);
        Self { name, values }
    }

    pub(crate) fn of_view(name: &'static str, values: fn(&View<'_, K>) -> Vec<V>) -> Self {
        let values = Values::OfView(values);
        Self { name, values }
    }
}

impl<K: 'static, V: Hash + 'static> Index<K, V> {
    fn id(&self) -> IndexId {
        IndexId {
            function: match self.values {
                Values::OfObject(values) => values as usize,
                Values::OfView(values) => values as usize,
            },
            value_type: TypeId::of::<V>(),
        }
    }

    pub(super) fn term(&self, value: &V) -> Term {
        digest((self.id(), value))
    }

    pub(super) fn erase(&self) -> AnyIndex<K> {
        let index = Self { ..*self };
        let terms = move |view: &View<'_, K>| {
            let values = index.values.of(view);
            values.iter().map(|value| index.term(value)).collect()
        };
        AnyIndex {
            id: self.id(),
            name: self.name,
            terms: Arc::new(terms),
        }
    }
}

impl<K, V> fmt::Debug for Index<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Index").field(&self.name).finish()
    }
}

/// An index is known by its function, so two that share a name never mix. If the compiler gives one
/// function two addresses, the store keeps the index twice, which costs memory and nothing else.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct IndexId {
    function: usize,
    value_type: TypeId,
}

/// The hash of an index and one of its values. It differs between runs, so nothing may be ordered
/// by it.
pub(crate) type Term = u64;

type Terms<K> = Arc<dyn Fn(&View<'_, K>) -> Vec<Term> + Send + Sync>;

/// An index whose value type is erased.
pub(crate) struct AnyIndex<K> {
    pub(crate) id: IndexId,
    name: &'static str,
    terms: Terms<K>,
}

impl<K> AnyIndex<K> {
    /// The terms of an object, or none if the index function panics. `key` is only for the log.
    pub(crate) fn terms(&self, key: &dyn fmt::Display, view: &View<'_, K>) -> Vec<Term> {
        contain(|| (self.terms)(view)).unwrap_or_else(|| {
            tracing::error!(
                index = self.name,
                %key,
                "an index function panicked; the object is left out of that index"
            );
            Vec::new()
        })
    }
}

impl<K> Clone for AnyIndex<K> {
    fn clone(&self) -> Self {
        Self {
            id: self.id,
            name: self.name,
            terms: self.terms.clone(),
        }
    }
}
