//! The conversion webhook of one CRD, as a manager in this process serves it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use parking_lot::Mutex;
use serde_json::Value;

use crate::fake::base::Json;

/// From an object and an API version to that object in that version.
pub(crate) type Convert = Arc<dyn Fn(&Value, &str) -> Result<Value, String> + Send + Sync>;

/// A conversion is pure, so it is called under the cluster's lock, and nothing else is locked while
/// `function` is.
#[derive(Default)]
pub(crate) struct Converter {
    /// That of the latest manager. It stays when the manager ends, for the test's helpers.
    function: Mutex<Option<Convert>>,
    /// Whether a request would reach a manager now.
    is_reachable: AtomicBool,
}

impl Converter {
    #[cfg(feature = "trimtab")]
    pub(crate) fn set_function(&self, function: Convert) {
        *self.function.lock() = Some(function);
    }

    pub(crate) fn has_function(&self) -> bool {
        self.function.lock().is_some()
    }

    pub(crate) fn set_reachable(&self, is_reachable: bool) {
        self.is_reachable.store(is_reachable, SeqCst);
    }

    pub(super) fn check_reachable(&self) -> Result<(), String> {
        match (self.is_reachable.load(SeqCst), self.has_function()) {
            (true, _) => Ok(()),
            (false, true) => Err("no manager that serves it can be reached".into()),
            (false, false) => {
                Err("the fake API server calls only the webhooks of its own managers".into())
            }
        }
    }

    /// `content` has no `apiVersion` and no `kind`, and neither has the result. Of the metadata only
    /// the labels and the annotations can change.
    pub(crate) fn convert(
        &self,
        content: &Value,
        kind: &str,
        from: &str,
        to: &str,
    ) -> Result<Value, String> {
        let Some(function) = self.function.lock().clone() else {
            return self.check_reachable().map(|()| content.clone());
        };
        let mut object = content.clone();
        object.set("apiVersion", from);
        object.set("kind", kind);
        let mut converted = function(&object, to)?;
        let mut metadata = object["metadata"].take();
        for key in ["labels", "annotations"] {
            metadata.copy_from(&converted["metadata"], key);
            if metadata[key].as_object().is_some_and(|map| map.is_empty()) {
                metadata.unset(key);
            }
        }
        converted.set("metadata", metadata);
        converted.unset("apiVersion");
        converted.unset("kind");
        Ok(converted)
    }
}
