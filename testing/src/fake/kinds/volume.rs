//! PersistentVolumes, the claims on them, and their classes. Nothing binds a claim to a volume.

use serde_json::Value;

use super::{metadata, strategy::Strategy, volume_source};
use crate::fake::base::{Check, Json, Reason, names, quantity::amount};

pub(super) struct PersistentVolume;

impl Strategy for PersistentVolume {
    fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value) {
        let created = value["metadata"]["creationTimestamp"].clone();
        let status = value.at("status");
        status.set_default("phase", "Pending");
        if old.is_none() {
            status.set_default("lastPhaseTransitionTime", created);
        }
    }

    fn validate(&self, new: &Check<'_>, _old: Option<&Value>) {
        const NO_SOURCE: [&str; 9] = [
            "accessModes",
            "capacity",
            "claimRef",
            "mountOptions",
            "nodeAffinity",
            "persistentVolumeReclaimPolicy",
            "storageClassName",
            "volumeAttributesClassName",
            "volumeMode",
        ];
        let spec = new.get("spec");
        volume_spec(&spec);
        spec.get("capacity").required();
        spec.get("persistentVolumeReclaimPolicy")
            .one_of(&["Delete", "Recycle", "Retain"]);
        let keys = spec.value.members().map(|(key, _)| key.as_str());
        let sources: Vec<_> = keys.filter(|key| !NO_SOURCE.contains(key)).collect();
        spec.exactly_one("volume type", &sources);
        volume_source::validate(&spec);
        if spec.get("local").is_set() {
            spec.get("nodeAffinity").required();
        }
        if spec.get("csi").is_set() {
            spec.get("csi.volumeHandle").required();
        }
    }
}

pub(super) struct PersistentVolumeClaim;

impl Strategy for PersistentVolumeClaim {
    fn prepare_for_storage(&self, _old: Option<&Value>, value: &mut Value) {
        value.at("status").set_default("phase", "Pending");
        // The two name the same source, and the older cannot name one in another namespace.
        let spec = value.at("spec");
        match (
            spec.get("dataSource").cloned(),
            spec.get("dataSourceRef").cloned(),
        ) {
            (Some(source), None) => spec.set("dataSourceRef", source),
            (None, Some(source)) if source["namespace"].is_null() => spec.set("dataSource", source),
            _ => {}
        }
    }

    fn validate(&self, new: &Check<'_>, old: Option<&Value>) {
        let spec = new.get("spec");
        claim_spec(&spec);
        let Some(old) = old else { return };
        let is_bound = old["status"]["phase"] == "Bound";
        let may_change = |key: &str| match key {
            "volumeName" | "storageClassName" => old["spec"][key].is_null(),
            "resources" | "volumeAttributesClassName" => is_bound,
            _ => false,
        };
        let mut keys = spec
            .value
            .members()
            .chain(old["spec"].members())
            .map(|(key, _)| key.as_str());
        if keys.any(|key| spec.value[key] != old["spec"][key] && !may_change(key)) {
            spec.forbidden("spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims");
        }
        let size = spec.get("resources.requests.storage");
        let shrinks = amount(size.value) < amount(&old["spec"]["resources"]["requests"]["storage"]);
        if shrinks && amount(size.value) <= amount(&old["status"]["capacity"]["storage"]) {
            size.forbidden("field can not be less than status.capacity");
        }
    }
}

pub(super) fn claim_spec(spec: &Check<'_>) {
    volume_spec(spec);
    metadata::label_selector(&spec.get("selector"));
    let size = spec.renamed(
        "resources[storage]",
        &spec.value["resources"]["requests"]["storage"],
    );
    if size.required().is_set() && amount(size.value) <= 0 {
        size.invalid("must be greater than zero");
    }
}

/// What a volume and a claim have in common.
fn volume_spec(spec: &Check<'_>) {
    let modes = spec.get("accessModes");
    if !modes.is_set() {
        modes.refuse(Reason::Required, "at least 1 access mode is required");
    }
    for mode in modes.value.items() {
        spec.renamed("accessModes", mode).one_of(&[
            "ReadOnlyMany",
            "ReadWriteMany",
            "ReadWriteOnce",
            "ReadWriteOncePod",
        ]);
    }
    spec.get("storageClassName").matches(names::SUBDOMAIN);
    spec.get("volumeMode").one_of(&["Block", "Filesystem"]);
}

pub(super) fn storage_class(class: &Check<'_>) {
    let provisioner = class.get("provisioner");
    if provisioner.required().is_set() {
        provisioner.check_text(&provisioner.text().to_lowercase(), names::QUALIFIED);
    }
    class.get("reclaimPolicy").one_of(&["Delete", "Retain"]);
    class
        .get("volumeBindingMode")
        .one_of(&["Immediate", "WaitForFirstConsumer"]);
}
