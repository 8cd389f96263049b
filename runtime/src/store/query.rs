//! Queries: what a list selects, and what a tracked read remembers.

use std::{borrow::Cow, fmt, hash::Hash, sync::Arc};

use foldhash::HashSet;

use super::{
    index::{AnyIndex, Index, Term},
    view::View,
};
use crate::error::contain;

/// Selects objects from a cache. Every condition must hold. Results come in key order.
///
/// ```
/// use trimtab::{Query, k8s_openapi::api::core::v1::Pod};
///
/// let web = Query::<Pod>::namespace("shop").label("app", "web");
/// ```
pub struct Query<K> {
    clauses: Vec<Clause<K>>,
    /// Set if no match can lie outside this part of the key space, which for Kubernetes is a
    /// namespace.
    pub(crate) region: Option<String>,
}

/// How few objects a condition is likely to leave. The narrowest ones are looked up, and the others
/// filter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Breadth {
    Owner,
    Custom,
    Label,
    LabelKey,
    Namespace,
}

/// One condition. Its `test` decides, and its `lookup` only narrows the search: terms are hashes,
/// so two values can share one.
struct Clause<K> {
    lookup: Option<Lookup<K>>,
    test: Test<K>,
    text: Cow<'static, str>,
}

type Test<K> = Arc<dyn Fn(&View<'_, K>) -> bool + Send + Sync>;

/// Where an index has every object that meets a condition: each has at least one of the terms.
pub(crate) struct Lookup<K> {
    breadth: Breadth,
    pub(crate) index: AnyIndex<K>,
    pub(crate) terms: Vec<Term>,
}

impl<K: 'static> Query<K> {
    /// Every object.
    pub fn all() -> Self {
        Self {
            clauses: Vec::new(),
            region: None,
        }
    }

    /// Only objects that have `value` in `index`.
    #[must_use]
    pub fn index<V: Eq + Hash + Send + Sync + 'static>(
        self,
        index: &Index<K, V>,
        value: impl Into<V>,
    ) -> Self {
        // The value is left out of the text, because it comes from an object's content.
        let text = format!("index {}", index.name);
        self.indexed(Breadth::Custom, index, vec![value.into()], text)
    }

    /// Adds the condition that one of `wanted` is among an object's values in `index`.
    pub(crate) fn indexed<V: Eq + Hash + Send + Sync + 'static>(
        mut self,
        breadth: Breadth,
        index: &Index<K, V>,
        wanted: Vec<V>,
        text: impl Into<Cow<'static, str>>,
    ) -> Self {
        let lookup = Lookup {
            breadth,
            index: index.erase(),
            terms: wanted.iter().map(|value| index.term(value)).collect(),
        };
        let values = index.values;
        let wanted: HashSet<V> = wanted.into_iter().collect();
        // An object on which the function panics has no values.
        let test = move |view: &View<'_, K>| {
            let has_one = || values.of(view).iter().any(|value| wanted.contains(value));
            contain(has_one).unwrap_or(false)
        };
        self.clauses.push(Clause {
            lookup: Some(lookup),
            test: Arc::new(test),
            text: text.into(),
        });
        self
    }

    /// Adds a condition that no index serves.
    pub(crate) fn filtered(
        mut self,
        text: &'static str,
        test: impl Fn(&View<'_, K>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.clauses.push(Clause {
            lookup: None,
            test: Arc::new(test),
            text: text.into(),
        });
        self
    }

    /// Those of the narrowest conditions. Each of them holds every match.
    pub(crate) fn lookups(&self) -> impl Iterator<Item = &Lookup<K>> {
        let all = || {
            self.clauses
                .iter()
                .filter_map(|clause| clause.lookup.as_ref())
        };
        let narrowest = all().map(|lookup| lookup.breadth).min();
        all().filter(move |lookup| Some(lookup.breadth) == narrowest)
    }

    /// Whether nearly all that its [`lookups`](Self::lookups) find is a match.
    pub(super) fn is_served_by_lookups(&self) -> bool {
        let narrowest = self.lookups().next().map(|lookup| lookup.breadth);
        self.clauses.iter().all(|clause| {
            match (clause.lookup.as_ref().map(|it| it.breadth), narrowest) {
                (None, _) | (Some(Breadth::Namespace), Some(Breadth::Custom)) => false,
                // The indexes of labels hold the namespace, and an owner shares it.
                (Some(Breadth::Namespace), _) => true,
                (breadth, _) => breadth == narrowest,
            }
        })
    }

    pub(crate) fn matches(&self, view: &View<'_, K>) -> bool {
        self.clauses.iter().all(|clause| (clause.test)(view))
    }
}

impl<K> Clone for Query<K> {
    fn clone(&self) -> Self {
        Self {
            clauses: self.clauses.clone(),
            region: self.region.clone(),
        }
    }
}

impl<K> Clone for Clause<K> {
    fn clone(&self) -> Self {
        Self {
            lookup: self.lookup.clone(),
            test: self.test.clone(),
            text: self.text.clone(),
        }
    }
}

impl<K> Clone for Lookup<K> {
    fn clone(&self) -> Self {
        Self {
            breadth: self.breadth,
            index: self.index.clone(),
            terms: self.terms.clone(),
        }
    }
}

impl<K> fmt::Debug for Query<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.clauses.is_empty() {
            return f.write_str("all");
        }
        let texts: Vec<_> = self.clauses.iter().map(|clause| &*clause.text).collect();
        f.write_str(&texts.join(", "))
    }
}
