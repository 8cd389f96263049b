//! The table of built-in kinds: all that kube-apiserver 1.34 serves by default.

use std::sync::{Arc, LazyLock};

use super::{
    Conversion, Kind, Verbs, apps, autoscaling, batch, config, crd, event, lease, namespace,
    networking, placement, pod, pod_spec, policy, rbac, row::of, service, volume, webhooks,
};
use crate::fake::base::names;

type Row = LazyLock<Arc<Kind>>;

const SPEC_AND_METADATA: &[&str] = &[
    "spec",
    "metadata.labels",
    "metadata.annotations",
    "metadata.finalizers",
    "metadata.ownerReferences",
];

pub(crate) static NAMESPACES: Row = Row::new(|| {
    of("v1", "Namespace")
        .strategy(namespace::Namespace)
        .short("ns")
        .names(names::LABEL)
        .cluster_scoped()
        .status()
        .selectable(&["status.phase"])
        .column("Status", ".status.phase")
        .shared()
});

pub(crate) static NODES: Row = Row::new(|| {
    of("v1", "Node")
        .strategy(placement::Node)
        .short("no")
        .cluster_scoped()
        .status()
        .selectable(&["spec.unschedulable"])
        .column("Ready", ".status.conditions[?(@.type==\"Ready\")].status")
        .shared()
});

pub(crate) static PODS: Row = Row::new(|| {
    of("v1", "Pod")
        .strategy(pod::Pod)
        .short("po")
        .workload()
        .returned_by_delete()
        .status_ignoring(&[
            "spec",
            "metadata.deletionTimestamp",
            "metadata.ownerReferences",
        ])
        .selectable(&[
            "spec.nodeName",
            "spec.restartPolicy",
            "spec.schedulerName",
            "spec.serviceAccountName",
            "spec.hostNetwork",
            "status.phase",
            "status.podIP",
            "status.nominatedNodeName",
        ])
        .column("Status", ".status.phase")
        .column("Node", ".spec.nodeName")
        .shared()
});

pub(crate) static SERVICES: Row = Row::new(|| {
    of("v1", "Service")
        .strategy(service::Service)
        .short("svc")
        .names(names::IDENTIFIER)
        .status()
        .category("all")
        .created_by_update()
        .returned_by_delete()
        .selectable(&["spec.clusterIP", "spec.type"])
        .shared()
});

pub(crate) static CLAIMS: Row = Row::new(|| {
    of("v1", "PersistentVolumeClaim")
        .strategy(volume::PersistentVolumeClaim)
        .short("pvc")
        .status()
        .returned_by_delete()
        .column("Status", ".status.phase")
        .shared()
});

pub(crate) static VOLUMES: Row = Row::new(|| {
    of("v1", "PersistentVolume")
        .strategy(volume::PersistentVolume)
        .short("pv")
        .cluster_scoped()
        .status()
        .returned_by_delete()
        .immutable(&["spec.volumeMode"])
        .column("Status", ".status.phase")
        .shared()
});

pub(crate) static DEPLOYMENTS: Row = Row::new(|| {
    of("apps/v1", "Deployment")
        .strategy(apps::Deployment)
        .short("deploy")
        .workload()
        .scalable()
        .status_ignoring(&["spec", "metadata.labels"])
        .immutable(&["spec.selector"])
        .column("Ready", ".status.readyReplicas")
        .shared()
});

pub(crate) static REPLICA_SETS: Row = Row::new(|| {
    of("apps/v1", "ReplicaSet")
        .validated(apps::replica_set)
        .short("rs")
        .workload()
        .scalable()
        .immutable(&["spec.selector"])
        .column("Ready", ".status.readyReplicas")
        .shared()
});

pub(crate) static STATEFUL_SETS: Row = Row::new(|| {
    of("apps/v1", "StatefulSet")
        .strategy(apps::StatefulSet)
        .short("sts")
        .names(names::LABEL)
        .workload()
        .scalable()
        .column("Ready", ".status.readyReplicas")
        .shared()
});

pub(crate) static DAEMON_SETS: Row = Row::new(|| {
    of("apps/v1", "DaemonSet")
        .strategy(apps::DaemonSet)
        .short("ds")
        .workload()
        .immutable(&["spec.selector"])
        .column("Ready", ".status.numberReady")
        .shared()
});

pub(crate) static REVISIONS: Row = Row::new(|| {
    of("apps/v1", "ControllerRevision")
        .immutable(&["data"])
        .shared()
});

pub(crate) static JOBS: Row = Row::new(|| {
    of("batch/v1", "Job")
        .strategy(batch::Job)
        .workload()
        .immutable(&[
            "spec.selector",
            "spec.completionMode",
            "spec.podFailurePolicy",
            "spec.backoffLimitPerIndex",
            "spec.managedBy",
            "spec.successPolicy",
        ])
        .column("Succeeded", ".status.succeeded")
        .shared()
});

