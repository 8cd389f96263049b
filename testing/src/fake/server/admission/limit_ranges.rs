//! The defaults and the bounds that the LimitRanges of a namespace give its containers.

use serde_json::Value;

use super::verdict::Verdict;
use crate::fake::{
    base::{Json, quantity::amount},
    storage::{Scope, Storage},
};

const LISTS: [(&str, &str); 2] = [
    ("containers", "container"),
    ("initContainers", "init container"),
];

pub(super) fn apply(storage: &Storage, pod: &mut Value) -> Verdict {
    let ranges = storage.list(
        "limitranges",
        Scope::Namespace(pod["metadata"]["namespace"].text()),
    );
    let items = ranges.flat_map(|range| range.value["spec"]["limits"].items());
    let limits: Vec<_> = items.filter(|item| item["type"] == "Container").collect();
    limits.iter().for_each(|limit| fill(limit, pod));
    let mut containers = LISTS.iter().flat_map(|(list, _)| pod["spec"][list].items());
    containers.try_for_each(|container| {
        limits
            .iter()
            .try_for_each(|limit| check(limit, &container["resources"]))
    })
}

fn fill(limit: &Value, pod: &mut Value) {
    let mut notes = Vec::new();
    for (list, noun) in LISTS {
        for container in pod.at("spec").items_mut(list) {
            for (source, section, word) in [
                ("defaultRequest", "requests", "request"),
                ("default", "limits", "limit"),
            ] {
                let mut filled = Vec::new();
                for (name, default) in limit[source].members() {
                    if container["resources"][section][name].is_null() {
                        container
                            .at("resources")
                            .at(section)
                            .set(name, default.clone());
                        filled.push(name.as_str());
                    }
                }
                if !filled.is_empty() {
                    notes.push(format!(
                        "{} {word} for {noun} {}",
                        filled.join(", "),
                        container["name"].text()
                    ));
                }
            }
        }
    }
    if !notes.is_empty() {
        let note = format!("LimitRanger plugin set: {}", notes.join("; "));
        pod.at("metadata")
            .at("annotations")
            .set("kubernetes.io/limit-ranger", note);
    }
}

fn check(limit: &Value, resources: &Value) -> Verdict {
    for (name, least) in limit["min"].members() {
        let request = &resources["requests"][name];
        if amount(request) < amount(least) {
            return Err(format!(
                "minimum {name} usage per Container is {}, but request is {}",
                least.text(),
                request.text()
            ));
        }
    }
    for (name, most) in limit["max"].members() {
        let given = &resources["limits"][name];
        if amount(given) > amount(most) {
            return Err(format!(
                "maximum {name} usage per Container is {}, but limit is {}",
                most.text(),
                given.text()
            ));
        }
    }
    Ok(())
}
