//! PersistentVolumes and the claims on them. Nothing binds the two.

use serde_json::Value;

use super::strategy::Strategy;
use crate::fake::base::{Json, quantity};

pub(super) struct PersistentVolume;

impl Strategy for PersistentVolume {
    fn prepare_for_storage(&self, _old: Option<&Value>, value: &mut Value, _serial: u64) {
        value.at("status").set_default("phase", "Pending");
    }

    fn delete_returns_object(&self) -> bool {
        true
    }
}

pub(super) struct PersistentVolumeClaim;

impl Strategy for PersistentVolumeClaim {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        spec.set_default("volumeMode", "Filesystem");
        if let Some(resources) = spec.get_mut("resources") {
            quantity::canonicalize(resources, "requests")?;
        }
        Ok(())
    }

    fn prepare_for_storage(&self, _old: Option<&Value>, value: &mut Value, _serial: u64) {
        value.at("status").set_default("phase", "Pending");
    }

    fn delete_returns_object(&self) -> bool {
        true
    }
}
