//! Sends the same random writes to the fake and to a real server. After each, the verdict, the
//! stored object and the owners of its fields must agree.
//!
//! `TRIMTAB_SEQUENCES=N` sets how many sequences run.

mod sequences;

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::Client;
use serde_json::{Value, json};
use trimtab_testing::{ControlPlane, FakeCluster};

use self::sequences::{OBJECTS, Sequence, Step, Verb};
use crate::rest::{APPLY, JSON_PATCH, Reply, Rest, STRATEGIC, Scope, causes, eventually, with};

const SEQUENCES: u64 = 400;
const FAILURES_SHOWN: usize = 10;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a real control plane"]
async fn random_writes_end_the_same_on_both_servers() {
    let plane = ControlPlane::start().await.unwrap();
    let servers = Servers::new(plane.client(), FakeCluster::new().client()).await;
    let count =
        std::env::var("TRIMTAB_SEQUENCES").map_or(SEQUENCES, |count| count.parse().unwrap());

    let servers = &servers;
    let runs = stream::iter(0..count).map(async |seed| {
        servers
            .difference(&Sequence::draw(seed))
            .await
            .map(|_| seed)
    });
    let failures = runs.buffered(4).filter_map(std::future::ready);
    let failed: Vec<_> = failures.take(FAILURES_SHOWN).collect().await;
    for seed in &failed {
        println!(
            "seed {seed}:\n{}",
            servers.shrink(Sequence::draw(*seed)).await
        );
    }
    assert!(
        failed.is_empty(),
        "the servers differ for the seeds {failed:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_difference_shrinks_to_the_write_that_shows_it() {
    let strict = FakeCluster::new();
    let servers = Servers::new(strict.client(), FakeCluster::new().client()).await;
    let limit = "{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, defaultRequest: {memory: 5Mi}}]}}";
    strict.load_yaml(limit).unwrap();

    let mut sequences = (0..)
        .map(Sequence::draw)
        .filter(|sequence| sequence.kind == "Pod");
    let report = servers
        .shrink(sequences.find(|sequence| sequence.steps.len() > 5).unwrap())
        .await;
    assert_eq!(report.matches(" Pod {").count(), 1, "{report}");
    assert!(report.contains("5Mi"), "{report}");
}

struct Servers {
    real: Scope,
    fake: Scope,
}

impl Servers {
    async fn new(real: Client, fake: Client) -> Self {
        let servers = Self {
            real: Scope::new(real, "default"),
            fake: Scope::new(fake, "default"),
        };
        for scope in [&servers.real, &servers.fake] {
            let crds = scope.of("apiextensions.k8s.io/v1", "CustomResourceDefinition");
            crds.post("", &OBJECTS["crd"]).await.is(201);
            let gadgets = scope.of("kit.example.com/v1", "Gadget");
            eventually("the kind is served", async || {
                gadgets.get("").await.code == 200
            })
            .await;
        }
        servers
    }

    /// The first step after which the servers differ, and how.
    async fn difference(&self, sequence: &Sequence) -> Option<String> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("object-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let mut real = Subject::new(&self.real, sequence, &name);
        let mut fake = Subject::new(&self.fake, sequence, &name);
        let mut difference = None;
        for (index, step) in sequence.steps.iter().enumerate() {
            let (real_reply, on_real) = real.take(step).await;
            let (fake_reply, mut on_fake) = fake.take(step).await;
            if is_quirk(sequence, step, &real_reply, &fake_reply) {
                break;
            }
            // etcd can hold an object in another form than is read, so that a write of the same content is stored.
            if on_real["changed"] == true {
                on_fake["changed"] = true.into();
            }
            if on_real != on_fake {
                let mut text = format!("  after step {}:\n", index + 1);
                describe("", &on_real, &on_fake, &mut text);
                for (server, reply) in [("real", real_reply), ("fake", fake_reply)] {
                    if reply.code >= 400 {
                        text += &format!("  {server} said {}\n", reply.is(reply.code)["message"]);
                    }
                }
                difference = Some(text);
                break;
            }
        }
        real.remove().await;
        fake.remove().await;
        difference
    }

    /// The shortest form of a sequence that shows a difference, and that difference.
    async fn shrink(&self, mut sequence: Sequence) -> String {
        let mut difference = self
            .difference(&sequence)
            .await
            .unwrap_or("  no difference a second time".into());
        let mut has_shrunk = true;
        while std::mem::take(&mut has_shrunk) {
            let mut candidates = sequence.shorter();
            let mut index = 0;
            while let Some(shorter) = candidates.get(index) {
                let Some(found) = self.difference(shorter).await else {
                    index += 1;
                    continue;
                };
                difference = found;
                sequence = shorter.clone();
                candidates = sequence.shorter();
                has_shrunk = true;
            }
        }
        format!("{sequence}{difference}")
    }
}

/// The mistakes of a real server that the fake does not copy. Each ends a sequence.
fn is_quirk(sequence: &Sequence, step: &Step, real: &Reply, fake: &Reply) -> bool {
    // It fails with 500 to apply the scale of a custom resource whose replicas nobody owns.
    let cannot_scale = real
        .text
        .contains("convert CR to an invalid group/version: autoscaling/v1");
    // It creates a missing Service through the status subresource.
    let creates_by_status = sequence.kind == "Service"
        && step.part == "/status"
        && fake.code == 404
        && real.code != 404;
    // It fails with 500 instead of 422 if two ports of a Service have one name and so one node port.
    let trips_over_ports = real.text.contains("duplicate nodePort") && fake.code == 422;
    cannot_scale || creates_by_status || trips_over_ports
}

fn describe(path: &str, real: &Value, fake: &Value, text: &mut String) {
    match (real.as_object(), fake.as_object()) {
        _ if real == fake => {}
        (Some(a), Some(b)) => {
            for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                let absent = json!("(absent)");
                describe(
                    &format!("{path}/{key}"),
                    a.get(key).unwrap_or(&absent),
                    b.get(key).unwrap_or(&absent),
                    text,
                );
            }
        }
        _ => *text += &format!("  {path}\n    real {real}\n    fake {fake}\n"),
    }
}

