//! Validation of where a volume comes from.

use crate::fake::base::Check;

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

/// The source in a pod's volume, or in the spec of a PersistentVolume.
pub(super) fn validate(volume: &Check<'_>) {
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
