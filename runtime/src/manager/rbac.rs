//! Roles and bindings from what the controllers declare.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{DynamicObject, ObjectMeta, TypeMeta};
use serde_json::{Value, json};

use crate::cluster::{Grant, Key};

const GROUP: &str = "rbac.authorization.k8s.io";

/// The verbs of each group, resource and object name. An empty name is every object.
type Rules = BTreeMap<(String, String, String), BTreeSet<String>>;

pub(super) fn objects(
    namespace: &str,
    account: &str,
    grants: Vec<Grant>,
    lease: Option<Key>,
) -> Vec<DynamicObject> {
    // `None` is the whole cluster.
    let mut roles = BTreeMap::<Option<String>, Rules>::new();
    let mut allow = |place: Option<&str>, group: &str, resource: String, name: &str, verb: &str| {
        let rules = roles.entry(place.map(Into::into)).or_default();
        rules
            .entry((group.to_owned(), resource, name.to_owned()))
            .or_default()
            .insert(verb.to_owned());
    };
    for grant in &grants {
        let places = grant
            .namespaces
            .iter()
            .map(|name| Some(&**name))
            .chain(grant.namespaces.is_empty().then_some(None));
        for (place, verb) in
            places.flat_map(|place| grant.verbs.iter().map(move |verb| (place, verb)))
        {
            match verb.split_once(' ') {
                Some((verb, subresource)) => allow(
                    place,
                    &grant.resource.group,
                    format!("{}/{subresource}", grant.resource.plural),
                    "",
                    verb,
                ),
                None => allow(
                    place,
                    &grant.resource.group,
                    grant.resource.plural.clone(),
                    "",
                    verb,
                ),
            }
        }
    }
    if let Some(lease) = &lease {
        // RBAC cannot limit a create to one name.
        for (verb, name) in [
            ("create", ""),
            ("get", lease.name()),
            ("update", lease.name()),
        ] {
            allow(
                lease.namespace(),
                "coordination.k8s.io",
                "leases".to_owned(),
                name,
                verb,
            );
        }
    }

    // Another installation may have an account of the same name.
    let name = format!("{namespace}:{account}");
    let pair = |(place, rules): (Option<String>, Rules)| {
        let role = if place.is_some() {
            "Role"
        } else {
            "ClusterRole"
        };
        let object = |kind: String, data| DynamicObject {
            types: Some(TypeMeta {
                api_version: format!("{GROUP}/v1"),
                kind,
            }),
            metadata: ObjectMeta {
                name: Some(name.clone()),
                namespace: place.clone(),
                ..Default::default()
            },
            data,
        };
        let binding = json!({
            "roleRef": {"apiGroup": GROUP, "kind": role, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
        });
        let rules: Vec<_> = rules.into_iter().map(rule).collect();
        [
            object(role.to_owned(), json!({"rules": rules})),
            object(format!("{role}Binding"), binding),
        ]
    };
    roles.into_iter().flat_map(pair).collect()
}

fn rule(((group, resource, name), verbs): ((String, String, String), BTreeSet<String>)) -> Value {
    let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    if !name.is_empty() {
        rule["resourceNames"] = json!([name]);
    }
    rule
}
