//! The admission plugins that a real server runs by default and that change objects.

mod limit_ranges;
mod pods;
mod verdict;

use serde_json::{Value, json};

pub(crate) use self::pods::NOT_READY;
use self::verdict::Verdict;
use super::{Part, Server, Write};
use crate::fake::{
    base::{Failure, Json, finalizers, quantity::amount},
    kinds::{CLAIMS, NODES, PODS, VOLUMES},
    storage::{Object, Scope, Storage},
};

/// What a test seeds gets the same changes, but is never refused: it stands for an object that some
/// cluster has admitted.
pub(super) fn run(
    server: &mut Server,
    write: &Write,
    old: Option<&Value>,
    value: &mut Value,
) -> Result<(), Failure> {
    let (kind, storage) = (&*write.kind, &server.storage);
    let is_seed = write.part == Part::Whole;
    let verdict = match old {
        None if kind.is(&PODS) => pods::admit(storage, value, is_seed),
        Some(old) if kind.is(&PODS) => {
            pods::readmit(old, value);
            Ok(())
        }
        Some(old) if kind.is(&CLAIMS) => check_resize(storage, old, value),
        None if kind.is(&NODES) && !is_seed => {
            if taint_new_node(value) && !write.dry_run {
                server.joining.push(value["metadata"]["name"].text().into());
            }
            Ok(())
        }
        None => {
            fill_new(storage, write, value);
            Ok(())
        }
        Some(_) => Ok(()),
    };
    match verdict {
        Err(why) if !is_seed => Err(Failure::forbidden(
            kind.resource(),
            value["metadata"]["name"].text(),
            why,
        )),
        _ => Ok(()),
    }
}

fn fill_new(storage: &Storage, write: &Write, value: &mut Value) {
    let lacks = |annotation: &str| value["metadata"]["annotations"][annotation].is_null();
    if write.kind.is(&CLAIMS) {
        if lacks("volume.beta.kubernetes.io/storage-class")
            && let Some(class) = default_class(
                storage,
                "storageclasses",
                "storageclass.kubernetes.io/is-default-class",
            )
        {
            value
                .at("spec")
                .set_default("storageClassName", class.name());
        }
        finalizers::add(value.at("metadata"), finalizers::CLAIM_PROTECTION);
    } else if write.kind.is(&VOLUMES) {
        finalizers::add(value.at("metadata"), finalizers::VOLUME_PROTECTION);
    } else if &*write.kind.collection == "ingresses"
        && lacks("kubernetes.io/ingress.class")
        && let Some(class) = default_class(
            storage,
            "ingressclasses",
            "ingressclass.kubernetes.io/is-default-class",
        )
    {
        value
            .at("spec")
            .set_default("ingressClassName", class.name());
    }
}

/// Of several, the newest wins, and then the first by name.
fn default_class<'a>(
    storage: &'a Storage,
    collection: &str,
    annotation: &str,
) -> Option<&'a Object> {
    let classes = storage.list(collection, Scope::All).map(|class| &**class);
    let defaults = classes.filter(|class| class.metadata()["annotations"][annotation] == "true");
    defaults.min_by_key(|class| std::cmp::Reverse(class.metadata()["creationTimestamp"].text()))
}

/// Says whether the taint is new.
fn taint_new_node(node: &mut Value) -> bool {
    let is_it = |taint: &Value| taint["key"] == NOT_READY && taint["effect"] == "NoSchedule";
    let is_new = !node["spec"]["taints"].items().iter().any(is_it);
    if is_new {
        node.at("spec")
            .push("taints", json!({"key": NOT_READY, "effect": "NoSchedule"}));
    }
    is_new
}

fn check_resize(storage: &Storage, old: &Value, claim: &Value) -> Verdict {
    let size = |claim: &Value| amount(&claim["spec"]["resources"]["requests"]["storage"]);
    if size(claim) <= size(old) || old["status"]["phase"] != "Bound" {
        return Ok(());
    }
    let class = storage.get("storageclasses", "", old["spec"]["storageClassName"].text());
    if class.is_some_and(|class| class.value["allowVolumeExpansion"] == true) {
        return Ok(());
    }
    Err("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize".into())
}
