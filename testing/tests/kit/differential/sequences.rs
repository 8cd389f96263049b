//! Draws sequences of writes to one object, and makes them shorter.

use std::{fmt, sync::LazyLock};

use fastrand::Rng;
use serde_json::{Map, Value, json};

pub(super) static OBJECTS: LazyLock<Value> = LazyLock::new(|| {
    let options = serde_saphyr::options! { budget: None };
    serde_saphyr::from_str_with_options(include_str!("objects.yaml"), options).unwrap()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    Create,
    Apply,
    ForcedApply,
    /// Reads the object, merges the body into it, and sends it back.
    Update,
    Merge,
    Strategic,
    JsonPatch,
    Delete,
}

#[derive(Clone)]
pub(super) struct Step {
    pub(super) verb: Verb,
    /// Empty, `/status` or `/scale`.
    pub(super) part: &'static str,
    pub(super) manager: &'static str,
    pub(super) body: Value,
}

#[derive(Clone)]
pub(super) struct Sequence {
    pub(super) api_version: &'static str,
    pub(super) kind: &'static str,
    pub(super) steps: Vec<Step>,
}

/// How often, in percent, a key is kept.
#[derive(Clone, Copy)]
struct Density {
    required: u8,
    optional: u8,
    /// How often a kept one is null instead.
    null: u8,
}

const WHOLE: Density = Density {
    required: 100,
    optional: 35,
    null: 0,
};
const PART: Density = Density {
    required: 70,
    optional: 25,
    null: 0,
};
const PATCH: Density = Density {
    required: 65,
    optional: 25,
    null: 12,
};

fn draw(grammar: &Value, density: Density, random: &mut Rng) -> Value {
    let rare = grammar["$rare"].as_array().filter(|_| random.u8(..100) < 3);
    if let Some(usual) = grammar["$one"].as_array() {
        let chosen = random.choice(rare.unwrap_or(usual)).unwrap();
        return draw(chosen, density, random);
    }
    if let Some(usual) = grammar["$some"].as_array() {
        let mut chosen: Vec<_> = usual
            .iter()
            .chain(rare.into_iter().flatten())
            .filter(|_| random.u8(..100) < 60)
            .cloned()
            .collect();
        random.shuffle(&mut chosen);
        return draw(&chosen.into(), density, random);
    }
    match grammar {
        // An item without its key would be refused every time.
        Value::Array(items) => items.iter().map(|item| draw(item, WHOLE, random)).collect(),
        Value::Object(members) => {
            let mut drawn = Map::new();
            for (key, member) in members {
                let chance = if key.ends_with('?') {
                    density.optional
                } else {
                    density.required
                };
                if random.u8(..100) < chance {
                    let is_null = key.ends_with('?') && random.u8(..100) < density.null * 2;
                    let value = if is_null {
                        Value::Null
                    } else {
                        draw(member, density, random)
                    };
                    drawn.insert(key.trim_end_matches('?').into(), value);
                }
            }
            drawn.into()
        }
        scalar => scalar.clone(),
    }
}

/// The JSON pointer of every member and item.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        Value::Object(members) => members
            .iter()
            .map(|(key, member)| (key.clone(), member))
            .collect(),
        _ => Vec::new(),
    };
    let mut all = Vec::new();
    for (key, child) in children {
        all.push(format!("/{key}"));
        all.extend(pointers(child).iter().map(|rest| format!("/{key}{rest}")));
    }
    all
}

fn draw_step(grammar: &Value, is_first: bool, random: &mut Rng) -> Step {
    use Verb::*;
    let verbs: &[Verb] = match is_first {
        true => &[Create, Apply],
        false => &[
            Apply,
            Apply,
            Apply,
            ForcedApply,
            ForcedApply,
            ForcedApply,
            Update,
            Update,
            Merge,
            Merge,
            Strategic,
            Strategic,
            JsonPatch,
            Create,
            Delete,
        ],
    };
    let verb = *random.choice(verbs).unwrap();
    let has_scale = !grammar["spec"]["replicas?"].is_null();
    let part = match random.u8(..100) {
        _ if is_first || matches!(verb, Create | Delete) => "",
        0..25 if !grammar["status"].is_null() => "/status",
        25..33 if has_scale && matches!(verb, Merge | Update | Apply | ForcedApply) => "/scale",
        _ => "",
    };

    let mut grammar = grammar.as_object().unwrap().clone();
    // Now and then a write has the part that it cannot change.
    let has_both = random.u8(..100) < 15;
    grammar.retain(|key, _| match key.as_str() {
        "apiVersion" | "kind" => false,
        key => has_both || (key == "status") == (part == "/status"),
    });
    let density = match verb {
        Create | JsonPatch => WHOLE,
        Apply | ForcedApply if is_first || random.bool() => WHOLE,
        Apply | ForcedApply => PART,
        _ => PATCH,
    };
    let mut body = draw(&grammar.into(), density, random);
    if part == "/scale" {
        body = json!({"spec": {"replicas": random.u8(..4)}});
    } else if verb == Delete {
        body = json!({});
    } else if verb == JsonPatch {
        let path = random
            .choice(pointers(&body))
            .filter(|path| path != "/metadata")
            .unwrap_or("/none".into());
        let op = random.choice(["add", "remove"]).unwrap();
        body = json!([{"op": op, "path": path, "value": body.pointer(&path)}]);
    }
    Step {
        verb,
        part,
        manager: random.choice(["one", "two", "three"]).unwrap(),
        body,
    }
}

impl Sequence {
    pub(super) fn draw(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let grammar = random.choice(OBJECTS["kinds"].as_array().unwrap()).unwrap();
        let steps = (0..random.u8(3..=10)).map(|index| draw_step(grammar, index == 0, &mut random));
        Self {
            api_version: grammar["apiVersion"].as_str().unwrap(),
            kind: grammar["kind"].as_str().unwrap(),
            steps: steps.collect(),
        }
    }

    /// Each way to leave out one step, or else one field.
    pub(super) fn shorter(&self) -> Vec<Self> {
        let mut all = Vec::new();
        for index in (0..self.steps.len()).rev() {
            let mut shorter = self.clone();
            shorter.steps.remove(index);
            all.push(shorter);
        }
        for (index, step) in self
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| step.verb != Verb::JsonPatch)
        {
            for path in pointers(&step.body) {
                let mut shorter = self.clone();
                let removal: json_patch::Patch =
                    serde_json::from_value(json!([{"op": "remove", "path": path}])).unwrap();
                json_patch::patch(&mut shorter.steps[index].body, &removal).unwrap();
                all.push(shorter);
            }
        }
        all
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Step {
            verb,
            part,
            manager,
            body,
        } in &self.steps
        {
            writeln!(f, "  {manager}: {verb:?} {}{part} {body}", self.kind)?;
        }
        Ok(())
    }
}
