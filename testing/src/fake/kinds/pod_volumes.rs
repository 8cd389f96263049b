//! Validation of the volumes of a pod.

use super::{volume, volume_source};
use crate::fake::base::{Check, Json, Reason, names};

pub(super) fn validate(volumes: &Check<'_>) {
    volumes.unique("name");
    for volume in volumes.items() {
        volume.get("name").required().matches(names::LABEL);
        let sources = volume.value.members().filter(|(key, _)| *key != "name");
        for (key, _) in sources.skip(1) {
            volume
                .get(key)
                .refuse(Reason::Forbidden, "may not specify more than 1 volume type");
        }
        volume_source::validate(&volume);
        for key in ["configMap", "secret", "downwardAPI", "projected"] {
            if let Some(source) = volume.find(key) {
                files(&source);
            }
        }
        if let Some(spec) = volume.find("ephemeral.volumeClaimTemplate.spec") {
            volume::claim_spec(&spec);
        }
    }
}

fn files(source: &Check<'_>) {
    source.get("defaultMode").within(0..=0o777);
    for item in source.get("items").items() {
        item.get("path").required().matches(names::RELATIVE_PATH);
        item.get("mode").within(0..=0o777);
    }
}
