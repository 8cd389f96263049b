//! Validation of the objects that name a server to call.

use super::metadata;
use crate::fake::base::{Check, Json, names};

/// A MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
pub(super) fn configuration(configuration: &Check<'_>) {
    let webhooks = configuration.get("webhooks");
    webhooks.unique("name");
    for webhook in webhooks.items() {
        let name = webhook.get("name");
        name.required().matches(names::SUBDOMAIN);
        if name.is_set() && name.text().split('.').count() < 3 {
            name.invalid("should be a domain with at least three segments separated by dots");
        }
        webhook.get("admissionReviewVersions").required();
        webhook
            .get("sideEffects")
            .required()
            .one_of(&["None", "NoneOnDryRun"]);
        webhook.get("failurePolicy").one_of(&["Fail", "Ignore"]);
        webhook.get("matchPolicy").one_of(&["Equivalent", "Exact"]);
        webhook.get("timeoutSeconds").within(1..=30);
        metadata::label_selector(&webhook.get("namespaceSelector"));
        metadata::label_selector(&webhook.get("objectSelector"));
        client_config(&webhook.get("clientConfig"));
        for rule in webhook.get("rules").items() {
            for operation in rule.get("operations").required().items() {
                operation.one_of(&["*", "CONNECT", "CREATE", "DELETE", "UPDATE"]);
            }
            for key in ["apiGroups", "apiVersions", "resources"] {
                rule.get(key).required();
            }
        }
    }
}

pub(super) fn client_config(config: &Check<'_>) {
    config.exactly_one("url or service", &["url", "service"]);
    if let Some(url) = config.find("url")
        && !url.text().starts_with("https://")
    {
        url.invalid("'https' is the only allowed URL scheme");
    }
    if let Some(service) = config.find("service") {
        service.get("name").required();
        service.get("namespace").required();
        service.get("port").port();
        if let Some(path) = service.find("path")
            && !path.text().starts_with('/')
        {
            path.invalid("must start with a '/'");
        }
    }
}

pub(super) fn api_service(service: &Check<'_>) {
    let (name, spec) = (service.get("metadata.name"), service.get("spec"));
    if name.text()
        != format!(
            "{}.{}",
            spec.value["version"].text(),
            spec.value["group"].text()
        )
    {
        name.invalid("must be `spec.version+\".\"+spec.group`");
    }
    spec.get("groupPriorityMinimum").within(1..=20_000);
    spec.get("versionPriority").within(1..=1000);
}
