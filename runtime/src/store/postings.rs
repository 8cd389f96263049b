//! Every index of a store in one set, so that there are no buckets to leave behind.

use std::collections::BTreeSet;

use super::index::Term;

/// Says that the entry under `key` has `term`. Postings sort by term, and then by key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Posting<Key> {
    term: Term,
    /// `None` is never stored. It sorts before every key, and so starts the range of a term.
    key: Option<Key>,
}

pub(super) struct Postings<Key>(BTreeSet<Posting<Key>>);

impl<Key: Clone + Ord> Postings<Key> {
    pub(super) fn new() -> Self {
        Self(BTreeSet::new())
    }

    pub(super) fn insert(&mut self, terms: &[Term], key: &Key) {
        for &term in terms {
            let key = Some(key.clone());
            self.0.insert(Posting { term, key });
        }
    }

    pub(super) fn remove(&mut self, terms: &[Term], key: &Key) {
        for &term in terms {
            let key = Some(key.clone());
            self.0.remove(&Posting { term, key });
        }
    }

    /// The keys that have each of `terms` in turn. Those of one term are in order.
    pub(super) fn keys(&self, terms: &[Term]) -> impl Iterator<Item = &Key> {
        terms.iter().flat_map(|&term| {
            self.0
                .range(Posting { term, key: None }..)
                .take_while(move |posting| posting.term == term)
                .filter_map(|posting| posting.key.as_ref())
        })
    }

    /// The one of `choices` that has the fewest keys.
    pub(super) fn rarest<'a>(&self, choices: &[&'a [Term]]) -> Option<&'a [Term]> {
        if choices.len() < 2 {
            return choices.first().copied();
        }
        // Walking them side by side finds it in no more steps than it has objects.
        let mut walks: Vec<_> = choices.iter().map(|terms| self.keys(terms)).collect();
        loop {
            if let Some(ended) = walks.iter_mut().position(|walk| walk.next().is_none()) {
                return Some(choices[ended]);
            }
        }
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}