pub(crate) static CRDS: Row = Row::new(|| {
    of("apiextensions.k8s.io/v1", "CustomResourceDefinition")
        .strategy(crd::CustomResourceDefinition)
        .short("crd")
        .short("crds")
        .category("api-extensions")
        .cluster_scoped()
        .status()
        .generation()
        .updated_at_version()
        .immutable(&[
            "spec.group",
            "spec.scope",
            "spec.names.plural",
            "spec.names.kind",
        ])
        .shared()
});

/// The body of every `scale` subresource. It is not served by itself.
pub(crate) static SCALE: Row = Row::new(|| of("autoscaling/v1", "Scale").shared());

/// Every built-in kind. Of two API versions of a kind, the stored one comes first.
pub(crate) fn builtin_kinds() -> Vec<Arc<Kind>> {
    static ALL: LazyLock<Vec<Arc<Kind>>> = LazyLock::new(|| {
        let named = [
            &NAMESPACES,
            &NODES,
            &PODS,
            &SERVICES,
            &CLAIMS,
            &VOLUMES,
            &DEPLOYMENTS,
            &REPLICA_SETS,
            &STATEFUL_SETS,
            &DAEMON_SETS,
            &REVISIONS,
            &JOBS,
            &CRDS,
        ];
        let others = [
            core(),
            scheduling(),
            access(),
            network(),
            storage(),
            extensions(),
        ];
        let others = others.into_iter().flatten().map(Arc::new);
        named
            .into_iter()
            .map(|row| Arc::clone(row))
            .chain(others)
            .collect()
    });
    ALL.clone()
}

fn core() -> Vec<Kind> {
    vec![
        of("v1", "ConfigMap")
            .strategy(config::ConfigMap)
            .short("cm"),
        of("v1", "Secret")
            .strategy(config::Secret)
            .immutable(&["type"])
            .selectable(&["type"])
            .column("Type", ".type"),
        of("v1", "ServiceAccount").short("sa").returned_by_delete(),
        of("v1", "Event")
            .names(names::PATH_SEGMENT)
            .event("involvedObject", "reportingComponent"),
        of("events.k8s.io/v1", "Event")
            .strategy(event::Event)
            .converted(Conversion::Event)
            .event("regarding", "reportingController")
            .immutable(&[
                "involvedObject",
                "related",
                "reason",
                "message",
                "type",
                "action",
                "eventTime",
                "reportingInstance",
            ]),
        of("coordination.k8s.io/v1", "Lease")
            .validated(lease::validate)
            .created_by_update()
            .updated_at_version()
            .column("Holder", ".spec.holderIdentity"),
        of("v1", "LimitRange").short("limits").created_by_update(),
        of("v1", "ResourceQuota")
            .short("quota")
            .status()
            .returned_by_delete(),
        of("v1", "PodTemplate")
            .validated(pod_spec::pod_template)
            .generation()
            .returned_by_delete(),
        of("v1", "ReplicationController")
            .validated(apps::replication_controller)
            .short("rc")
            .workload()
            .scalable(),
        of("v1", "Binding").verbs(Verbs::CreateOnly),
        of("v1", "ComponentStatus")
            .short("cs")
            .cluster_scoped()
            .verbs(Verbs::ReadOnly),
    ]
}

fn scheduling() -> Vec<Kind> {
    let autoscaler = |api_version| {
        of(api_version, "HorizontalPodAutoscaler")
            .validated(autoscaling::validate)
            .short("hpa")
            .status()
            .category("all")
    };
    let resource = |kind| of("resource.k8s.io/v1", kind).returned_by_delete();
    vec![
        autoscaler("autoscaling/v2"),
        autoscaler("autoscaling/v1").converted(Conversion::Autoscaler),
        of("batch/v1", "CronJob")
            .strategy(batch::CronJob)
            .short("cj")
            .workload()
            .column("Schedule", ".spec.schedule"),
        of("policy/v1", "PodDisruptionBudget")
            .strategy(policy::DisruptionBudget)
            .short("pdb")
            .names(names::PATH_SEGMENT)
            .status()
            .generation()
            .updated_at_version(),
        of("scheduling.k8s.io/v1", "PriorityClass")
            .validated(policy::priority_class)
            .short("pc")
            .cluster_scoped()
            .generation()
            .immutable(&["value", "preemptionPolicy"]),
        of("node.k8s.io/v1", "RuntimeClass")
            .validated(policy::runtime_class)
            .cluster_scoped()
            .created_by_update()
            .updated_at_version()
            .immutable(&["handler"]),
        resource("DeviceClass").cluster_scoped().generation(),
        resource("ResourceClaim")
            .status_ignoring(SPEC_AND_METADATA)
            .immutable(&["spec"]),
        resource("ResourceClaimTemplate").immutable(&["spec"]),
        resource("ResourceSlice")
            .cluster_scoped()
            .generation()
            .selectable(&["spec.nodeName", "spec.driver"]),
    ]
}

