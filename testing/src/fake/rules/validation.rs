//! Validation of whole objects. For built-ins it covers the mistakes that controllers tend to make, not every rule.

use serde_json::Value;

use super::{crd, metadata, pod};
use crate::fake::{
    failure::{Causes, Reason},
    json::{Json, lookup},
    server::{Form, Kind, requirement_holds},
};

const DATA_BYTES: usize = 1 << 20;

pub(crate) fn validate(kind: &Kind, old: Option<&Value>, new: &Value) -> Causes {
    let mut found = Causes::default();
    let causes = &mut found;
    metadata::validate(
        kind,
        old.map(|old| &old["metadata"]),
        &new["metadata"],
        causes,
    );
    if let Form::Custom(schema) = &kind.form {
        schema.validate(new, old, &String::new, causes);
    }
    if let Some(old) = old {
        for path in immutable_fields(kind) {
            causes.immutable(path, lookup(old, path), lookup(new, path));
        }
    }
    let spec = &new["spec"];
    match kind.builtin() {
        "ConfigMap" | "Secret" => data(kind, old, new, causes),
        "Event" if !kind.group.is_empty() && old.is_none() => event(new, causes),
        _ if old.is_some_and(|old| old["spec"] == *spec) => {}
        "Pod" => {
            pod::validate_spec("spec", spec, causes);
            if let Some(old) = old {
                pod::validate_update(&old["spec"], spec, causes);
            }
        }
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => {
            selector(spec, causes);
            template("spec.template", &spec["template"], &["Always"], causes);
        }
        "Job" => template(
            "spec.template",
            &spec["template"],
            &["OnFailure", "Never"],
            causes,
        ),
        "CronJob" => {
            const PATH: &str = "spec.jobTemplate.spec.template";
            template(PATH, lookup(new, PATH), &["OnFailure", "Never"], causes);
        }
        "Service" => service(old, spec, causes),
        "Lease"
            if spec["leaseDurationSeconds"]
                .as_i64()
                .is_some_and(|seconds| seconds <= 0) =>
        {
            causes.invalid(
                "spec.leaseDurationSeconds",
                &spec["leaseDurationSeconds"],
                "must be greater than 0",
            );
        }
        "CustomResourceDefinition" => crd::validate(new, causes),
        _ => {}
    }
    found
}

fn immutable_fields(kind: &Kind) -> &'static [&'static str] {
    match kind.builtin() {
        "Deployment" | "DaemonSet" | "ReplicaSet" => &["spec.selector"],
        "StatefulSet" => &[
            "spec.selector",
            "spec.serviceName",
            "spec.volumeClaimTemplates",
            "spec.podManagementPolicy",
        ],
        "Job" => &[
            "spec.selector",
            "spec.template.spec.containers",
            "spec.completionMode",
        ],
        "Secret" => &["type"],
        "RoleBinding" | "ClusterRoleBinding" => &["roleRef"],
        "CustomResourceDefinition" => &[
            "spec.group",
            "spec.scope",
            "spec.names.plural",
            "spec.names.kind",
        ],
        "Event" if !kind.group.is_empty() => &[
            "involvedObject",
            "related",
            "reason",
            "message",
            "type",
            "action",
            "eventTime",
            "reportingInstance",
        ],
        _ => &[],
    }
}

fn data(kind: &Kind, old: Option<&Value>, new: &Value, causes: &mut Causes) {
    let mut size = 0;
    for section in ["data", "binaryData"] {
        for (key, value) in new[section].members() {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
            if key.is_empty() || key.len() > 253 || !key.bytes().all(allowed) {
                let why =
                    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
                causes.invalid(&format!("{section}[{key}]"), &key.as_str().into(), why);
            }
            let encoded = section == "binaryData" || kind.kind == "Secret";
            size += if encoded {
                value.text().trim_end_matches('=').len() * 3 / 4
            } else {
                value.text().len()
            };
        }
    }
    if size > DATA_BYTES {
        let field = if kind.kind == "Secret" { "data" } else { "[]" };
        causes.add(
            Reason::TooLong,
            field,
            format!("may not be more than {DATA_BYTES} bytes"),
        );
    }
    if let Some(old) = old.filter(|old| old["immutable"] == true) {
        for key in ["immutable", "data", "binaryData"]
            .into_iter()
            .filter(|key| old[key] != new[key])
        {
            causes.add(
                Reason::Forbidden,
                key,
                "field is immutable when `immutable` is set",
            );
        }
    }
}

