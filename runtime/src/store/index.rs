//! Typed indexes. The store keeps only a hash of each value, and checks what it finds against the
//! value itself.

use std::{any::TypeId, fmt, hash::Hash, sync::Arc};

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
    pub(super) values: fn(&K) -> Vec<V>,
}

impl<K, V> Index<K, V> {
    /// An index over what `values` returns. `name` appears in logs and explanations.
    pub const fn new(name: &'static str, values: fn(&K) -> Vec<V>) -> Self {
        Self { name, values }
    }
}

impl<K: 'static, V: Hash + 'static> Index<K, V> {
    fn id(&self) -> IndexId {
        IndexId {
            function: self.values as usize,
            value_type: TypeId::of::<V>(),
        }
    }

    pub(super) fn term(&self, value: &V) -> Term {
        digest((self.id(), value))
    }

    pub(super) fn erase(&self) -> AnyIndex<K> {
        let index = Self::new(self.name, self.values);
        let terms = move |object: &K| {
            let values = (index.values)(object);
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

type Terms<K> = Arc<dyn Fn(&K) -> Vec<Term> + Send + Sync>;

/// An index whose value type is erased.
pub(crate) struct AnyIndex<K> {
    pub(crate) id: IndexId,
    name: &'static str,
    terms: Terms<K>,
}

impl<K> AnyIndex<K> {
    /// The terms of `object`, or none if the index function panics. `key` is only for the log.
    pub(crate) fn terms(&self, key: &dyn fmt::Display, object: &K) -> Vec<Term> {
        contain(|| (self.terms)(object)).unwrap_or_else(|| {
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