fn access() -> Vec<Kind> {
    let rbac = |kind| {
        of("rbac.authorization.k8s.io/v1", kind)
            .names(names::PATH_SEGMENT)
            .created_by_update()
    };
    let review = |kind| of("authorization.k8s.io/v1", kind).verbs(Verbs::CreateOnly);
    let identity = |kind| {
        of("authentication.k8s.io/v1", kind)
            .verbs(Verbs::CreateOnly)
            .cluster_scoped()
    };
    vec![
        rbac("Role").validated(rbac::role),
        rbac("ClusterRole").validated(rbac::role).cluster_scoped(),
        rbac("RoleBinding")
            .validated(rbac::binding)
            .immutable(&["roleRef"]),
        rbac("ClusterRoleBinding")
            .validated(rbac::binding)
            .immutable(&["roleRef"])
            .cluster_scoped(),
        review("LocalSubjectAccessReview"),
        review("SelfSubjectAccessReview").cluster_scoped(),
        review("SelfSubjectRulesReview").cluster_scoped(),
        review("SubjectAccessReview").cluster_scoped(),
        identity("SelfSubjectReview"),
        identity("TokenReview"),
        of("certificates.k8s.io/v1", "CertificateSigningRequest")
            .short("csr")
            .names(names::PATH_SEGMENT)
            .cluster_scoped()
            .status()
            .selectable(&["spec.signerName"]),
    ]
}

fn network() -> Vec<Kind> {
    let networking = |kind| of("networking.k8s.io/v1", kind);
    vec![
        of("v1", "Endpoints")
            .validated(networking::endpoints)
            .short("ep")
            .created_by_update(),
        of("discovery.k8s.io/v1", "EndpointSlice")
            .validated(networking::endpoint_slice)
            .generation()
            .immutable(&["addressType"]),
        networking("Ingress")
            .validated(networking::ingress)
            .short("ing")
            .status()
            .generation(),
        networking("IngressClass")
            .cluster_scoped()
            .generation()
            .immutable(&["spec.controller"]),
        networking("NetworkPolicy")
            .validated(networking::network_policy)
            .short("netpol")
            .generation(),
        networking("IPAddress")
            .short("ip")
            .names(names::IP)
            .cluster_scoped(),
        networking("ServiceCIDR").cluster_scoped().status(),
    ]
}

fn storage() -> Vec<Kind> {
    let storage = |kind| {
        of("storage.k8s.io/v1", kind)
            .cluster_scoped()
            .returned_by_delete()
    };
    vec![
        storage("StorageClass")
            .validated(volume::storage_class)
            .short("sc")
            .immutable(&[
                "provisioner",
                "parameters",
                "reclaimPolicy",
                "volumeBindingMode",
            ]),
        storage("CSIDriver").updated_at_version(),
        storage("CSINode").updated_at_version(),
        storage("VolumeAttachment")
            .status_ignoring(SPEC_AND_METADATA)
            .updated_at_version()
            .immutable(&["spec"]),
        storage("VolumeAttributesClass")
            .short("vac")
            .immutable(&["driverName", "parameters"]),
        of("storage.k8s.io/v1", "CSIStorageCapacity").updated_at_version(),
    ]
}

fn extensions() -> Vec<Kind> {
    let extension = |api_version, kind| {
        of(api_version, kind)
            .cluster_scoped()
            .category("api-extensions")
            .updated_at_version()
    };
    let admission = |kind| extension("admissionregistration.k8s.io/v1", kind).generation();
    let flow_control = |kind| {
        of("flowcontrol.apiserver.k8s.io/v1", kind)
            .cluster_scoped()
            .generation()
            .status_ignoring(SPEC_AND_METADATA)
    };
    vec![
        admission("MutatingWebhookConfiguration").validated(webhooks::configuration),
        admission("ValidatingWebhookConfiguration").validated(webhooks::configuration),
        admission("ValidatingAdmissionPolicy").status_ignoring(SPEC_AND_METADATA),
        admission("ValidatingAdmissionPolicyBinding"),
        extension("apiregistration.k8s.io/v1", "APIService")
            .validated(webhooks::api_service)
            .names(names::PATH_SEGMENT)
            .status_ignoring(SPEC_AND_METADATA),
        flow_control("FlowSchema"),
        flow_control("PriorityLevelConfiguration"),
    ]
}
