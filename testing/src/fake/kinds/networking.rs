//! Validation of Ingresses, NetworkPolicies and the endpoints of Services.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{container::PROTOCOLS, metadata};
use crate::fake::base::{Check, Reason, names};

pub(super) fn ingress(ingress: &Check<'_>) {
    let spec = ingress.get("spec");
    match spec.find("defaultBackend") {
        Some(given) => backend(&given),
        None if spec.get("rules").is_set() => {}
        None => spec.invalid("either `defaultBackend` or `rules` must be specified"),
    }
    spec.get("ingressClassName").matches(names::SUBDOMAIN);
    for rule in spec.get("rules").items() {
        host(&rule.get("host"));
        if let Some(http) = rule.find("http") {
            http.get("paths")
                .required()
                .items()
                .for_each(|each| path(&each));
        }
    }
    for tls in spec.get("tls").items() {
        tls.get("hosts").items().for_each(|each| host(&each));
        tls.get("secretName").matches(names::SUBDOMAIN);
    }
}

fn host(host: &Check<'_>) {
    if host.text().parse::<IpAddr>().is_ok() {
        host.invalid("must be a DNS name, not an IP address");
    } else if host.is_set() {
        host.check_text(host.text().trim_start_matches("*."), names::SUBDOMAIN);
    }
}

fn path(entry: &Check<'_>) {
    let (path, path_type) = (entry.get("path"), entry.get("pathType"));
    path_type
        .required()
        .one_of(&["Exact", "ImplementationSpecific", "Prefix"]);
    let may_be_empty = path_type.text() == "ImplementationSpecific";
    if !path.text().starts_with('/') && (path.is_set() || !may_be_empty) {
        path.invalid("must be an absolute path");
    }
    backend(&entry.get("backend"));
}

fn backend(backend: &Check<'_>) {
    if backend.get("service").is_set() == backend.get("resource").is_set() {
        backend.refuse(Reason::Invalid, "must have either a resource or a service");
    }
    if let Some(service) = backend.find("service") {
        service.get("name").required().matches(names::IDENTIFIER);
        service
            .get("port")
            .exactly_one("port name or number", &["name", "number"]);
        service.get("port.name").matches(names::PORT_NAME);
        service.get("port.number").port();
    }
}

pub(super) fn network_policy(policy: &Check<'_>) {
    let spec = policy.get("spec");
    metadata::label_selector(&spec.get("podSelector"));
    spec.get("policyTypes")
        .items()
        .for_each(|each| each.one_of(&["Ingress", "Egress"]));
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.get(direction).items() {
            for port in rule.get("ports").items() {
                port.get("protocol").one_of(PROTOCOLS);
                port.get("port").port();
            }
            rule.get(peers).items().for_each(|each| peer(&each));
        }
    }
}

fn peer(peer: &Check<'_>) {
    let (pods, namespaces) = (peer.get("podSelector"), peer.get("namespaceSelector"));
    metadata::label_selector(&pods);
    metadata::label_selector(&namespaces);
    match (peer.find("ipBlock"), pods.is_set() || namespaces.is_set()) {
        (None, false) => peer.refuse(Reason::Required, "must specify a peer"),
        (None, true) => {}
        (Some(_), true) => peer.forbidden("may not specify both ipBlock and another peer"),
        (Some(block), false) => {
            block.get("cidr").required().matches(names::CIDR);
            block
                .get("except")
                .items()
                .for_each(|each| each.matches(names::CIDR));
        }
    }
}

pub(super) fn endpoints(endpoints: &Check<'_>) {
    for subset in endpoints.get("subsets").items() {
        if !subset.get("addresses").is_set() && !subset.get("notReadyAddresses").is_set() {
            subset.refuse(
                Reason::Required,
                "must specify `addresses` or `notReadyAddresses`",
            );
        }
        for key in ["addresses", "notReadyAddresses"] {
            subset
                .get(key)
                .items()
                .for_each(|address| address.get("ip").required().matches(names::IP));
        }
        subset
            .get("ports")
            .items()
            .for_each(|port| port.get("port").port());
    }
}

pub(super) fn endpoint_slice(slice: &Check<'_>) {
    let family = slice.get("addressType");
    family.required().one_of(&["FQDN", "IPv4", "IPv6"]);
    for endpoint in slice.get("endpoints").items() {
        for address in endpoint.get("addresses").required().items() {
            let fits = match family.text() {
                "IPv4" => address.text().parse::<Ipv4Addr>().is_ok(),
                "IPv6" => address.text().parse::<Ipv6Addr>().is_ok(),
                _ => true,
            };
            if !fits {
                address.invalid(format_args!("must be a valid {} address", family.text()));
            }
        }
    }
    slice.get("ports").unique("name");
}
