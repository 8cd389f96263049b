//! What the replicas of one Deployment have in common, as pieces of JSON ready to be joined.

use std::collections::BTreeSet;

use super::put;
use super::random::Random;

pub(super) struct Template {
    pub(super) number: u64,
    /// The name of the ReplicaSet.
    pub(super) owner: String,
    pub(super) owner_uid: String,
    /// The fields `labels`, `annotations` and `ownerReferences`.
    pub(super) metadata: String,
    pub(super) containers: Vec<Container>,
    /// The members of `f:containers` in `managedFields`.
    pub(super) managed_containers: String,
}

pub(super) struct Container {
    pub(super) name: &'static str,
    /// The fields of its spec that come before `volumeMounts`.
    pub(super) spec: String,
    pub(super) probe_port: u64,
    /// The fields `image` and `imageID` of its status.
    pub(super) images: String,
    managed: String,
}

pub(super) const MOUNT_PATH: &str = "/var/run/secrets/app";

impl Template {
    pub(super) fn new(number: u64) -> Self {
        let mut random = Random::new(&[1, number]);
        let app = format!("{}-{number}", random.distinct_words(2..=2).join("-"));
        let hash = random.name_ending(10);
        let owner_uid = random.uid();
        let owner = format!("{app}-{hash}");

        let mut metadata = String::new();
        put!(
            metadata,
            r#""labels":{{"app.kubernetes.io/name":"{app}","pod-template-hash":"{hash}","#
        );
        put!(
            metadata,
            r#""tier":"{}"}},"annotations":{{"checksum/config":"{}","#,
            random.word(),
            random.hex(64)
        );
        metadata.push_str(
            r#""prometheus.io/scrape":"true"},"ownerReferences":[{"apiVersion":"apps/v1","#,
        );
        put!(
            metadata,
            r#""kind":"ReplicaSet","name":"{owner}","uid":"{owner_uid}","#
        );
        metadata.push_str(r#""controller":true,"blockOwnerDeletion":true}]"#);

        // A third have a sidecar.
        let count = if random.number(1..=3) == 1 { 2 } else { 1 };
        let names = random.distinct_words(count..=count);
        let containers: Vec<_> = names
            .into_iter()
            .map(|name| Container::new(name, &mut random))
            .collect();
        let managed_containers = join(containers.iter().map(|container| container.managed.clone()));
        Self {
            number,
            owner,
            owner_uid,
            metadata,
            containers,
            managed_containers,
        }
    }
}

impl Container {
    fn new(name: &'static str, random: &mut Random) -> Self {
        let repository = format!("registry.example.com/{}/{name}", random.word());
        let image = format!("{repository}:{}", random.hex(8));
        let flags = random.distinct_words(0..=4);
        let port = random.number(1024..=9999);
        let variables: BTreeSet<_> = (0..random.number(2..=10))
            .map(|_| random.distinct_words(2..=2).join("_").to_uppercase())
            .collect();

        let mut spec = format!(r#""name":"{name}","image":"{image}","#);
        if !flags.is_empty() {
            let args = join(
                flags
                    .iter()
                    .map(|flag| format!(r#""--{flag}={}""#, random.number(1..=9999))),
            );
            put!(spec, r#""args":[{args}],"#);
        }
        let variable = |name| {
            format!(
                r#"{{"name":"{name}","value":"{}-{}"}}"#,
                random.word(),
                random.hex(6)
            )
        };
        let env = join(variables.iter().map(variable));
        put!(
            spec,
            r#""ports":[{{"name":"{name}","containerPort":{port},"protocol":"TCP"}}],"env":[{env}],"#
        );
        let limit = memory(random.number(16..=64) * 64);
        let request = memory(random.number(1..=16) * 64);
        let cpu = cpu(random.number(1..=20) * 50);
        put!(spec, r#""resources":{{"limits":{{"memory":"{limit}"}},"#);
        put!(
            spec,
            r#""requests":{{"cpu":"{cpu}","memory":"{request}"}}}}"#
        );

        let images = format!(
            r#""image":"{image}","imageID":"{repository}@sha256:{}""#,
            random.hex(64)
        );
        let managed = managed_fields(name, !flags.is_empty(), &variables, port);
        Self {
            name,
            spec,
            probe_port: random.number(1024..=9999),
            images,
            managed,
        }
    }
}

fn managed_fields(name: &str, has_args: bool, variables: &BTreeSet<String>, port: u64) -> String {
    let mut out = format!(r#""k:{{\"name\":\"{name}\"}}":{{".":{{}},"#);
    if has_args {
        out.push_str(r#""f:args":{},"#);
    }
    out.push_str(r#""f:env":{".":{}"#);
    for variable in variables {
        put!(
            out,
            r#","k:{{\"name\":\"{variable}\"}}":{{".":{{}},"f:name":{{}},"f:value":{{}}}}"#
        );
    }
    out.push_str(r#"},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:ports":{".":{},"#);
    put!(
        out,
        r#""k:{{\"containerPort\":{port},\"protocol\":\"TCP\"}}":"#
    );
    out.push_str(concat!(
        r#"{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"#,
        r#""f:readinessProbe":{".":{},"f:failureThreshold":{},"#,
        r#""f:httpGet":{".":{},"f:path":{},"f:port":{},"f:scheme":{}},"#,
        r#""f:periodSeconds":{},"f:successThreshold":{},"f:timeoutSeconds":{}},"#,
        r#""f:resources":{".":{},"f:limits":{".":{},"f:memory":{}},"f:requests":{".":{},"f:cpu":{},"f:memory":{}}},"#,
        r#""f:terminationMessagePath":{},"f:terminationMessagePolicy":{},"f:volumeMounts":{".":{},"#,
    ));
    put!(out, r#""k:{{\"mountPath\":\"{MOUNT_PATH}\"}}":"#);
    out.push_str(r#"{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}}}}"#);
    out
}

// The API server stores a quantity in its shortest form.
fn memory(mib: u64) -> String {
    if mib.is_multiple_of(1024) {
        format!("{}Gi", mib / 1024)
    } else {
        format!("{mib}Mi")
    }
}

fn cpu(millis: u64) -> String {
    if millis.is_multiple_of(1000) {
        (millis / 1000).to_string()
    } else {
        format!("{millis}m")
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(",")
}
