//! A reference pod exactly as kube-apiserver returns it, with the defaults and `managedFields` that
//! it adds. A test in `load` holds this against a real server.

use super::placement::{REPLICAS, namespace};
use super::put;
use super::random::{Random, name_letter};
use super::template::{MOUNT_PATH, Template};
use super::text::{EPOCH, time, write_array};

/// The field managers of the spec and of the status.
pub(super) const CREATOR: &str = "kube-controller-manager";
pub(super) const KUBELET: &str = "kubelet";

const CONDITIONS: [&str; 5] = [
    "PodReadyToStartContainers",
    "Initialized",
    "Ready",
    "ContainersReady",
    "PodScheduled",
];

pub(super) fn name(template: &Template, number: u64) -> String {
    let ending = Random::new(&[2, number]).name_ending(4);
    // Among a million pods, five random letters would let two replicas collide.
    format!(
        "{}-{ending}{}",
        template.owner,
        name_letter(template.number * REPLICAS + number % REPLICAS)
    )
}

/// What sets one replica apart from the others.
struct Replica<'a> {
    template: &'a Template,
    volume: String,
    node: u64,
    ip: String,
    created: u64,
}

/// Appends the fields `metadata`, `spec` and `status`.
pub(super) fn write_fields(out: &mut String, template: &Template, number: u64, version: u64) {
    let mut random = Random::new(&[3, number]);
    let replica = Replica {
        template,
        volume: format!("kube-api-access-{}", random.name_ending(5)),
        node: random.number(0..=999),
        ip: format!(
            "198.18.{}.{}",
            random.number(0..=255),
            random.number(1..=254)
        ),
        created: EPOCH + random.number(0..=3_000_000),
    };
    put!(
        out,
        r#""metadata":{{"name":"{}","generateName":"{}-","#,
        name(template, number),
        template.owner
    );
    put!(
        out,
        r#""namespace":"{}","uid":"{}","resourceVersion":"{version}","#,
        namespace(number),
        random.uid()
    );
    put!(
        out,
        r#""generation":1,"creationTimestamp":"{}",{},"#,
        time(replica.created),
        template.metadata
    );
    replica.write_managed_fields(out);
    out.push_str("},");
    replica.write_spec(out);
    out.push(',');
    // Each version has its own status, as if the containers had restarted.
    replica.write_status(out, &mut Random::new(&[4, number, version]));
}

