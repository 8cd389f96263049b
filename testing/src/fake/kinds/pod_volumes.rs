//! Validation of the volumes of a pod.

use super::volume;
use crate::fake::base::{Check, Json, Reason, names};

/// The fields without which a source names nothing.
const REQUIRED: &[(&str, &[&str])] = &[
    ("awsElasticBlockStore", &["volumeID"]),
    ("azureDisk", &["diskName", "diskURI"]),
    ("azureFile", &["secretName", "shareName"]),
    ("cephfs", &["monitors"]),
    ("cinder", &["volumeID"]),
    ("configMap", &["name"]),
    ("csi", &["driver"]),
    ("ephemeral", &["volumeClaimTemplate"]),
    ("flexVolume", &["driver"]),
    ("gcePersistentDisk", &["pdName"]),
    ("glusterfs", &["endpoints", "path"]),
    ("hostPath", &["path"]),
    ("iscsi", &["targetPortal", "iqn"]),
    ("local", &["path"]),
    ("nfs", &["server", "path"]),
    ("persistentVolumeClaim", &["claimName"]),
    ("rbd", &["monitors", "image"]),
    ("secret", &["secretName"]),
];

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
        source(&volume);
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

/// The source in a pod's volume, or in the spec of a PersistentVolume.
pub(super) fn source(volume: &Check<'_>) {
    for (key, fields) in REQUIRED {
        if let Some(source) = volume.find(key) {
            for field in *fields {
                source.get(field).required();
            }
        }
    }
    volume.get("hostPath.type").one_of(&[
        "BlockDevice",
        "CharDevice",
        "Directory",
        "DirectoryOrCreate",
        "File",
        "FileOrCreate",
        "Socket",
    ]);
    if let Some(path) = volume.find("nfs.path")
        && !path.text().starts_with('/')
    {
        path.invalid("must be an absolute path");
    }
}

fn files(source: &Check<'_>) {
    source.get("defaultMode").within(0..=0o777);
    for item in source.get("items").items() {
        item.get("path").required().matches(names::RELATIVE_PATH);
        item.get("mode").within(0..=0o777);
    }
}
