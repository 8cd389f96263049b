//! The roles, bindings and priority classes that kube-apiserver creates when it starts.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::fake::{
    base::Json,
    storage::{Object, Storage},
};

/// One object on each line, after the name of its collection. A test compares it with a real
/// server's, and `TRIMTAB_BLESS=1` makes that test write it.
const OBJECTS: &str = include_str!("bootstrap.txt");

pub(super) fn load(storage: &mut Storage) {
    static PARSED: LazyLock<Vec<(Arc<str>, Arc<Object>)>> =
        LazyLock::new(|| OBJECTS.lines().enumerate().map(parse).collect());
    for (collection, object) in &*PARSED {
        storage.preload(collection, object.clone());
    }
}

fn parse((index, line): (usize, &str)) -> (Arc<str>, Arc<Object>) {
    let (collection, json) = line
        .split_once(' ')
        .expect("a line starts with its collection");
    let mut value: Value = serde_json::from_str(json).expect("a line ends with JSON");
    let metadata = value.at("metadata");
    metadata.set("uid", format!("{}{index:012}", Object::BOOTSTRAP_UID));
    metadata.set("creationTimestamp", "2025-01-01T00:00:00Z");
    (
        collection.into(),
        Arc::new(Object::new(value, Vec::new(), 1)),
    )
}
