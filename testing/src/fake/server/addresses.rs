//! Gives Services their cluster IPs and node ports.

use std::{collections::BTreeSet, net::Ipv4Addr, ops::RangeInclusive};

use serde_json::{Value, json};

use super::{Part, Write};
use crate::fake::{
    base::{Causes, Failure, Json},
    kinds::service::{allocations, has_cluster_ip, has_health_check, has_node_ports},
    storage::Storage,
};

/// 10.96.0.0/12, without its first and last address.
const CLUSTER_IPS: RangeInclusive<u32> = 0x0a60_0001..=0x0a6f_fffe;
const NODE_PORTS: RangeInclusive<u32> = 30_000..=32_767;

pub(super) fn allocate(
    storage: &Storage,
    write: &Write,
    old: Option<&Value>,
    service: &mut Value,
) -> Result<(), Failure> {
    let old = old.map_or(&Value::Null, |old| &old["spec"]);
    let mut allocator = Allocator {
        storage,
        own: allocations(old).collect(),
        is_seed: write.part == Part::Whole,
        causes: Causes::default(),
    };
    let spec = service.at("spec");
    if !old.is_null() {
        keep_allocated(spec, old);
    }
    if has_cluster_ip(spec) {
        allocator.families(spec, old);
        allocator.cluster_ip(spec);
    } else if let Some(address) = spec.get("clusterIP").cloned() {
        spec.set_default("clusterIPs", vec![address]);
    }
    if has_node_ports(spec) {
        allocator.node_ports(spec)?;
    }
    if allocator.causes.is_empty() {
        return Ok(());
    }
    Err(allocator
        .causes
        .into_failure("", "Service", service["metadata"]["name"].text()))
}

/// An update that leaves out what was allocated keeps it.
fn keep_allocated(spec: &mut Value, old: &Value) {
    if has_cluster_ip(spec) && has_cluster_ip(old) {
        for key in ["clusterIP", "clusterIPs"] {
            spec.set_default(key, old[key].clone());
        }
    }
    // A client that knows only the older field changes both.
    if spec["clusterIP"] != old["clusterIP"] && spec["clusterIPs"] == old["clusterIPs"] {
        spec.unset("clusterIPs");
    }
    if has_health_check(spec) && has_health_check(old) {
        spec.set_default("healthCheckNodePort", old["healthCheckNodePort"].clone());
    }
    if allocates_ports(spec) && allocates_ports(old) {
        let asked: BTreeSet<_> = spec["ports"]
            .items()
            .iter()
            .map(|port| port["nodePort"].int())
            .collect();
        for port in spec.items_mut("ports") {
            let before = old["ports"]
                .items()
                .iter()
                .find(|before| before["name"] == port["name"]);
            if let Some(number) = before.and_then(|before| before["nodePort"].as_i64())
                && !asked.contains(&number)
            {
                port.set_default("nodePort", number);
            }
        }
    }
}

fn allocates_ports(spec: &Value) -> bool {
    spec["type"] == "NodePort"
        || (spec["type"] == "LoadBalancer" && spec["allocateLoadBalancerNodePorts"] != false)
}

struct Allocator<'a> {
    storage: &'a Storage,
    /// What the Service has already.
    own: BTreeSet<String>,
    /// A seed may come from a cluster with other ranges.
    is_seed: bool,
    causes: Causes,
}

