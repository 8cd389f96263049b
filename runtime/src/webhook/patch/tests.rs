use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::*;
use crate::controller::to_json;

/// It knows no `unknown` at any depth, and has defaults that it serializes.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
struct Slim {
    labels: Option<BTreeMap<String, String>>,
    count: u8,
    part: Part,
    named: Vec<Named>,
    unnamed: Option<Vec<Part>>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
struct Part {
    id: u32,
    note: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
struct Named {
    name: String,
    #[serde(default)]
    part: Part,
}

const KEYS: [&str; 5] = ["a", "a/b", "~0", "~/", ""];

/// Each `unknown` repeats the id or the name beside it.
fn any_object(dice: &mut Rng) -> Value {
    let part = |id: u32| json!({"id": id, "unknown": id});
    let named =
        |id: u32| json!({"name": id.to_string(), "unknown": id.to_string(), "part": part(id)});
    let members = [
        ("labels", json!({KEYS[dice.usize(..5)]: "old"})),
        ("count", json!(dice.u8(..3))),
        ("part", part(1)),
        ("named", (10..dice.u32(10..15)).map(named).collect()),
        ("unnamed", (20..dice.u32(20..25)).map(part).collect()),
        ("unknown", json!("top")),
    ];
    members.into_iter().filter(|_| dice.u8(..4) > 0).collect()
}

/// Doing it twice is the same as once.
fn mutate(object: &mut Slim, seed: u64) {
    let mut dice = Rng::with_seed(seed);
    let mut sometimes = || dice.u8(..4) == 0;
    let note = || Some("set".to_owned());
    if sometimes() {
        object
            .labels
            .get_or_insert_default()
            .insert(KEYS[seed as usize % 5].to_owned(), "new".to_owned());
    }
    if sometimes() {
        object.count = 1;
    }
    if sometimes() {
        object.part.note = note();
    }
    if sometimes() {
        object.named.retain(|item| item.name != "11");
    }
    if sometimes() && object.named.iter().all(|item| item.name != "new") {
        let name = "new".to_owned();
        object.named.insert(
            0,
            Named {
                name,
                part: Part {
                    id: 0,
                    note: note(),
                },
            },
        );
    }
    if sometimes() {
        object.named.sort_by(|a, b| b.name.cmp(&a.name));
    }
    if sometimes() {
        for item in &mut object.named {
            item.part.note = note();
        }
    }
    // Without names, an item that is both changed and moved cannot be recognised.
    if sometimes() {
        for item in object
            .unnamed
            .iter_mut()
            .flatten()
            .filter(|item| item.id % 2 == 0)
        {
            item.note = note();
        }
    } else if sometimes() {
        let items = object.unnamed.get_or_insert_default();
        items.retain(|item| item.id != 21 && item.id != 0);
        items.insert(0, Part::default());
    }
}

fn patch_for(sent: &Value, seed: u64) -> (Patch, Slim) {
    let mut object = Slim::deserialize(sent).unwrap();
    let before = to_json("", &object).unwrap();
    mutate(&mut object, seed);
    let after = to_json("", &object).unwrap();
    let sent = serde_json::value::to_raw_value(sent).unwrap();
    (patch(&sent, &before, &after).unwrap(), object)
}

fn check_unknown_fields(value: &Value) {
    let expected = match (&value["id"], &value["name"]) {
        (id, _) if id.is_number() && *id != 0 => Some(id),
        (_, name) if name.is_string() && *name != "new" => Some(name),
        (id, name) if id.is_number() || name.is_string() => Some(&Value::Null),
        _ => None,
    };
    if let Some(expected) = expected {
        assert_eq!(value["unknown"], *expected, "{value}");
    }
    let members = value.as_object().into_iter().flat_map(Map::values);
    members
        .chain(value.as_array().into_iter().flatten())
        .for_each(check_unknown_fields);
}

#[test]
fn a_patch_applies_keeps_unknown_fields_and_is_empty_the_second_time() {
    for seed in 0..5_000 {
        let sent = any_object(&mut Rng::with_seed(!seed));
        let (first, wanted) = patch_for(&sent, seed);
        let mut patched = sent.clone();
        json_patch::patch(&mut patched, &first)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));

        assert_eq!(Slim::deserialize(&patched).unwrap(), wanted, "seed {seed}");
        assert_eq!(
            first.is_empty(),
            wanted == Slim::deserialize(&sent).unwrap(),
            "seed {seed}"
        );
        assert_eq!(patched["unknown"], sent["unknown"], "seed {seed}");
        check_unknown_fields(&patched);
        assert!(patch_for(&patched, seed).0.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_renamed_item_keeps_its_unknown_fields_and_a_replacement_gets_none() {
    let sent = json!([{"name": "a", "image": "x", "unknown": 1}]);
    let before = json!([{"name": "a", "image": "x"}]);
    for (after, unknown) in [
        (json!([{"name": "b", "image": "x"}]), json!(1)),
        (json!([{"name": "b", "image": "y"}]), Value::Null),
    ] {
        let mut merged = sent.clone();
        merge(&mut merged, &before, &after);
        assert_eq!(
            (&merged[0]["name"], &merged[0]["unknown"]),
            (&json!("b"), &unknown)
        );
    }
}
