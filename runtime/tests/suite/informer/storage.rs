//! What a cache keeps decoded, and what it decodes at all.

use std::{cell::Cell, collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{
    CustomResource,
    core::{ApiResource, Expression, ObjectMeta},
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;
use trimtab::{Kind, Query, Store, Watch, prelude::*};
use trimtab_testing::{StreamingLists, TestManager};

use crate::{
    probe::{Hook, IDLE, hook, probe},
    world::*,
};

/// More objects than a small cache has.
const MANY: usize = 1030;

fn world() -> World {
    World::new(Mode::Default, StreamingLists::Served)
}

fn put_maps(world: &World, numbers: std::ops::Range<usize>) {
    for number in numbers {
        let data = json!({"data": {"text": format!("{number} ").repeat(200)}});
        world.put_map(&format!("m{number}"), data);
    }
}

async fn synced<K: Kind>(world: &World, watch: Watch<K>) -> Store<K> {
    let informer = world.factory().informer(watch).unwrap();
    informer.synced().await;
    informer.store().clone()
}

/// Reads an object once, and says whether the store still holds what it gave.
fn stays_decoded<K: Kind>(store: &Store<K>, name: &str) -> bool {
    Arc::strong_count(&store.get(&key(name)).unwrap()) > 1
}

#[tokio::test(start_paused = true)]
async fn a_large_cache_keeps_decoded_only_what_is_read_again_and_again() {
    let world = world();
    put_maps(&world, 0..MANY);
    let store = synced(&world, Watch::<ConfigMap>::new()).await;
    let pass = || {
        let all = store.list(&Query::all());
        assert_eq!(all.len(), MANY);
        all.iter().filter(|map| Arc::strong_count(map) > 1).count()
    };
    for _resync in 0..5 {
        assert_eq!(pass(), 0);
        wait(11).await;
    }
    assert_eq!([pass(), pass(), pass(), pass()], [0, 0, 0, MANY]);

    let idle = Arc::downgrade(&store.get(&key("m1")).unwrap());
    let busy = Arc::downgrade(&store.get(&key("m2")).unwrap());
    for _ in 0..5 {
        wait(5).await;
        assert!(stays_decoded(&store, "m2"));
    }
    assert_eq!((idle.strong_count(), busy.strong_count()), (0, 1));

    world.put_map("m2", json!({"data": {"text": "changed"}}));
    wait(1).await;
    let changed = store.get(&key("m2")).unwrap();
    assert_eq!(changed.data.as_ref().unwrap()["text"], "changed");
    assert_eq!(Arc::strong_count(&changed), 2, "it follows a busy state");
    wait(21).await;
    assert_eq!(Arc::strong_count(&changed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cache_stays_decoded_for_as_long_as_it_is_small() {
    let world = world();
    put_maps(&world, 0..10);
    let store = synced(&world, Watch::<ConfigMap>::new()).await;
    let first = Arc::downgrade(&store.get(&key("m0")).unwrap());
    wait(3600).await;
    assert_eq!(first.strong_count(), 1);

    put_maps(&world, 10..MANY);
    wait(1).await;
    assert_eq!(first.strong_count(), 0);
    assert!(!stays_decoded(&store, "m0"));

    for number in 100..MANY {
        let name = format!("m{number}");
        world.cluster.delete::<ConfigMap>("default", &name).unwrap();
    }
    wait(1).await;
    assert!(stays_decoded(&store, "m1"));
}

#[tokio::test(start_paused = true)]
async fn a_few_objects_can_make_a_large_cache() {
    let world = world();
    for name in ["a", "b", "c"] {
        world.put_map(name, json!({"data": {"text": name.repeat(800_000)}}));
    }
    let store = synced(&world, Watch::<ConfigMap>::new()).await;
    assert!(!stays_decoded(&store, "a"));
}

#[derive(Clone, Deserialize, kube::Resource)]
#[resource(inherit = ConfigMap)]
struct SlimMap {
    metadata: ObjectMeta,
}

#[derive(Clone, Deserialize, kube::Resource)]
#[resource(inherit = Widget)]
struct SlimWidget {
    metadata: ObjectMeta,
}

#[tokio::test(start_paused = true)]
async fn a_cache_keeps_no_bytes_of_secrets_or_of_what_its_type_or_transform_drops() {
    async fn keeps_bytes<K: Kind>(world: &World, watch: Watch<K>) -> bool {
        !stays_decoded(&synced(world, watch.__always_large()).await, "a")
    }
    let world = world();
    world.put("a", 1);
    world.put_map("a", json!({"data": {"x": "1"}}));
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}}";
    world.cluster.load_yaml(secret).unwrap();
    let secrets = ApiResource::erase::<Secret>(&());
    let maps = ApiResource::erase::<ConfigMap>(&());

    assert!(keeps_bytes(&world, Watch::<ConfigMap>::new()).await);
    assert!(keeps_bytes(&world, Watch::<ConfigMap>::new().json()).await);
    assert!(keeps_bytes(&world, Watch::<Widget>::new()).await);
    assert!(keeps_bytes(&world, Watch::dynamic(maps)).await);

    assert!(!keeps_bytes(&world, Watch::<ConfigMap>::new().decoded()).await);
    assert!(!keeps_bytes(&world, Watch::<ConfigMap>::new().transform(|_| {})).await);
    assert!(!keeps_bytes(&world, Watch::<Secret>::new()).await);
    assert!(!keeps_bytes(&world, Watch::dynamic(secrets)).await);
    assert!(!keeps_bytes(&world, Watch::<SlimMap>::new()).await);
    assert!(!keeps_bytes(&world, Watch::<SlimWidget>::new()).await);
}

#[tokio::test(start_paused = true)]
async fn protobuf_that_would_not_decode_is_found_when_it_arrives() {
    let world = world();
    let store = synced(&world, Watch::<Pod>::new().__always_large()).await;
    // The Rust type of a time ends a day sooner.
    let status = json!({"startTime": "9999-12-31T23:59:59Z"});
    let pod = json!({"metadata": {"name": "a", "namespace": "default"}, "status": status});
    world.cluster.insert_raw::<Pod>(pod).unwrap();
    wait(1).await;
    assert!(store.get(&key("a")).is_none());
    assert_mentions(&store.undecodable()[0].1, &["status.startTime"]);
}

thread_local!(static DECODED: Cell<usize> = const { Cell::new(0) });

#[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Counted", namespaced)]
struct CountedSpec {
    #[serde(deserialize_with = "count")]
    #[schemars(with = "i64")]
    size: i64,
}

fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    DECODED.set(DECODED.get() + 1);
    i64::deserialize(deserializer)
}

#[tokio::test(start_paused = true)]
async fn owners_labels_and_generations_come_from_the_metadata_alone() {
    let world = world();
    world.cluster.install::<Counted>().unwrap();
    let owner = world.put("owner", 1);
    let reference = json!({
        "apiVersion": "example.com/v1", "kind": "Widget", "name": "owner",
        "uid": owner.metadata.uid, "controller": true,
    });
    // Each is decoded once as it arrives, because nothing else shows that it can be.
    let put = |labels| {
        let metadata = json!({
            "name": "child", "namespace": "default", "labels": labels,
            "ownerReferences": [reference],
        });
        let child = json!({"metadata": metadata, "spec": {"size": 1}});
        world.cluster.insert_raw::<Counted>(child).unwrap();
    };
    put(json!({"team": "a"}));
    let lists_another_team: Hook = hook!(|_, cx, _| {
        cx.list(Query::<Counted>::all().label("team", "z")).await?;
    });
    let (controller, runs) = probe(Mode::Default, lists_another_team, IDLE);
    let controller = controller
        .owns::<Counted>(Some(Predicate::generation().or(Predicate::labels())))
        .cache::<Counted>(Watch::__always_large);
    let _manager = TestManager::start(world.link.manager().controller(controller));
    world.settle().await;
    assert_eq!(DECODED.get(), 1);

    let woken = world.caused_by(&runs, || put(json!({"team": "b"}))).await;
    assert_eq!((woken, DECODED.get()), (vec!["owner".to_owned()], 2));
}

#[tokio::test(start_paused = true)]
async fn a_list_decodes_only_its_matches_even_if_no_index_serves_it() {
    let world = world();
    world.cluster.install::<Counted>().unwrap();
    for (name, team) in [("a", "red"), ("b", "red"), ("c", "blue")] {
        let metadata = json!({"name": name, "namespace": "default", "labels": {"team": team}});
        let object = json!({"metadata": metadata, "spec": {"size": 1}});
        world.cluster.insert_raw::<Counted>(object).unwrap();
    }
    let store = synced(&world, Watch::<Counted>::new().__always_large()).await;
    DECODED.set(0);
    let not_red = Expression::NotEqual("team".into(), "red".into());
    let found = store.list(&Query::all().selector(not_red.into()));
    assert_eq!((found.len(), DECODED.get()), (1, 1));
}

#[derive(Clone, Deserialize, kube::Resource)]
#[resource(inherit = Widget)]
struct Quantiles {
    metadata: ObjectMeta,
    spec: BTreeMap<Permille, String>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(from = "f64")]
struct Permille(u16);

impl From<f64> for Permille {
    fn from(share: f64) -> Self {
        Self((share * 1000.0) as u16)
    }
}

#[tokio::test(start_paused = true)]
async fn a_map_whose_keys_are_floats_is_cached() {
    let world = world();
    let metadata = json!({"name": "a", "namespace": "default"});
    let object = json!({"metadata": metadata, "spec": {"0.5": "median"}});
    world.cluster.insert_raw::<Widget>(object).unwrap();
    let store = synced(&world, Watch::<Quantiles>::new().__always_large()).await;
    assert_eq!(store.get(&key("a")).unwrap().spec[&Permille(500)], "median");
}