impl Allocator<'_> {
    /// The cluster has IPv4 only, which does not concern a Service without addresses or pods.
    fn families(&self, spec: &mut Value, old: &Value) {
        let is_unbound = spec["clusterIP"] == "None" && spec["selector"].is_null();
        let usual = if is_unbound {
            "RequireDualStack"
        } else {
            "SingleStack"
        };
        spec.set_default(
            "ipFamilyPolicy",
            old["ipFamilyPolicy"].as_str().unwrap_or(usual),
        );
        spec.set_default("ipFamilies", vec!["IPv4"]);
        let (policy, families) = (&spec["ipFamilyPolicy"], &spec["ipFamilies"]);
        if is_unbound {
            if policy != "SingleStack" && families.items().len() == 1 {
                let other = if families[0] == "IPv4" {
                    "IPv6"
                } else {
                    "IPv4"
                };
                spec.push("ipFamilies", other);
            }
        } else if policy == "RequireDualStack" && !self.is_seed {
            self.causes.invalid(
                "spec.ipFamilyPolicy",
                policy,
                "this cluster is not configured for dual-stack services",
            );
        } else if *families != json!(["IPv4"]) && !self.is_seed {
            self.causes.invalid(
                "spec.ipFamilies",
                families,
                "not configured on this cluster",
            );
        }
    }

    fn cluster_ip(&mut self, spec: &mut Value) {
        if spec["clusterIP"].is_null() && spec["clusterIPs"].is_null() {
            let spell = |address| Ipv4Addr::from_bits(address).to_string();
            let address = self.find_free(CLUSTER_IPS, spell).map(spell);
            spec.set("clusterIP", address);
        } else if let Ok(address) = spec["clusterIP"].text().parse::<Ipv4Addr>()
            && let Some(why) = self.problem(
                &address.to_string(),
                CLUSTER_IPS.contains(&address.to_bits()),
            )
        {
            let why = format!(
                "failed to allocate IP {address}: provided IP {why}. The range of valid IPs is 10.96.0.0/12"
            );
            self.causes
                .invalid("spec.clusterIPs", &json!([address.to_string()]), why);
        }
        spec.set_default("clusterIPs", vec![spec["clusterIP"].clone()]);
    }

    fn node_ports(&mut self, spec: &mut Value) -> Result<(), Failure> {
        for (index, port) in spec["ports"].items().iter().enumerate() {
            self.claim_port(&format!("spec.ports[{index}].nodePort"), &port["nodePort"]);
        }
        self.claim_port("spec.healthCheckNodePort", &spec["healthCheckNodePort"]);
        if allocates_ports(spec) {
            let ports = spec.items_mut("ports");
            for index in 0..ports.len() {
                // The protocols of one port share a node port.
                let mut twins = ports
                    .iter()
                    .filter(|other| other["port"] == ports[index]["port"]);
                if ports[index]["nodePort"].is_null() {
                    let shared = twins.find_map(|twin| twin.get("nodePort").cloned());
                    let number = shared.map_or_else(|| self.free_port(), Ok)?;
                    ports[index].set("nodePort", number);
                }
            }
        }
        if has_health_check(spec) && spec["healthCheckNodePort"].is_null() {
            spec.set("healthCheckNodePort", self.free_port()?);
        }
        Ok(())
    }

    fn claim_port(&mut self, field: &str, port: &Value) {
        let Some(number) = port.as_i64() else { return };
        let is_in_range = u32::try_from(number).is_ok_and(|number| NODE_PORTS.contains(&number));
        if let Some(why) = self.problem(&number.to_string(), is_in_range) {
            self.causes.invalid(
                field,
                port,
                format_args!("provided port {why}. The range of valid ports is 30000-32767"),
            );
        }
        self.own.insert(number.to_string());
    }

    fn free_port(&mut self) -> Result<Value, Failure> {
        let port = self.find_free(NODE_PORTS, |port| port.to_string());
        let port =
            port.ok_or_else(|| Failure::new(500, "failed to allocate a nodePort: range is full"))?;
        self.own.insert(port.to_string());
        Ok(port.into())
    }

    fn problem(&self, asked: &str, is_in_range: bool) -> Option<&'static str> {
        if self.is_seed || self.own.contains(asked) {
            None
        } else if !is_in_range {
            Some("is not in the valid range")
        } else {
            self.storage
                .is_allocated(asked)
                .then_some("is already allocated")
        }
    }

    /// It starts from the revision, which no earlier Service had, so the first is usually free. The
    /// start of the range, where people choose their own, comes last.
    fn find_free(&self, range: RangeInclusive<u32>, spell: impl Fn(u32) -> String) -> Option<u32> {
        const LEFT_TO_PEOPLE: u32 = 256;
        let (first, last) = range.into_inner();
        let dynamic = first + LEFT_TO_PEOPLE;
        let start = dynamic + (self.storage.next_revision() % u64::from(last - dynamic)) as u32;
        let is_free = |candidate: &u32| {
            let text = spell(*candidate);
            !self.storage.is_allocated(&text) && !self.own.contains(&text)
        };
        (start..=last).chain((first..start).rev()).find(is_free)
    }
}
