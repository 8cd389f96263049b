//! Decodes JSON as the `k8s_openapi` type of its kind.

use k8s_openapi::Resource;
use trimtab_protobuf::Kind;

macro_rules! kinds {
    ($($group:ident::$version:ident: $($kind:ident),+;)+) => {
        /// `None` if the kind cannot be listed, or has no type.
        pub(crate) fn decodes(kind: &Kind, json: &[u8]) -> Option<bool> {
            $($({
                type K = k8s_openapi::api::$group::$version::$kind;
                if (K::API_VERSION, K::KIND) == (kind.api_version, kind.name) {
                    return Some(serde_json::from_slice::<K>(json).is_ok());
                }
            })+)+
            None
        }
    };
}

kinds! {
    admissionregistration::v1: MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding,
        MutatingWebhookConfiguration, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
        ValidatingWebhookConfiguration;
    admissionregistration::v1alpha1: MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding;
    admissionregistration::v1beta1: MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding;
    apiserverinternal::v1alpha1: StorageVersion;
    apps::v1: ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet;
    autoscaling::v1: HorizontalPodAutoscaler;
    autoscaling::v2: HorizontalPodAutoscaler;
    batch::v1: CronJob, Job;
    certificates::v1: CertificateSigningRequest, ClusterTrustBundle, PodCertificateRequest;
    certificates::v1beta1: ClusterTrustBundle, PodCertificateRequest;
    coordination::v1: Lease;
    coordination::v1alpha2: LeaseCandidate;
    coordination::v1beta1: LeaseCandidate;
    core::v1: ComponentStatus, ConfigMap, Endpoints, Event, LimitRange, Namespace, Node,
        PersistentVolume, PersistentVolumeClaim, Pod, PodTemplate, ReplicationController,
        ResourceQuota, Secret, Service, ServiceAccount;
    discovery::v1: EndpointSlice;
    events::v1: Event;
    flowcontrol::v1: FlowSchema, PriorityLevelConfiguration;
    lifecycle::v1alpha1: Eviction, EvictionRequest;
    networking::v1: Ingress, IngressClass, IPAddress, NetworkPolicy, ServiceCIDR;
    node::v1: RuntimeClass;
    policy::v1: PodDisruptionBudget;
    rbac::v1: ClusterRole, ClusterRoleBinding, Role, RoleBinding;
    resource::v1: DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate,
        ResourceSlice;
    resource::v1alpha3: DeviceTaintRule, ResourcePoolStatusRequest;
    resource::v1beta1: DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice;
    resource::v1beta2: DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate,
        ResourceSlice;
    scheduling::v1: PriorityClass;
    scheduling::v1alpha3: CompositePodGroup, PodGroup, Workload;
    scheduling::v1beta1: PodGroup, Workload;
    storage::v1: CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment,
        VolumeAttributesClass;
    storagemigration::v1: StorageVersionMigration;
    storagemigration::v1beta1: StorageVersionMigration;
}
