//! Whenever an apply is skipped, its dry run changes nothing, not even `managedFields`.
//!
//! The steps are applies of the same or of a slightly different body, updates and applies by
//! others, and restarts. `TRIMTAB_SKIPS` is how many skips are checked.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    core::v1::{ConfigMap, Secret, Service},
    networking::v1::NetworkPolicy,
    rbac::v1::RoleBinding,
};
use kube::api::{Patch, PatchParams, PostParams};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};
use trimtab::{Kind, prelude::*};

use crate::{server::*, world::*};

const STEPS_BETWEEN_RESTARTS: usize = 120;

#[tokio::test(start_paused = true)]
async fn on_the_fake() {
    check(Server::fake(Mode::Large).await).await;
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn on_the_real_server() {
    check(Server::real().await).await;
}

#[derive(Deserialize)]
struct Shape {
    base: Value,
    fields: BTreeMap<String, Vec<Value>>,
}

/// By field, which of its values it has.
type Choices = BTreeMap<String, usize>;

struct Run {
    shapes: BTreeMap<String, Shape>,
    dice: fastrand::Rng,
    /// By kind, what was applied last.
    ours: BTreeMap<String, Choices>,
    /// By kind.
    skips: BTreeMap<String, usize>,
    skips_after_a_restart: usize,
    applied_since_restart: Vec<String>,
    wrong: Vec<String>,
}

fn set(object: &mut Value, pointer: &str, value: &Value) {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    if let Some(Value::Object(members)) = object.pointer_mut(parent) {
        match value {
            Value::Null => members.remove(name),
            value => members.insert(name.to_owned(), value.clone()),
        };
    }
}

impl Run {
    fn any_field(&mut self, kind: &str) -> (String, usize) {
        let fields: Vec<_> = self.shapes[kind].fields.iter().collect();
        let (pointer, values) = fields[self.dice.usize(..fields.len())];
        (pointer.clone(), self.dice.usize(..values.len()))
    }

    fn object(&self, kind: &str, choices: &Choices) -> Value {
        let shape = &self.shapes[kind];
        let mut object = shape.base.clone();
        object["metadata"] = json!({"name": "subject"});
        for (pointer, values) in &shape.fields {
            set(
                &mut object,
                pointer,
                &values[choices.get(pointer).copied().unwrap_or(0)],
            );
        }
        object
    }
}

async fn check(server: Server) {
    let wanted: usize = std::env::var("TRIMTAB_SKIPS").map_or(300, |count| count.parse().unwrap());
    let mut shapes: BTreeMap<String, Shape> =
        serde_saphyr::from_str(include_str!("skip_property.yaml")).unwrap();
    let common = shapes.remove("every kind").unwrap();
    for shape in shapes.values_mut() {
        shape.fields.extend(common.fields.clone());
    }
    let run = Arc::new(Mutex::new(Run {
        shapes,
        dice: fastrand::Rng::with_seed(16),
        ours: BTreeMap::new(),
        skips: BTreeMap::new(),
        skips_after_a_restart: 0,
        applied_since_restart: Vec::new(),
        wrong: Vec::new(),
    }));
    let mode = server.mode;
    let mut steps = 0;
    while run.lock().skips.values().sum::<usize>() < wanted {
        steps += STEPS_BETWEEN_RESTARTS;
        assert!(
            steps < 10 * wanted + STEPS_BETWEEN_RESTARTS,
            "hardly anything is skipped"
        );
        let run = run.clone();
        run.lock().applied_since_restart.clear();
        let own_all = |mut controller| {
            controller = owning::<_, Secret>(mode, controller);
            controller = owning::<_, Service>(mode, controller);
            controller = owning::<_, Deployment>(mode, controller);
            controller = owning::<_, StatefulSet>(mode, controller);
            controller = owning::<_, RoleBinding>(mode, controller);
            controller = owning::<_, NetworkPolicy>(mode, controller);
            owning::<_, Gadget>(mode, controller)
        };
        let body = script!(Widget, |server, cx| {
            for _ in 0..STEPS_BETWEEN_RESTARTS {
                let kind = run.lock().dice.usize(..10);
                match kind {
                    0 => step::<ConfigMap>(&run, &server, cx).await,
                    1 => step::<Secret>(&run, &server, cx).await,
                    2 => step::<Service>(&run, &server, cx).await,
                    3 => step::<StatefulSet>(&run, &server, cx).await,
                    4 => step::<RoleBinding>(&run, &server, cx).await,
                    5 => step::<NetworkPolicy>(&run, &server, cx).await,
                    6 => step::<Gadget>(&run, &server, cx).await,
                    _ => step::<Deployment>(&run, &server, cx).await,
                }
            }
        });
        server.inside(own_all, body).await;
    }
    let run = run.lock();
    println!(
        "{steps} steps; {} skips after a restart; all: {:?}",
        run.skips_after_a_restart, run.skips
    );
    assert!(run.wrong.is_empty(), "{}", run.wrong.join("\n"));
    assert!(run.skips.len() == run.shapes.len() && run.skips_after_a_restart > 0);
}

async fn step<T: Kind<DynamicType = ()> + Serialize>(
    run: &Mutex<Run>,
    server: &Server,
    cx: &Context<Widget>,
) {
    let kind = T::kind(&()).into_owned();
    let objects = server.of::<T>();
    let (roll, (pointer, choice)) = {
        let mut run = run.lock();
        (run.dice.usize(..20), run.any_field(&kind))
    };
    let mut choices = run.lock().ours.get(&kind).cloned().unwrap_or_default();
    // The server may refuse what others do, which is as good a step as any.
    match (roll, objects.find("subject").await) {
        (0..=2, Some(mut stored)) => {
            set(
                &mut stored,
                &pointer,
                &run.lock().shapes[&kind].fields[&pointer][choice],
            );
            let _ = objects
                .api
                .replace(
                    "subject",
                    &PostParams::default(),
                    &from_value(stored).unwrap(),
                )
                .await;
        }
        (3..=4, Some(_)) => {
            let theirs = run.lock().object(&kind, &[(pointer, choice)].into());
            let options = PatchParams::apply("another").force();
            let _ = objects
                .api
                .patch("subject", &options, &Patch::Apply(manifest::<T>(theirs)))
                .await;
        }
        (5..=13, _) => {
            choices.insert(pointer, choice);
        }
        _ => {}
    }
    let stored = objects.find("subject").await.unwrap_or_default();
    caught_up::<T>(cx, "subject", &stored).await;

    let object = run.lock().object(&kind, &choices);
    server.link.take();
    let result = cx
        .apply_owned(from_value::<T>(object.clone()).unwrap())
        .await;
    let is_first = !run.lock().applied_since_restart.contains(&kind);
    run.lock().applied_since_restart.push(kind.clone());
    if !server.link.writes().is_empty() {
        if result.is_ok() {
            run.lock().ours.insert(kind, choices);
        }
        return;
    }

    let mut body = manifest::<T>(object);
    body["metadata"]["ownerReferences"] = stored["metadata"]["ownerReferences"].clone();
    let options = PatchParams::apply("script").force().dry_run();
    let tried = objects
        .api
        .patch("subject", &options, &Patch::Apply(&body))
        .await;
    let mut tried =
        json!(tried.unwrap_or_else(|error| panic!("a skip has hidden {error}\n{body}")));
    if kind == "NetworkPolicy" && body["spec"].to_string().contains("[]") {
        // The server tells an empty list from the none that it has stored, and would count a new
        // generation for each apply, for ever.
        tried["metadata"]["generation"] = stored["metadata"]["generation"].clone();
    }
    assert!(result.is_ok());
    let (tried, stored) = (without_times(tried), without_times(stored));
    let mut run = run.lock();
    if tried != stored {
        run.wrong.push(format!(
            "skipped: {body}\nstored: {stored}\ndry run: {tried}"
        ));
    }
    run.ours.insert(kind.clone(), choices);
    run.skips_after_a_restart += usize::from(is_first);
    *run.skips.entry(kind).or_default() += 1;
}

/// As the type serializes it, without its `None`s.
fn manifest<T: Kind + Serialize>(object: Value) -> Value {
    fn drop_nulls(value: &mut Value) {
        if let Some(members) = value.as_object_mut() {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        value
            .as_array_mut()
            .into_iter()
            .flatten()
            .for_each(drop_nulls);
    }
    let mut body = json!(from_value::<T>(object).unwrap());
    drop_nulls(&mut body);
    body
}

fn without_times(mut object: Value) -> Value {
    let entries = object["metadata"]["managedFields"].as_array_mut().unwrap();
    for entry in &mut *entries {
        entry["time"].take();
    }
    entries.sort_by_key(Value::to_string);
    object
}
