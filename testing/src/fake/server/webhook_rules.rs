//! Which admission webhooks a write goes to.

use std::sync::Arc;

use serde_json::Value;

use super::Server;
use crate::fake::{
    base::{Json, selects},
    kinds::{Kind, NAMESPACES},
    storage::Scope,
};

pub(super) const MUTATING: &str = "mutatingwebhookconfigurations";
pub(super) const VALIDATING: &str = "validatingwebhookconfigurations";

/// One entry of a configuration whose rules name a write.
pub(super) struct Webhook {
    pub(super) configuration: String,
    pub(super) spec: Value,
    /// The API version that it wants the objects in.
    pub(super) kind: Arc<Kind>,
}

impl Server {
    /// In the order in which they are called. `collection` is one of the two constants.
    pub(super) fn webhooks_for(
        &self,
        collection: &str,
        operation: &str,
        kind: &Arc<Kind>,
    ) -> Vec<Webhook> {
        let mut found = Vec::new();
        if self.webhook_calls.is_none() {
            return found;
        }
        let configurations = self.storage.list(collection, Scope::All);
        for configuration in configurations.filter(|it| self.hosted.contains(it.name())) {
            for spec in configuration.value["webhooks"].items() {
                let is_equivalent = |other: &&Arc<Kind>| {
                    spec["matchPolicy"] != "Exact" && other.collection == kind.collection
                };
                let mut versions = [kind]
                    .into_iter()
                    .chain(self.kinds.iter().filter(is_equivalent));
                let is_named = |kind: &&Arc<Kind>| {
                    spec["rules"]
                        .items()
                        .iter()
                        .any(|rule| names(rule, operation, kind))
                };
                if let Some(kind) = versions.find(is_named) {
                    found.push(Webhook {
                        configuration: configuration.name().into(),
                        spec: spec.clone(),
                        kind: kind.clone(),
                    });
                }
            }
        }
        found
    }

    /// `objects` are the new and the old one, of which one may be null.
    pub(super) fn is_selected(&self, webhook: &Webhook, objects: [&Value; 2]) -> bool {
        let mut objects = objects
            .into_iter()
            .filter(|object| !object.is_null())
            .peekable();
        let Some(&object) = objects.peek() else {
            return false;
        };
        let is_in_namespace = if webhook.kind.is(&NAMESPACES) {
            selects(
                &webhook.spec["namespaceSelector"],
                &object["metadata"]["labels"],
            )
        } else {
            let namespace = self.get(&NAMESPACES, "", object["metadata"]["namespace"].text());
            namespace.ok().is_none_or(|it| {
                selects(&webhook.spec["namespaceSelector"], &it.metadata()["labels"])
            })
        };
        is_in_namespace
            && objects.any(|object| {
                selects(
                    &webhook.spec["objectSelector"],
                    &object["metadata"]["labels"],
                )
            })
    }
}

fn names(rule: &Value, operation: &str, kind: &Kind) -> bool {
    let has = |key: &str, wanted: &str| {
        rule[key]
            .items()
            .iter()
            .any(|item| item == wanted || item == "*")
    };
    has("operations", operation)
        && has("apiGroups", &kind.group)
        && has("apiVersions", &kind.version)
        && has("resources", &kind.plural)
}