/// The rules of `events.k8s.io`, on the stored form.
fn event(event: &Value, causes: &mut Causes) {
    for key in [
        "eventTime",
        "reportingComponent",
        "reportingInstance",
        "action",
        "reason",
        "type",
    ] {
        if event[key].text().is_empty() {
            causes.required(key);
        }
    }
    for (key, most) in [
        ("reportingInstance", 128),
        ("action", 128),
        ("reason", 128),
        ("message", 1024),
    ] {
        if event[key].text().len() > most {
            causes.invalid(
                key,
                &"".into(),
                format!("can have at most {most} characters"),
            );
        }
    }
    if !matches!(event["type"].text(), "" | "Normal" | "Warning") {
        causes.invalid("type", &event["type"], "must be Normal or Warning");
    }
    if event["series"].is_object() && event["series"]["count"].as_i64().unwrap_or(0) < 2 {
        causes.invalid(
            "series.count",
            &event["series"]["count"],
            "should be at least 2",
        );
    }
}

fn selector(spec: &Value, causes: &mut Causes) {
    let (wanted, expressions) = (
        &spec["selector"]["matchLabels"],
        spec["selector"]["matchExpressions"].items(),
    );
    let labels = &spec["template"]["metadata"]["labels"];
    let holds = |expression: &Value| {
        let values = expression["values"].items().iter().map(Json::text);
        requirement_holds(
            expression["operator"].text(),
            values,
            labels[expression["key"].text()].as_str(),
        )
    };
    if wanted.is_null() && expressions.is_empty() {
        causes.required("spec.selector");
    } else if wanted.members().any(|(key, value)| labels[key] != *value)
        || !expressions.iter().all(holds)
    {
        causes.invalid(
            "spec.template.metadata.labels",
            labels,
            "`selector` does not match template `labels`",
        );
    }
    if spec["replicas"]
        .as_i64()
        .is_some_and(|replicas| replicas < 0)
    {
        causes.invalid(
            "spec.replicas",
            &spec["replicas"],
            "must be greater than or equal to 0",
        );
    }
}

fn template(path: &str, template: &Value, restart_policies: &[&str], causes: &mut Causes) {
    metadata::labels(
        &format!("{path}.labels"),
        &template["metadata"]["labels"],
        causes,
    );
    pod::validate_spec(&format!("{path}.spec"), &template["spec"], causes);
    let policy = &template["spec"]["restartPolicy"];
    if !restart_policies.contains(&policy.text()) {
        let detail = format!("{policy}: supported values: {restart_policies:?}");
        causes.add(
            Reason::NotSupported,
            &format!("{path}.spec.restartPolicy"),
            detail,
        );
    }
}

fn service(old: Option<&Value>, spec: &Value, causes: &mut Causes) {
    let ports = spec["ports"].items();
    if ports.is_empty() && spec["clusterIP"] != "None" && spec["type"] != "ExternalName" {
        causes.required("spec.ports");
    }
    for (index, port) in ports.iter().enumerate() {
        if ports.len() > 1 && port["name"].text().is_empty() {
            causes.required(&format!("spec.ports[{index}].name"));
        }
        if !port["port"]
            .as_i64()
            .is_some_and(|number| (1..=65535).contains(&number))
        {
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
    if spec["type"] != "ExternalName" && before.is_some_and(|before| *before != spec["clusterIP"]) {
        causes.invalid(
            "spec.clusterIPs[0]",
            &spec["clusterIPs"],
            "may not change once set",
        );
    }
}
