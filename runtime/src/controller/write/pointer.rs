//! A field that an option of an apply names.

use serde_json::Value;

use crate::error::{Error, Result};

/// A JSON pointer that goes through objects only.
#[derive(Hash)]
pub(crate) struct Pointer(Vec<String>);

impl Pointer {
    /// `body` is that of the apply.
    pub(crate) fn parse(text: &str, body: &Value) -> Result<Self> {
        let mistake = |problem| Err(Error::config(format!("the field {text:?} {problem}")));
        let Some(path) = text.strip_prefix('/').filter(|path| !path.is_empty()) else {
            return mistake("must be a JSON pointer, such as \"/spec/replicas\"");
        };
        let unescape = |name: &str| name.replace("~1", "/").replace("~0", "~");
        let names: Vec<_> = path.split('/').map(unescape).collect();
        let is_in_metadata = |name| names.len() > 2 && names[1] == name;
        if matches!(&*names[0], "apiVersion" | "kind" | "metadata")
            && !is_in_metadata("labels")
            && !is_in_metadata("annotations")
        {
            return mistake("is metadata, of which only a label or an annotation can be named");
        }
        let mut value = body;
        for name in &names {
            if value.is_array() {
                return mistake("is inside a list, and only a whole list can be named");
            }
            value = &value[name];
        }
        Ok(Self(names))
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn is_in(&self, object: &Value) -> bool {
        !self
            .0
            .iter()
            .fold(object, |value, name| &value[name])
            .is_null()
    }

    /// Does nothing if `from` lacks the field, or if `to` has something else than objects on its way.
    pub(crate) fn copy(&self, from: &Value, mut to: &mut Value) {
        if !self.is_in(from) {
            return;
        }
        for name in &self.0 {
            if !to.is_object() && !to.is_null() {
                return;
            }
            to = &mut to[name];
        }
        to.clone_from(self.0.iter().fold(from, |value, name| &value[name]));
    }

    pub(crate) fn remove_from(&self, object: &mut Value) {
        remove(object, &self.0);
    }
}

/// An object that this empties goes too, because `{}` would be a field of its own.
pub(super) fn remove(object: &mut Value, names: &[String]) {
    let (Some(members), Some((first, rest))) = (object.as_object_mut(), names.split_first()) else {
        return;
    };
    if !rest.is_empty() {
        let is_empty = |value: &Value| value.as_object().is_some_and(|inner| inner.is_empty());
        let Some(inner) = members.get_mut(first).filter(|inner| !is_empty(inner)) else {
            return;
        };
        remove(inner, rest);
        if !is_empty(inner) {
            return;
        }
    }
    members.remove(first);
}
