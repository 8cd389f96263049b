//! Kubernetes objects as [`Object`]s.

use std::{fmt, sync::Arc};

use kube::Resource;
use serde::de::DeserializeOwned;

use crate::object::Object;

/// Sorts before every character of a name, so keys sort by namespace and then by name.
const SEPARATOR: char = '\0';

/// The namespace and name of a Kubernetes object. It is cheap to clone.
///
/// ```
/// use trimtab::Key;
///
/// let site = Key::new("shop", "front");
/// assert_eq!(site.sibling("content").to_string(), "shop/content");
/// assert_eq!(Key::cluster("node-1").namespace(), None);
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    /// The key of an object in a namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(
            [namespace, SEPARATOR.encode_utf8(&mut [0]), name]
                .concat()
                .into(),
        )
    }

    /// The key of an object that has no namespace, such as a Node.
    pub fn cluster(name: &str) -> Self {
        Self::new("", name)
    }

    /// Another name in the same namespace.
    #[must_use]
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(self.parts().0, name)
    }

    /// The namespace, if there is one.
    pub fn namespace(&self) -> Option<&str> {
        Some(self.parts().0).filter(|namespace| !namespace.is_empty())
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.parts().1
    }

    /// Stands for all objects of a kind in `namespace`, or for all that have none. No object has
    /// this key, and it sorts before those that it stands for.
    pub(crate) fn collection(namespace: Option<&str>) -> Self {
        Self::new(namespace.unwrap_or_default(), "")
    }

    pub(crate) fn is_collection(&self) -> bool {
        self.name().is_empty()
    }

    /// Whether some kind could have an object with this key.
    #[cfg(feature = "webhooks")]
    pub(crate) fn could_exist(&self) -> bool {
        let name = self.name();
        // Few kinds allow more than 253 bytes, and the name must fit into a URL.
        (1..=1024).contains(&name.len())
            && !matches!(name, "." | "..")
            && !name.contains(['/', '%'])
            && self.namespace().is_none_or(super::selector::is_dns_label)
    }

    /// The namespace and the name.
    fn parts(&self) -> (&str, &str) {
        self.0.split_once(SEPARATOR).unwrap_or_default()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A key can be made from a user's text, and it goes into logs.
        if let Some(namespace) = self.namespace() {
            write!(f, "{}/", namespace.escape_debug())?;
        }
        write!(f, "{}", self.name().escape_debug())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[diagnostic::do_not_recommend]
impl<K: Resource + Send + Sync + 'static> Object for K {
    type Key = Key;

    fn key(&self) -> Key {
        let meta = self.meta();
        Key::new(
            meta.namespace.as_deref().unwrap_or_default(),
            meta.name.as_deref().unwrap_or_default(),
        )
    }

    fn incarnation(&self) -> Option<&str> {
        self.meta().uid.as_deref()
    }

    fn is_terminating(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }
}

/// A Kubernetes type that can be watched: a built-in type, a custom resource,
/// `PartialObjectMeta<K>`, `DynamicObject`, or your own slim struct that derives `kube::Resource`.
/// It is implemented for all of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Kubernetes type that can be watched",
    note = "it needs `kube::Resource`, `Clone` and `Deserialize`",
    note = "for a custom resource, name the type that its derive generates, not the spec",
    note = "for an `Arc`, pass `&*object`",
    note = "a type from outside Kubernetes needs a `source`"
)]
pub trait Kind: Resource + Object<Key = Key> + Clone + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<K: Resource + Clone + DeserializeOwned + Send + Sync + 'static> Kind for K {}
