//! CustomResourceDefinitions themselves. The kinds that they define are in `custom`.

use serde_json::{Value, json};

use super::{crd_schema, strategy::Strategy, webhooks};
use crate::fake::base::{Check, Json, Reason, finalizers, names, set_condition};

pub(super) struct CustomResourceDefinition;

impl Strategy for CustomResourceDefinition {
    fn prepare_for_storage(&self, _old: Option<&Value>, value: &mut Value) {
        establish(value);
    }

    fn validate(&self, new: &Check<'_>, _old: Option<&Value>) {
        validate_names(new);
        validate_conversion(&new.get("spec.conversion"));
        validate_versions(new);
    }

    fn begin_deletion(&self, metadata: &mut Value, _grace_seconds: i64) {
        // It waits for its objects, and gets neither a grace period nor a new generation.
        finalizers::add(metadata, finalizers::CRD_CLEANUP);
    }
}

/// A real server takes a moment to accept a CRD. Here it is served at once.
fn establish(crd: &mut Value) {
    let names = crd["spec"]["names"].clone();
    let since = crd["metadata"]["creationTimestamp"].clone();
    let mut stored = crd["status"]["storedVersions"].items().to_vec();
    let versions = crd["spec"]["versions"].items();
    if let Some(current) = versions.iter().find(|version| version["storage"] == true)
        && !stored.contains(&current["name"])
    {
        stored.push(current["name"].clone());
    }
    let status = crd.at("status");
    status.set("acceptedNames", names);
    status.set("storedVersions", stored);
    let holds = |name: &str, reason: &str, message: &str| {
        json!({
            "type": name, "status": "True", "reason": reason,
            "message": message, "lastTransitionTime": since,
        })
    };
    set_condition(
        status,
        holds("NamesAccepted", "NoConflicts", "no conflicts found"),
    );
    set_condition(
        status,
        holds(
            "Established",
            "InitialNamesAccepted",
            "the initial names have been accepted",
        ),
    );
}

fn validate_names(crd: &Check<'_>) {
    const APPROVAL: &str = "api-approved.kubernetes.io";
    let (name, group, given) = (
        crd.get("metadata.name"),
        crd.get("spec.group"),
        crd.get("spec.names"),
    );
    if name.text() != format!("{}.{}", given.value["plural"].text(), group.text()) {
        name.invalid("must be spec.names.plural+\".\"+spec.group");
    }
    if !group.text().contains('.') {
        group.invalid("should be a domain with at least one dot");
    }
    let dotted = format!(".{}", group.text());
    if dotted.ends_with(".k8s.io") || dotted.ends_with(".kubernetes.io") {
        let approval = &crd.value["metadata"]["annotations"][APPROVAL];
        crd.renamed(&format!("metadata.annotations[{APPROVAL}]"), approval)
            .required();
    }
    for key in ["plural", "singular"] {
        given.get(key).required().matches(names::IDENTIFIER);
    }
    given
        .get("shortNames")
        .items()
        .for_each(|name| name.matches(names::IDENTIFIER));
    let kind = given.get("kind");
    kind.check_text(&kind.text().to_ascii_lowercase(), names::IDENTIFIER);
    crd.get("spec.scope")
        .required()
        .one_of(&["Cluster", "Namespaced"]);
    if crd.value["spec"]["preserveUnknownFields"] == true {
        crd.get("spec.preserveUnknownFields")
            .invalid("must be false; use x-kubernetes-preserve-unknown-fields in the schema");
    }
}

fn validate_conversion(conversion: &Check<'_>) {
    conversion
        .get("strategy")
        .required()
        .one_of(&["None", "Webhook"]);
    if conversion.value["strategy"] == "Webhook" {
        webhooks::client_config(&conversion.get("webhook.clientConfig"));
        conversion
            .get("webhook.conversionReviewVersions")
            .required();
    } else {
        conversion
            .get("webhook.clientConfig")
            .forbidden("should not be set when strategy is not set to Webhook");
    }
}

fn validate_versions(crd: &Check<'_>) {
    let versions = crd.get("spec.versions");
    let listed = versions.value.items();
    if listed
        .iter()
        .filter(|version| version["storage"] == true)
        .count()
        != 1
    {
        versions.refuse(
            Reason::Invalid,
            "must have exactly one version marked as storage version",
        );
    }
    versions.unique("name");
    for stored in crd.get("status.storedVersions").items() {
        if !listed
            .iter()
            .any(|version| version["name"] == *stored.value)
        {
            stored.invalid("missing from spec.versions; it was previously a storage version");
        }
    }
    for version in versions.items() {
        version.get("name").required().matches(names::IDENTIFIER);
        let schema = version.get("schema.openAPIV3Schema");
        if schema.required().is_set() {
            crd_schema::validate(&schema);
        }
        for column in version.get("additionalPrinterColumns").items() {
            column.get("name").required();
            column.get("jsonPath").required();
            column
                .get("type")
                .required()
                .one_of(&["boolean", "date", "integer", "number", "string"]);
        }
        if let Some(scale) = version.find("subresources.scale") {
            for (key, section) in [
                ("specReplicasPath", ".spec."),
                ("statusReplicasPath", ".status."),
            ] {
                if !scale.value[key].text().starts_with(section) {
                    scale
                        .get(key)
                        .invalid(format_args!("should be a json path under {section}"));
                }
            }
        }
    }
}