impl Replica<'_> {
    fn write_managed_fields(&self, out: &mut String) {
        let Self {
            template,
            volume,
            ip,
            ..
        } = self;
        let open_entry = |out: &mut String, manager, at| {
            put!(
                out,
                r#"{{"manager":"{manager}","operation":"Update","apiVersion":"v1","time":"{}","#,
                time(at)
            );
            out.push_str(r#""fieldsType":"FieldsV1","fieldsV1":{"#);
        };
        out.push_str(r#""managedFields":["#);
        open_entry(out, CREATOR, self.created);
        out.push_str(concat!(
            r#""f:metadata":{"f:annotations":{".":{},"f:checksum/config":{},"f:prometheus.io/scrape":{}},"#,
            r#""f:generateName":{},"#,
            r#""f:labels":{".":{},"f:app.kubernetes.io/name":{},"f:pod-template-hash":{},"f:tier":{}},"#,
        ));
        put!(
            out,
            r#""f:ownerReferences":{{".":{{}},"k:{{\"uid\":\"{}\"}}":{{}}}}}},"#,
            template.owner_uid
        );
        put!(
            out,
            r#""f:spec":{{"f:containers":{{{}}},"#,
            template.managed_containers
        );
        out.push_str(concat!(
            r#""f:dnsPolicy":{},"f:enableServiceLinks":{},"f:nodeName":{},"f:restartPolicy":{},"f:schedulerName":{},"#,
            r#""f:securityContext":{},"f:terminationGracePeriodSeconds":{},"f:volumes":{".":{},"#,
        ));
        put!(out, r#""k:{{\"name\":\"{volume}\"}}":"#);
        out.push_str(
            r#"{".":{},"f:name":{},"f:projected":{".":{},"f:defaultMode":{},"f:sources":{}}}}}}},"#,
        );

        open_entry(out, KUBELET, self.created + 30);
        out.push_str(r#""f:status":{"f:conditions":{".":{}"#);
        let mut conditions = CONDITIONS;
        conditions.sort_unstable();
        for condition in conditions {
            put!(out, r#","k:{{\"type\":\"{condition}\"}}":"#);
            out.push_str(r#"{".":{},"f:lastProbeTime":{},"f:lastTransitionTime":{},"f:status":{},"f:type":{}}"#);
        }
        out.push_str(r#"},"f:containerStatuses":{},"f:hostIP":{},"f:phase":{},"f:podIP":{},"f:podIPs":{".":{},"#);
        put!(out, r#""k:{{\"ip\":\"{ip}\"}}":"#);
        out.push_str(r#"{".":{},"f:ip":{}}},"f:startTime":{}}},"subresource":"status"}]"#);
    }

    fn write_spec(&self, out: &mut String) {
        let Self {
            template,
            volume,
            node,
            ..
        } = self;
        put!(out, r#""spec":{{"volumes":[{{"name":"{volume}","#);
        out.push_str(r#""projected":{"sources":[{"configMap":{"name":"kube-root-ca.crt"}}],"defaultMode":420}}],"#);
        write_array(out, "containers", &template.containers, |out, container| {
            put!(
                out,
                r#"{},"volumeMounts":[{{"name":"{volume}","#,
                container.spec
            );
            put!(out, r#""readOnly":true,"mountPath":"{MOUNT_PATH}"}}],"#);
            put!(
                out,
                r#""readinessProbe":{{"httpGet":{{"path":"/ready","port":{},"#,
                container.probe_port
            );
            out.push_str(concat!(
                r#""scheme":"HTTP"},"timeoutSeconds":1,"periodSeconds":10,"successThreshold":1,"failureThreshold":3},"#,
                r#""terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File","#,
                r#""imagePullPolicy":"IfNotPresent""#,
            ));
        });
        out.push_str(r#","restartPolicy":"Always","terminationGracePeriodSeconds":30,"dnsPolicy":"ClusterFirst","#);
        put!(
            out,
            r#""nodeName":"node-{node:04}","securityContext":{{}},"schedulerName":"default-scheduler","#
        );
        write_array(
            out,
            "tolerations",
            &["not-ready", "unreachable"],
            |out, taint| {
                put!(out, r#""key":"node.kubernetes.io/{taint}","#);
                out.push_str(r#""operator":"Exists","effect":"NoExecute","tolerationSeconds":300"#);
            },
        );
        out.push_str(
            r#","priority":0,"enableServiceLinks":true,"preemptionPolicy":"PreemptLowerPriority"}"#,
        );
    }

    fn write_status(&self, out: &mut String, random: &mut Random) {
        let Self {
            template, node, ip, ..
        } = self;
        let soon = |random: &mut Random| time(self.created + random.number(0..=29));
        out.push_str(r#""status":{"phase":"Running","#);
        write_array(out, "conditions", &CONDITIONS, |out, condition| {
            put!(
                out,
                r#""type":"{condition}","status":"True","lastProbeTime":null,"#
            );
            put!(out, r#""lastTransitionTime":"{}""#, soon(random));
        });
        put!(
            out,
            r#","hostIP":"192.0.2.{}","podIP":"{ip}","podIPs":[{{"ip":"{ip}"}}],"#,
            1 + node % 250
        );
        put!(out, r#""startTime":"{}","#, soon(random));
        write_array(
            out,
            "containerStatuses",
            &template.containers,
            |out, container| {
                put!(
                    out,
                    r#""name":"{}","state":{{"running":{{"startedAt":"{}"}}}},"#,
                    container.name,
                    soon(random)
                );
                let restarts = random.number(0..=4).saturating_sub(2);
                put!(
                    out,
                    r#""lastState":{{}},"ready":true,"restartCount":{restarts},{},"#,
                    container.images
                );
                put!(
                    out,
                    r#""containerID":"containerd://{}","started":true"#,
                    random.hex(64)
                );
            },
        );
        out.push_str(r#","qosClass":"Burstable"}"#);
    }
}
