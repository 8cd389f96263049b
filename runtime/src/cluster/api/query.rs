//! The conditions of a [`Query`] that every Kubernetes type has, and the built-in indexes that
//! serve them.

use std::collections::BTreeMap;

use kube::{
    Resource,
    core::{Expression, ObjectMeta, Selector, SelectorExt},
};

use super::key::Kind;
use crate::store::{Breadth, Index, Query, View};

/// Decodes the metadata alone, unless the whole object is at hand.
pub(crate) fn metadata_of<'a, K: Resource>(view: &'a View<'_, K>) -> &'a ObjectMeta {
    view.head().unwrap_or_else(|| view.object().meta())
}

/// One label as an index holds it. The index for queries in one namespace adds the namespace.
#[derive(PartialEq, Eq, Hash)]
struct Label {
    namespace: Option<String>,
    key: String,
    value: String,
}

fn labels(meta: &ObjectMeta, namespace: &Option<String>) -> Vec<Label> {
    let label = |(key, value): (&String, &String)| Label {
        namespace: namespace.clone(),
        key: key.clone(),
        value: value.clone(),
    };
    meta.labels.iter().flatten().map(label).collect()
}

fn label_keys(meta: &ObjectMeta, namespace: &Option<String>) -> Vec<(Option<String>, String)> {
    let keys = meta.labels.iter().flat_map(BTreeMap::keys);
    keys.map(|key| (namespace.clone(), key.clone())).collect()
}

// Never inlined, so that each index function has one address.
impl<K: Kind> Query<K> {
    /// The objects in one namespace.
    #[inline(never)]
    pub fn namespace(namespace: &str) -> Self {
        let index = Index::of_view("namespace", |view| {
            metadata_of(view).namespace.iter().cloned().collect()
        });
        let text = format!("namespace {}", namespace.escape_debug());
        let mut query =
            Self::all().indexed(Breadth::Namespace, &index, vec![namespace.to_owned()], text);
        query.region = Some(namespace.to_owned());
        query
    }

    /// Only objects with this label. Both arguments are plain text, never selector syntax.
    #[must_use]
    pub fn label(self, key: &str, value: &str) -> Self {
        self.label_in(key, vec![value.to_owned()])
    }

    #[inline(never)]
    fn label_in(self, key: &str, values: Vec<String>) -> Self {
        let index = match self.region {
            Some(_) => Index::of_view("namespace and label", |view| {
                let meta = metadata_of(view);
                labels(meta, &meta.namespace)
            }),
            None => Index::of_view("label", |view| labels(metadata_of(view), &None)),
        };
        let label = |value| Label {
            namespace: self.region.clone(),
            key: key.to_owned(),
            value,
        };
        let labels = values.into_iter().map(label).collect();
        let text = format!("label {}", key.escape_debug());
        self.indexed(Breadth::Label, &index, labels, text)
    }

    #[inline(never)]
    fn label_exists(self, key: String) -> Self {
        let text = format!("label {}", key.escape_debug());
        let index = match self.region {
            Some(_) => Index::of_view("namespace and label key", |view| {
                let meta = metadata_of(view);
                label_keys(meta, &meta.namespace)
            }),
            None => Index::of_view("label key", |view| label_keys(metadata_of(view), &None)),
        };
        let wanted = vec![(self.region.clone(), key)];
        self.indexed(Breadth::LabelKey, &index, wanted, text)
    }

    /// Only objects that `selector` matches. One can be made from a spec's `LabelSelector` with
    /// `try_into`.
    #[must_use]
    pub fn selector(self, selector: Selector) -> Self {
        selector
            .into_iter()
            .fold(self, |query, expression| match expression {
                Expression::Equal(key, value) => query.label(&key, &value),
                Expression::In(key, values) => query.label_in(&key, values.into_iter().collect()),
                Expression::Exists(key) => query.label_exists(key),
                other => query.filtered("selector", move |view| {
                    let labels = metadata_of(view).labels.as_ref();
                    other.matches(labels.unwrap_or(&BTreeMap::new()))
                }),
            })
    }

    /// Only objects that have an owner reference to `owner`.
    #[must_use]
    pub fn owned_by(self, owner: &impl Resource) -> Self {
        self.owned_by_uid(owner.meta().uid.clone().unwrap_or_default())
    }

    #[inline(never)]
    pub(crate) fn owned_by_uid(self, uid: String) -> Self {
        let index = Index::of_view("owner", |view| {
            let owners = metadata_of(view).owner_references.iter().flatten();
            owners.map(|owner| owner.uid.clone()).collect()
        });
        self.indexed(Breadth::Owner, &index, vec![uid], "owner")
    }
}