/// One object on one server.
struct Subject {
    rest: Rest,
    path: String,
    /// Its `apiVersion`, `kind` and name.
    identity: Value,
    stored: Value,
}

impl Subject {
    fn new(scope: &Scope, sequence: &Sequence, name: &str) -> Self {
        Self {
            rest: scope.of(sequence.api_version, sequence.kind),
            path: format!("/{name}"),
            identity: json!({"apiVersion": sequence.api_version, "kind": sequence.kind, "metadata": {"name": name}}),
            stored: Value::Null,
        }
    }

    /// The reply, and all that must be the same on both servers.
    async fn take(&mut self, step: &Step) -> (Reply, Value) {
        let reply = self.send(step).await;
        let read = self.rest.get(&self.path).await;
        let stored = if read.code == 200 {
            read.is(200)
        } else {
            Value::Null
        };
        let mut outcome = json!({
            "code": reply.code,
            "changed": stored["metadata"]["resourceVersion"] != self.stored["metadata"]["resourceVersion"],
            "stored": comparable(&stored),
        });
        if reply.code == 409 {
            let mut conflicts = causes(&reply.is(409));
            conflicts.sort();
            conflicts.dedup();
            outcome["conflicts"] = conflicts.into();
        }
        self.stored = stored;
        (reply, outcome)
    }

    async fn send(&self, step: &Step) -> Reply {
        let Step {
            verb,
            part,
            manager,
            body,
        } = step;
        let query = format!("?fieldManager={manager}");
        let tail = format!("{}{part}{query}", self.path);
        let mut whole = self.identity.clone();
        if *part == "/scale" {
            whole = with(
                &whole,
                json!({"apiVersion": "autoscaling/v1", "kind": "Scale"}),
            );
        }
        let named = with(body, whole.clone());
        match verb {
            Verb::Create => self.rest.post(&query, &named).await,
            Verb::Apply => self.rest.send("PATCH", &tail, APPLY, &named).await,
            Verb::ForcedApply => {
                self.rest
                    .send("PATCH", &(tail + "&force=true"), APPLY, &named)
                    .await
            }
            Verb::Update if *part == "/scale" => self.rest.put(&tail, &named).await,
            Verb::Update => {
                self.rest
                    .put(&tail, &with(&with(&self.stored, body.clone()), whole))
                    .await
            }
            Verb::Merge => self.rest.merge(&tail, body.clone()).await,
            Verb::Strategic => self.rest.send("PATCH", &tail, STRATEGIC, body).await,
            Verb::JsonPatch => self.rest.send("PATCH", &tail, JSON_PATCH, body).await,
            Verb::Delete => self.delete().await,
        }
    }

    /// This policy needs no garbage collector.
    async fn delete(&self) -> Reply {
        self.rest
            .delete(&self.path, json!({"propagationPolicy": "Background"}))
            .await
    }

    /// Frees what it was allocated.
    async fn remove(&self) {
        self.rest
            .merge(&self.path, json!({"metadata": {"finalizers": null}}))
            .await;
        self.delete().await;
    }
}

/// An object without what each server chooses for itself, and with its managers by name.
fn comparable(stored: &Value) -> Value {
    let mut object = stored.clone();
    blur(&mut object, &stored["metadata"]["uid"]);
    if let Some(managers) = object.pointer_mut("/metadata/managedFields") {
        let named = |entry: &Value| {
            let name = ["manager", "operation", "subresource"]
                .map(|key| entry[key].as_str().unwrap_or_default());
            (name.join(" "), with(entry, json!({"time": null})))
        };
        *managers = managers.as_array().unwrap().iter().map(named).collect();
    }
    object
}

fn blur(value: &mut Value, uid: &Value) {
    match value {
        Value::String(text)
            if uid == text || text.parse::<Timestamp>().is_ok() || text.starts_with("10.") =>
        {
            *value = "(chosen)".into();
        }
        Value::Array(items) => {
            for item in items {
                blur(item, uid);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                if matches!(
                    key.as_str(),
                    "resourceVersion" | "nodePort" | "healthCheckNodePort"
                ) {
                    *member = "(chosen)".into();
                }
                blur(member, uid);
            }
        }
        _ => {}
    }
}
