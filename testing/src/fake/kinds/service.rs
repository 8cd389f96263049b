//! Services, and the allocation of their cluster IPs.

use serde_json::{Value, json};

use super::{
    metadata,
    strategy::{NameRule, Strategy},
};
use crate::fake::base::{Causes, Json};

pub(super) struct Service;

impl Strategy for Service {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        spec.set_default("type", "ClusterIP");
        spec.set_default("sessionAffinity", "None");
        if spec["type"] != "ExternalName" {
            spec.set_default("internalTrafficPolicy", "Cluster");
        }
        for port in spec.items_mut("ports") {
            port.set_default("protocol", "TCP");
            port.set_default("targetPort", port["port"].clone());
        }
        Ok(())
    }

    fn update_creates(&self) -> bool {
        true
    }

    fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value, serial: u64) {
        value.at("status").set_default("loadBalancer", json!({}));
        allocate_address(old, value.at("spec"), serial);
    }

    fn name_rule(&self) -> NameRule {
        NameRule::Identifier
    }

    fn validate_spec(&self, old: Option<&Value>, new: &Value, causes: &mut Causes) {
        let spec = &new["spec"];
        let ports = spec["ports"].items();
        if ports.is_empty() && spec["clusterIP"] != "None" && spec["type"] != "ExternalName" {
            causes.required("spec.ports");
        }
        for (index, port) in ports.iter().enumerate() {
            if ports.len() > 1 && port["name"].text().is_empty() {
                causes.required(&format!("spec.ports[{index}].name"));
            }
            if !matches!(port["port"].as_i64(), Some(1..=65535)) {
                causes.invalid(
                    &format!("spec.ports[{index}].port"),
                    &port["port"],
                    "must be between 1 and 65535",
                );
            }
        }
        metadata::labels("spec.selector", &spec["selector"], causes);
        let before = old
            .map(|old| &old["spec"]["clusterIP"])
            .filter(|address| !address.is_null());
        if spec["type"] != "ExternalName"
            && before.is_some_and(|before| *before != spec["clusterIP"])
        {
            causes.invalid(
                "spec.clusterIPs[0]",
                &spec["clusterIPs"],
                "may not change once set",
            );
        }
    }

    fn delete_returns_object(&self) -> bool {
        true
    }
}

fn allocate_address(old: Option<&Value>, spec: &mut Value, serial: u64) {
    if spec["type"] == "ExternalName" {
        return;
    }
    if spec["clusterIP"].text().is_empty() {
        // An update that leaves the address out keeps the one that the Service has.
        let address = match old.and_then(|old| old["spec"]["clusterIP"].as_str()) {
            Some(kept) => kept.to_owned(),
            None => {
                let [.., a, b, c] = serial.to_be_bytes();
                format!("10.{}.{b}.{c}", 96 + a % 16)
            }
        };
        spec.set("clusterIP", address);
    }
    spec.set("clusterIPs", vec![spec["clusterIP"].clone()]);
    spec.set_default("ipFamilies", vec!["IPv4"]);
    spec.set_default("ipFamilyPolicy", "SingleStack");
}
