//! Validation of a container.

use std::collections::BTreeSet;

use crate::fake::base::{Check, Json, Reason, names, quantity};

pub(super) const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];
const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];

/// Whether a resource is one such as `nvidia.com/gpu`, which comes in whole units and is never
/// overcommitted.
pub(crate) fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

/// `volumes` are the names that it may mount.
pub(super) fn validate(container: &Check<'_>, volumes: &BTreeSet<&str>) {
    container.get("name").required().matches(names::LABEL);
    container.get("image").required();
    container
        .get("imagePullPolicy")
        .one_of(&["Always", "IfNotPresent", "Never"]);
    container
        .get("terminationMessagePolicy")
        .one_of(&["FallbackToLogsOnError", "File"]);
    ports(&container.get("ports"));
    container
        .get("env")
        .items()
        .for_each(|each| variable(&each));
    for source in container.get("envFrom").items() {
        source.exactly_one("source", &["configMapRef", "secretRef"]);
    }
    mounts(&container.get("volumeMounts"), volumes);
    resources(&container.get("resources"));
    for key in PROBES {
        if let Some(given) = container.find(key) {
            probe(&given, key != "readinessProbe");
        }
    }
    for key in ["lifecycle.postStart", "lifecycle.preStop"] {
        if let Some(hook) = container.find(key) {
            handler(&hook, "sleep");
        }
    }
    if let Some(context) = container.find("securityContext") {
        security_context(&context);
    }
}

pub(super) fn validate_init(container: &Check<'_>) {
    if container.value["restartPolicy"] != "Always" {
        for key in PROBES.into_iter().chain(["lifecycle"]) {
            container
                .get(key)
                .forbidden("may not be set for init containers without restartPolicy=Always");
        }
    }
}

fn ports(ports: &Check<'_>) {
    ports.unique("name");
    for port in ports.items() {
        port.get("name").matches(names::PORT_NAME);
        match port.get("containerPort") {
            number if *number.value == 0 => number.refuse(Reason::Required, ""),
            number => number.port(),
        }
        port.get("hostPort").port();
        port.get("protocol").one_of(PROTOCOLS);
    }
}

fn variable(variable: &Check<'_>) {
    let name = variable.get("name");
    if !name
        .required()
        .text()
        .chars()
        .all(|c| matches!(c, ' '..='~') && c != '=')
    {
        name.invalid("must consist only of printable ASCII characters other than '='");
    }
    let Some(source) = variable.find("valueFrom") else {
        return;
    };
    match source.value.members().count() {
        0 => source.refuse(Reason::Invalid, "\"\": must specify one source"),
        _ if variable.get("value").is_set() => {
            source.refuse(
                Reason::Invalid,
                "\"\": may not be specified when `value` is not empty",
            );
        }
        1 => {}
        _ => source.refuse(
            Reason::Invalid,
            "\"\": may not have more than one field specified at a time",
        ),
    }
    for key in ["configMapKeyRef", "secretKeyRef"] {
        if let Some(reference) = source.find(key) {
            let name = reference.get("name");
            name.check_text(name.text(), names::SUBDOMAIN);
            reference.get("key").required().matches(names::CONFIG_KEY);
        }
    }
    if let Some(reference) = source.find("fieldRef") {
        let path = reference.get("fieldPath");
        let is_entry = |map| path.text().starts_with(map) && path.text().ends_with("']");
        if !is_entry("metadata.labels['") && !is_entry("metadata.annotations['") {
            path.required().one_of(&[
                "metadata.name",
                "metadata.namespace",
                "metadata.uid",
                "spec.nodeName",
                "spec.serviceAccountName",
                "status.hostIP",
                "status.hostIPs",
                "status.podIP",
                "status.podIPs",
            ]);
        }
    }
}

fn mounts(mounts: &Check<'_>, volumes: &BTreeSet<&str>) {
    let mut paths = BTreeSet::new();
    for mount in mounts.items() {
        let (name, path) = (mount.get("name"), mount.get("mountPath"));
        if !volumes.contains(name.required().text()) {
            name.refuse(Reason::NotFound, name.value);
        }
        if !paths.insert(path.required().text().to_owned()) {
            path.invalid("must be unique");
        }
        mount.get("subPath").matches(names::RELATIVE_PATH);
        mount
            .get("mountPropagation")
            .one_of(&["Bidirectional", "HostToContainer", "None"]);
    }
}

fn resources(resources: &Check<'_>) {
    let (limits, requests) = (resources.get("limits"), resources.get("requests"));
    for (name, amount) in limits.entries().chain(requests.entries()) {
        let is_standard = matches!(name, "cpu" | "memory" | "ephemeral-storage")
            || name.starts_with("hugepages-");
        amount.check_text(name, names::QUALIFIED);
        if !is_standard && !name.contains('/') {
            amount.refuse(
                Reason::Invalid,
                format_args!("{name:?}: must be a standard resource for containers"),
            );
        }
        if quantity::amount(amount.value) < 0 {
            amount.invalid("must be greater than or equal to 0");
        }
        if is_extended(name) && quantity::amount(amount.value) % quantity::ONE != 0 {
            amount.invalid("must be an integer");
        }
    }
    for (name, request) in requests.value.members() {
        let limit = &limits.value[name];
        let is_exact = is_extended(name) || name.starts_with("hugepages-");
        let (asked, allowed) = (quantity::amount(request), quantity::amount(limit));
        let refuse = |relation: &str| {
            requests.refuse(
                Reason::Invalid,
                format_args!(
                    "{request}: must be {relation} {name} limit of {}",
                    limit.text()
                ),
            );
        };
        if limit.is_null() {
            if is_exact {
                limits.refuse(
                    Reason::Required,
                    "Limit must be set for non overcommitable resources",
                );
            }
        } else if is_exact && asked != allowed {
            refuse("equal to");
        } else if asked > allowed {
            refuse("less than or equal to");
        }
    }
}

fn probe(probe: &Check<'_>, restarts: bool) {
    handler(probe, "grpc");
    for key in [
        "initialDelaySeconds",
        "timeoutSeconds",
        "periodSeconds",
        "successThreshold",
        "failureThreshold",
    ] {
        probe.get(key).at_least(0);
    }
    if restarts && probe.value["successThreshold"] != 1 {
        probe.get("successThreshold").invalid("must be 1");
    }
}

/// Probes and hooks each have one `further` type of handler.
fn handler(handler: &Check<'_>, further: &str) {
    handler.exactly_one("handler type", &["exec", "httpGet", "tcpSocket", further]);
    if let Some(exec) = handler.find("exec") {
        exec.get("command").required();
    }
    for key in ["httpGet.port", "tcpSocket.port", "grpc.port"] {
        handler.get(key).port();
    }
    handler.get("httpGet.scheme").one_of(&["HTTP", "HTTPS"]);
}

/// That of a container or of a pod.
pub(super) fn security_context(context: &Check<'_>) {
    for key in ["runAsUser", "runAsGroup", "fsGroup"] {
        context.get(key).within(0..=i32::MAX.into());
    }
    if let Some(profile) = context.find("seccompProfile") {
        profile
            .get("type")
            .required()
            .one_of(&["Localhost", "RuntimeDefault", "Unconfined"]);
    }
    if context.value["allowPrivilegeEscalation"] == false && context.value["privileged"] == true {
        context.refuse(
            Reason::Invalid,
            "cannot set `allowPrivilegeEscalation` to false and `privileged` to true",
        );
    }
}
