//! Services. `server::addresses` gives them their cluster IPs and node ports.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{container::PROTOCOLS, metadata, strategy::Strategy};
use crate::fake::base::{Check, Json, Reason, names};

pub(crate) fn has_cluster_ip(spec: &Value) -> bool {
    spec["type"] != "ExternalName"
}

pub(crate) fn has_node_ports(spec: &Value) -> bool {
    spec["type"] == "NodePort" || spec["type"] == "LoadBalancer"
}

pub(crate) fn has_health_check(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local"
}

/// Whether traffic from outside the cluster reaches it.
pub(super) fn is_exposed(spec: &Value) -> bool {
    has_node_ports(spec) || (spec["type"] == "ClusterIP" && !spec["externalIPs"].is_null())
}

/// The cluster IP and the node ports that no other Service can have, as texts.
pub(crate) fn allocations(spec: &Value) -> impl Iterator<Item = String> {
    let ports = spec["ports"].items().iter().map(|port| &port["nodePort"]);
    let ports = ports
        .chain([&spec["healthCheckNodePort"]])
        .filter_map(Value::as_i64);
    let address = spec["clusterIP"]
        .as_str()
        .filter(|address| *address != "None");
    ports
        .map(|port| port.to_string())
        .chain(address.map(str::to_owned))
}

pub(super) struct Service;

impl Strategy for Service {
    fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value) {
        let spec = value.at("spec");
        if !has_cluster_ip(spec) {
            spec.unset("internalTrafficPolicy");
        }
        if let Some(old) = old.filter(|old| old["spec"] != *spec) {
            drop_what_the_old_type_needed(spec, &old["spec"]);
            if spec["type"] != "LoadBalancer" {
                value.at("status").set("loadBalancer", json!({}));
            }
        }
    }

    fn validate(&self, new: &Check<'_>, old: Option<&Value>) {
        let spec = new.get("spec");
        spec.get("type")
            .one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
        spec.get("sessionAffinity").one_of(&["ClientIP", "None"]);
        spec.get("externalIPs")
            .items()
            .for_each(|address| address.matches(names::IP));
        metadata::labels(&spec.get("selector"));
        ports(&spec);
        address(&spec, old.map(|old| &old["spec"]));

        for key in ["externalTrafficPolicy", "internalTrafficPolicy"] {
            spec.get(key).one_of(&["Cluster", "Local"]);
        }
        if let Some(policy) = spec.find("externalTrafficPolicy")
            && !is_exposed(spec.value)
        {
            policy.invalid("may only be set for externally-accessible services");
        }
        if let Some(port) = spec.find("healthCheckNodePort")
            && !has_health_check(spec.value)
        {
            port.invalid("may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'");
        }
        if spec.value["type"] != "LoadBalancer" {
            for key in [
                "loadBalancerSourceRanges",
                "allocateLoadBalancerNodePorts",
                "loadBalancerClass",
            ] {
                spec.get(key)
                    .forbidden("may only be used when `type` is 'LoadBalancer'");
            }
        }
    }

    fn validate_status(&self, new: &Check<'_>, _old: &Value) {
        let ingress = new.get("status.loadBalancer.ingress");
        if new.value["spec"]["type"] != "LoadBalancer" {
            ingress.forbidden("may only be used when `spec.type` is 'LoadBalancer'");
        }
        ingress
            .items()
            .for_each(|each| each.get("ip").matches(names::IP));
    }
}

/// A change of the type need not clear the fields that the new one forbids.
fn drop_what_the_old_type_needed(spec: &mut Value, old: &Value) {
    type Needs = fn(&Value) -> bool;
    let fields: [(Needs, &[&str]); 4] = [
        (
            has_cluster_ip,
            &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"],
        ),
        (has_health_check, &["healthCheckNodePort"]),
        (
            |spec| spec["type"] == "LoadBalancer",
            &["allocateLoadBalancerNodePorts", "loadBalancerClass"],
        ),
        (is_exposed, &["externalTrafficPolicy"]),
    ];
    for (needs, keys) in fields {
        if needs(old) && !needs(spec) {
            for key in keys {
                if spec[key] == old[key] {
                    spec.unset(key);
                }
            }
        }
    }
    let node_ports = |spec: &Value| -> BTreeSet<_> {
        spec["ports"]
            .items()
            .iter()
            .filter_map(|port| port["nodePort"].as_i64())
            .collect()
    };
    if has_node_ports(old) && !has_node_ports(spec) && node_ports(spec).is_subset(&node_ports(old))
    {
        for port in spec.items_mut("ports") {
            port.unset("nodePort");
        }
    }
}

fn ports(spec: &Check<'_>) {
    let ports = spec.get("ports");
    if has_cluster_ip(spec.value) && spec.value["clusterIP"] != "None" {
        ports.required();
    }
    ports.unique("name");
    let mut seen = BTreeSet::new();
    for port in ports.items() {
        if ports.value.items().len() > 1 {
            port.get("name").required();
        }
        port.get("name").matches(names::LABEL);
        port.get("protocol").one_of(PROTOCOLS);
        port.get("port").port();
        port.get("targetPort").port();
        if spec.value["type"] == "ClusterIP" {
            port.get("nodePort")
                .forbidden("may not be used when `type` is 'ClusterIP'");
        }
        for key in ["port", "nodePort"] {
            let number = &port.value[key];
            if !number.is_null()
                && !seen.insert((key, number.int(), port.value["protocol"].to_string()))
            {
                port.refuse(Reason::Duplicate, format_args!("{key} {number}"));
            }
        }
    }
}

fn address(spec: &Check<'_>, old: Option<&Value>) {
    if !has_cluster_ip(spec.value) {
        let name = spec.get("externalName");
        if name.required().is_set() {
            name.check_text(name.text().trim_end_matches('.'), names::SUBDOMAIN);
        }
        for key in ["clusterIPs", "ipFamilies", "ipFamilyPolicy"] {
            spec.get(key)
                .forbidden("may not be set for ExternalName services");
        }
        return;
    }
    let first = spec.renamed("clusterIPs[0]", &spec.value["clusterIPs"][0]);
    if *first.value != spec.value["clusterIP"] {
        spec.get("clusterIPs")
            .invalid("first value must match `clusterIP`");
    }
    if first.text() != "None" {
        first.matches(names::IP);
    } else if has_node_ports(spec.value) {
        first.invalid("may not be set to 'None' for NodePort and LoadBalancer services");
    }
    if old
        .and_then(|old| old.get("clusterIP"))
        .is_some_and(|before| before != first.value)
    {
        first.invalid("may not change once set");
    }
}
