//! Roles and bindings from what the controllers declare.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    Resource,
    api::{
        coordination::v1::Lease,
        rbac::v1::{
            ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
        },
    },
};
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use serde::Serialize;

use crate::cluster::{Grant, Key};

/// Where rules hold. Each place gets one role and one binding, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Cluster,
    Namespace(String),
}

/// What one rule is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    group: String,
    /// The plural, and perhaps a slash and a subresource.
    resource: String,
    /// The one object that the rule is limited to, if any.
    name: Option<String>,
}

/// The verbs that are allowed. Everything is sorted, so equal grants give equal manifests.
#[derive(Default)]
struct Permissions(BTreeMap<Place, BTreeMap<Target, BTreeSet<String>>>);

impl Permissions {
    fn allow(&mut self, place: Place, target: Target, verb: &str) {
        let rules = self.0.entry(place).or_default();
        rules.entry(target).or_default().insert(verb.to_owned());
    }

    fn allow_grant(&mut self, grant: &Grant) {
        for verb in &grant.verbs {
            let plural = &grant.resource.plural;
            let (verb, resource) = match verb.split_once(' ') {
                Some((verb, subresource)) => (verb, format!("{plural}/{subresource}")),
                None => (verb.as_str(), plural.clone()),
            };
            let mut names: Vec<_> = grant.names.iter().cloned().map(Some).collect();
            if names.is_empty() {
                names.push(None);
            }
            for name in names {
                let target = Target {
                    group: grant.resource.group.clone(),
                    resource: resource.clone(),
                    name,
                };
                // A grant without namespaces is for the whole cluster.
                if grant.namespaces.is_empty() {
                    self.allow(Place::Cluster, target.clone(), verb);
                }
                for namespace in &grant.namespaces {
                    self.allow(Place::Namespace(namespace.clone()), target.clone(), verb);
                }
            }
        }
    }

    fn allow_election(&mut self, lease: &Key) {
        for verb in ["create", "get", "update"] {
            let place = match lease.namespace() {
                Some(namespace) => Place::Namespace(namespace.to_owned()),
                None => Place::Cluster,
            };
            // RBAC cannot limit a create to one name.
            let is_limited = verb != "create" && !lease.name().is_empty();
            let target = Target {
                group: Lease::GROUP.to_owned(),
                resource: Lease::URL_PATH_SEGMENT.to_owned(),
                name: is_limited.then(|| lease.name().to_owned()),
            };
            self.allow(place, target, verb);
        }
    }
}

/// Each replica's Lease has a random name, so this is for all in the namespace of `group`.
pub(super) fn for_sharding(group: &Key) -> Grant {
    Grant {
        resource: ApiResource::erase::<Lease>(&()),
        namespaces: group.namespace().map(str::to_owned).into_iter().collect(),
        names: Vec::new(),
        verbs: ["create", "delete", "get", "list", "update"]
            .map(Into::into)
            .into(),
    }
}

/// The roles that allow `grants` and an election on `lease`, each followed by its binding to the
/// service account `account` in `namespace`.
pub(super) fn objects(
    namespace: &str,
    account: &str,
    grants: Vec<Grant>,
    lease: Option<Key>,
) -> Vec<DynamicObject> {
    let mut permissions = Permissions::default();
    for grant in &grants {
        permissions.allow_grant(grant);
    }
    if let Some(lease) = &lease {
        permissions.allow_election(lease);
    }

    // Another installation may have an account of the same name.
    let name = format!("{namespace}:{account}");
    let subject = Subject {
        kind: "ServiceAccount".to_owned(),
        name: account.to_owned(),
        namespace: Some(namespace.to_owned()),
        ..Default::default()
    };
    let mut objects = Vec::new();
    for (place, rules) in permissions.0 {
        let rules = rules.into_iter().map(|(target, verbs)| rule(target, verbs));
        objects.extend(role_and_binding(place, &name, rules.collect(), &subject));
    }
    objects
}

fn rule(target: Target, verbs: BTreeSet<String>) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![target.group]),
        resources: Some(vec![target.resource]),
        resource_names: target.name.map(|name| vec![name]),
        verbs: verbs.into_iter().collect(),
        ..Default::default()
    }
}

fn role_and_binding(
    place: Place,
    name: &str,
    rules: Vec<PolicyRule>,
    subject: &Subject,
) -> [DynamicObject; 2] {
    let mut metadata = ObjectMeta {
        name: Some(name.to_owned()),
        ..Default::default()
    };
    let rules = Some(rules);
    let subjects = Some(vec![subject.clone()]);
    match place {
        Place::Cluster => {
            let role = ClusterRole {
                metadata: metadata.clone(),
                rules,
                ..Default::default()
            };
            let binding = ClusterRoleBinding {
                metadata,
                role_ref: role_ref::<ClusterRole>(name),
                subjects,
            };
            [erase(role), erase(binding)]
        }
        Place::Namespace(namespace) => {
            metadata.namespace = Some(namespace);
            let role = Role {
                metadata: metadata.clone(),
                rules,
            };
            let binding = RoleBinding {
                metadata,
                role_ref: role_ref::<Role>(name),
                subjects,
            };
            [erase(role), erase(binding)]
        }
    }
}

/// Made from JSON, because `apiGroup` is optional or not, depending on the Kubernetes release of
/// `k8s-openapi`.
fn role_ref<R: Resource>(name: &str) -> RoleRef {
    let fields = serde_json::json!({"apiGroup": R::GROUP, "kind": R::KIND, "name": name});
    serde_json::from_value(fields).expect("these are a RoleRef's fields")
}

fn erase(object: impl Serialize) -> DynamicObject {
    serde_json::to_value(object)
        .and_then(serde_json::from_value)
        .expect("every Kubernetes object is a valid DynamicObject")
}
