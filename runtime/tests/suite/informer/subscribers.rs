//! The store, its indexes and its subscribers.

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::{Expression, Selector};
use serde_json::json;
use trimtab::{
    Index, Query, Watch,
    informer::{Event, Informer},
    source::Memory,
};

use crate::{probe::NONE, world::*};

in_each_mode![
    changes_while_disconnected_reach_a_subscriber,
    a_late_subscriber_first_gets_the_current_state,
    each_subscriber_has_its_own_resync_period,
    a_resync_does_not_bring_a_deleted_object_back,
    a_stalled_subscriber_holds_up_nobody_and_ends_at_the_right_state,
    an_index_follows_values_that_change_and_multiply,
    the_built_in_lookups_agree_with_their_meaning,
    a_panicking_index_or_transform_spoils_one_object,
];

async fn changes_while_disconnected_reach_a_subscriber(world: World) {
    ["changed", "gone", "reborn", "same"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    let mut widgets = world.widgets().await;
    let changes = || {
        ["gone", "reborn"]
            .into_iter()
            .for_each(|name| world.delete(name));
        ["changed", "reborn"]
            .into_iter()
            .for_each(|name| drop(world.put(name, 2)));
    };
    world.while_disconnected(changes).await;
    let expected = [
        "missed the deletion of gone=1",
        "updated changed=1>2",
        "missed the deletion of reborn=1",
        "added reborn=2",
    ];
    assert_eq!(widgets.events().await, expected);
    assert_eq!(
        metric(
            &widgets.registry,
            "trimtab_informer_events_total",
            "deleted"
        ),
        2.0
    );
    assert_eq!(
        metric(&widgets.registry, "trimtab_informer_objects", ""),
        3.0
    );
}

async fn a_late_subscriber_first_gets_the_current_state(world: World) {
    let mut widgets = world.widgets().await;
    [1, 2]
        .into_iter()
        .for_each(|size| drop(world.put("a", size)));
    wait(1).await;
    widgets.events = widgets.informer.subscribe();
    world.put("a", 3);
    assert_eq!(widgets.events().await, ["added a=2", "updated a=2>3"]);
}

async fn each_subscriber_has_its_own_resync_period(world: World) {
    world.put("a", 1);
    let mut widgets = world.widgets().await;
    let count = |period| {
        widgets
            .informer
            .subscribe()
            .resync(seconds(period))
            .take_until(wait(100))
            .count()
    };
    assert_eq!(tokio::join!(count(30), count(45), count(0)), (4, 3, 1));
    assert_eq!(widgets.events().await, NONE);
    assert_eq!(world.cluster.requests().len(), 1);
}

async fn a_resync_does_not_bring_a_deleted_object_back(world: World) {
    let mut widgets = world.widgets().await;
    widgets.events = widgets.informer.subscribe().resync(seconds(10));
    ["a", "b"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    wait(20).await;
    world.delete("a");
    assert_eq!(
        widgets.events().await,
        ["added a=1", "added b=1", "deleted a=1", "resync b=1"]
    );
}

async fn a_stalled_subscriber_holds_up_nobody_and_ends_at_the_right_state(world: World) {
    // The backlog's own test takes a million changes; here they pass through a whole informer.
    const CHANGES: u64 = 20_000;
    let disks = Memory::new();
    let informer = world.build(Informer::builder("disks", disks.clone()));
    tokio::spawn(informer.run());
    let (mut stalled, mut prompt) = (informer.subscribe(), informer.subscribe());
    for size in 0..CHANGES {
        disks.insert(Disk {
            id: (size % 10) as u32,
            size,
        });
        assert_eq!(prompt.next().await.unwrap().object().size, size);
    }
    let backlog = ready(&mut stalled);
    assert_eq!(backlog.len(), 1024 + 10);
    let merged = |event: &Event<Disk>| matches!(event, Event::Updated { old, new, .. } if old.size < 1024 && new.size >= CHANGES - 10);
    assert!(backlog[1024..].iter().all(merged));
}

static FACTORS: Index<Widget, i64> = Index::new("factors", |widget| {
    assert_ne!(widget.spec.size, 13, "unlucky");
    (2..10)
        .filter(|factor| widget.spec.size % factor == 0)
        .collect()
});

fn multiples(widgets: &Followed<Widget>, factor: i64) -> Vec<i64> {
    widgets
        .informer
        .store()
        .list(&Query::all().index(&FACTORS, factor))
        .iter()
        .map(|widget| widget.spec.size)
        .collect()
}

async fn an_index_follows_values_that_change_and_multiply(world: World) {
    world.put("a", 2);
    let widgets = world.widgets().await;
    assert_eq!(multiples(&widgets, 2), [2]);
    world.put("a", 15);
    world.put("b", 3);
    wait(1).await;
    assert_eq!(
        [2, 3, 5].map(|factor| multiples(&widgets, factor)),
        [vec![], vec![15, 3], vec![15]]
    );
}

async fn the_built_in_lookups_agree_with_their_meaning(world: World) {
    let owner = world.put("owner", 1);
    let owners = json!([kube::Resource::owner_ref(&owner, &())]);
    world.put_map(
        "a",
        json!({"metadata": {"labels": {"app": "web", "tier": "1"}, "ownerReferences": owners}}),
    );
    world.put_map("b", json!({"metadata": {"labels": {"app": "web"}}}));
    world.put_map(
        "c",
        json!({"metadata": {"labels": {"app": "web"}, "namespace": "kube-system"}}),
    );
    let maps = world.follow(Watch::<ConfigMap>::new());
    maps.informer.synced().await;
    let names = |query| {
        maps.informer
            .store()
            .list(&query)
            .iter()
            .map(|map| map.metadata.name.clone().unwrap())
            .collect::<String>()
    };

    assert_eq!(names(Query::namespace("default")), "ab");
    assert_eq!(names(Query::all().label("app", "web")), "abc");
    assert_eq!(
        names(Query::namespace("kube-system").label("app", "web")),
        "c"
    );
    assert_eq!(names(Query::all().label("app", "web,tier=1")), "");
    assert_eq!(names(Query::all().owned_by(&owner)), "a");
    let selector = Selector::from_iter([
        Expression::Equal("app".into(), "web".into()),
        Expression::DoesNotExist("tier".into()),
    ]);
    assert_eq!(names(Query::all().selector(selector)), "bc");
}

async fn a_panicking_index_or_transform_spoils_one_object(world: World) {
    let mut widgets =
        world.follow(Watch::<Widget>::new().transform(|widget| assert_ne!(widget.spec.size, 66)));
    assert!(multiples(&widgets, 2).is_empty());
    [("a", 13), ("b", 66), ("c", 4)]
        .into_iter()
        .for_each(|(name, size)| drop(world.put(name, size)));
    assert_eq!(widgets.events().await, ["added a=13", "added c=4"]);
    assert_eq!(
        widgets.informer.store().undecodable(),
        [(key("b"), "the transform panicked".to_owned())]
    );
    assert_mentions(
        logs(),
        &["an index function panicked", "default/a", "default/b"],
    );

    [("a", 6), ("b", 8)]
        .into_iter()
        .for_each(|(name, size)| drop(world.put(name, size)));
    wait(1).await;
    assert_eq!(multiples(&widgets, 2), [6, 8, 4]);
}
