//! What a run leaves in the cluster, without what differs between any two clusters.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use crate::FakeCluster;

/// The fields that the control plane counts or hands out, in the form of `ignored`.
const COUNTED: &[&str] = &[
    "*.metadata.resourceVersion",
    "*.metadata.generation",
    "*.metadata.ownerReferences.uid",
    "*.status.observedGeneration",
    "*.status.conditions.observedGeneration",
    "services.spec.clusterIP",
    "services.spec.clusterIPs",
    "services.spec.ports.nodePort",
    "services.spec.healthCheckNodePort",
    "pods.status.podIP",
    "pods.status.podIPs",
    "*.status.collisionCount",
    "deployments.status.conditions.message",
    "deployments.metadata.annotations.deployment.kubernetes.io/revision",
    "daemonsets.metadata.annotations.deprecated.daemonset.template.generation",
];

/// The objects under their plural and name. Those whose names are generated share one.
type Objects = BTreeMap<String, Vec<Value>>;

pub(super) struct EndState {
    ignored: Vec<String>,
    objects: Objects,
}

impl EndState {
    pub(super) fn of(cluster: &FakeCluster, ignored: &[String]) -> Self {
        Self {
            ignored: ignored.to_vec(),
            objects: objects(cluster, ignored),
        }
    }

    /// Fails with the first difference. It names the field, but not its content.
    pub(super) fn compare(&self, cluster: &FakeCluster) -> Result<(), String> {
        let found = objects(cluster, &self.ignored);
        let names: BTreeSet<_> = self.objects.keys().chain(found.keys()).collect();
        for name in names {
            let expected = self.objects.get(name).map_or(&[][..], Vec::as_slice);
            let found = found.get(name).map_or(&[][..], Vec::as_slice);
            let difference = match expected
                .iter()
                .zip(found)
                .find_map(|(a, b)| first_difference(a, b))
            {
                _ if expected.len() != found.len() => format!(
                    "there are {} of {name}, and not {}",
                    found.len(),
                    expected.len()
                ),
                Some(path) => format!("{name} differs at {}", path.trim_start_matches('.')),
                None => continue,
            };
            return Err(format!(
                "the end state is not that of a run without faults: {difference}"
            ));
        }
        Ok(())
    }
}

fn objects(cluster: &FakeCluster, ignored: &[String]) -> Objects {
    let all = cluster.dump();
    // A uid or a generated name can stand in any field of another object.
    let mut aliases = BTreeMap::new();
    for (_, object) in &all {
        let text = |key: &str| {
            object["metadata"][key]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        aliases.insert(text("uid"), "a uid".to_owned());
        let prefix: String = text("generateName").chars().take(58).collect();
        if !prefix.is_empty()
            && text("name")
                .strip_prefix(&prefix)
                .is_some_and(|suffix| suffix.len() == 5)
        {
            aliases.insert(text("name"), prefix + "*");
        }
    }

    let mut objects = Objects::new();
    for (plural, mut object) in all {
        if matches!(&*plural, "events" | "leases")
            || ignored.contains(&plural)
            || is_of_workload(&plural, &object)
        {
            continue;
        }
        for entry in COUNTED
            .iter()
            .copied()
            .chain(ignored.iter().map(String::as_str))
        {
            if let Some((of, path)) = entry.split_once('.')
                && (of == plural || of == "*")
            {
                remove(&mut object, path);
            }
        }
        blur(&mut object, &aliases);
        let path =
            ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
        let name = format!("{plural} {}", path.join("/").trim_start_matches('/'));
        objects.entry(name).or_default().push(object);
    }
    for alike in objects.values_mut() {
        alike.sort_by_cached_key(Value::to_string);
    }
    objects
}

/// What the workload controllers leave depends on which versions of a template they have seen.
fn is_of_workload(plural: &str, object: &Value) -> bool {
    let mut owners = object["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten();
    matches!(plural, "pods" | "replicasets" | "controllerrevisions")
        && owners.any(|owner| owner["apiVersion"] == "apps/v1" || owner["apiVersion"] == "batch/v1")
}

fn blur(value: &mut Value, aliases: &BTreeMap<String, String>) {
    match value {
        Value::String(text) if text.parse::<Timestamp>().is_ok() => *text = "a time".into(),
        Value::String(text) => {
            if let Some(alias) = aliases.get(text) {
                text.clone_from(alias);
            }
        }
        Value::Array(items) => {
            for item in items {
                blur(item, aliases);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                blur(member, aliases);
                // Their order only tells who wrote first.
                if let Value::Array(items) = member
                    && matches!(
                        key.as_str(),
                        "conditions" | "finalizers" | "ownerReferences"
                    )
                {
                    items.sort_by_cached_key(Value::to_string);
                }
            }
        }
        _ => {}
    }
}

/// Removes a dotted path, from every item of the lists on its way. Its last key may have dots.
fn remove(value: &mut Value, path: &str) {
    match value {
        Value::Array(items) => {
            for item in items {
                remove(item, path);
            }
        }
        Value::Object(members) => {
            members.remove(path);
            if let Some((key, rest)) = path.split_once('.')
                && let Some(member) = members.get_mut(key)
            {
                remove(member, rest);
            }
        }
        _ => {}
    }
}

fn first_difference(a: &Value, b: &Value) -> Option<String> {
    match (a, b) {
        _ if a == b => None,
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).find_map(|(a, b)| first_difference(a, b))
        }
        // An object that has lost its ignored fields is as good as none.
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let keys = [a, b]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(|members| members.keys());
            BTreeSet::from_iter(keys)
                .into_iter()
                .find_map(|key| Some(format!(".{key}{}", first_difference(&a[key], &b[key])?)))
        }
        _ => Some(String::new()),
    }
}
