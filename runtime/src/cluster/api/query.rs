//! The conditions of a [`Query`] that every Kubernetes type has, and the built-in indexes that
//! serve them.

use kube::{
    Resource, ResourceExt,
    core::{Expression, Selector, SelectorExt},
};

use super::key::Kind;
use crate::store::{Breadth, Index, Query};

/// One label as an index holds it. The index for queries in one namespace adds the namespace.
#[derive(PartialEq, Eq, Hash)]
struct Label {
    namespace: Option<String>,
    key: String,
    value: String,
}

fn labels<K: Resource>(object: &K, namespace: &Option<String>) -> Vec<Label> {
    let label = |(key, value): (&String, &String)| Label {
        namespace: namespace.clone(),
        key: key.clone(),
        value: value.clone(),
    };
    object.labels().iter().map(label).collect()
}

fn label_keys<K: Resource>(
    object: &K,
    namespace: &Option<String>,
) -> Vec<(Option<String>, String)> {
    let keys = object.labels().keys();
    keys.map(|key| (namespace.clone(), key.clone())).collect()
}

// Never inlined, so that each index function has one address.
impl<K: Kind> Query<K> {
    /// The objects in one namespace.
    #[inline(never)]
    pub fn namespace(namespace: &str) -> Self {
        let index = Index::new("namespace", |object: &K| {
            object.meta().namespace.iter().cloned().collect()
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
            Some(_) => Index::new("namespace and label", |object: &K| {
                labels(object, &object.meta().namespace)
            }),
            None => Index::new("label", |object: &K| labels(object, &None)),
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
            Some(_) => Index::new("namespace and label key", |object: &K| {
                label_keys(object, &object.meta().namespace)
            }),
            None => Index::new("label key", |object: &K| label_keys(object, &None)),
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
                other => query.filtered("selector", move |object| other.matches(object.labels())),
            })
    }

    /// Only objects that have an owner reference to `owner`.
    #[must_use]
    pub fn owned_by(self, owner: &impl Resource) -> Self {
        self.owned_by_uid(owner.meta().uid.clone().unwrap_or_default())
    }

    #[inline(never)]
    fn owned_by_uid(self, uid: String) -> Self {
        let index = Index::new("owner", |object: &K| {
            let owners = object.owner_references().iter();
            owners.map(|owner| owner.uid.clone()).collect()
        });
        self.indexed(Breadth::Owner, &index, vec![uid], "owner")
    }
}
