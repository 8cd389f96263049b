//! Tracked reads.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use serde_json::json;
use trimtab::{
    informer::Informer,
    prelude::*,
    source::{ListerWatcher, SourceError, SourceEvent, SourceStream, async_trait},
};

use crate::{probe::*, world::*};

in_each_mode![
    other_keys_run_while_a_first_list_builds_its_index,
    a_fixed_object_is_reconciled_whatever_the_predicate_says,
    an_object_that_stops_or_starts_decoding_wakes_who_got_it,
    a_deletion_wakes_who_read_the_cached_state_even_if_the_final_one_differs,
    a_get_wakes_its_reader_also_if_it_found_nothing,
    a_list_wakes_its_reader_when_the_old_or_the_new_object_matches,
    a_change_during_the_reconcile_is_not_lost,
    a_successful_run_replaces_the_reads_and_a_failed_one_adds_to_them,
    a_retry_keeps_the_reads_of_earlier_failures,
    a_predicate_filters_updates_but_not_entering_or_leaving,
    a_read_that_the_cache_cannot_answer_is_an_error_that_says_what_to_do,
];

fn edit(world: &World, name: &str) {
    world.put_map(
        name,
        json!({"data": {"at": world.cluster.now().to_string()}}),
    );
}

fn label(world: &World, name: &str, app: &str) {
    world.put_map(name, json!({"metadata": {"labels": {"app": app}}}));
}

async fn a_get_wakes_its_reader_also_if_it_found_nothing(world: World) {
    ["a", "b"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    let reconcile: Hook = hook!(|_, cx, _| {
        cx.get::<ConfigMap>(cx.key().clone()).await?;
        cx.scan(Query::<ConfigMap>::all()).await?
    });
    let (_manager, runs) = world.start(reconcile, |c| c).await;
    assert_eq!(world.caused_by(&runs, || edit(&world, "other")).await, NONE);
    assert_eq!(world.caused_by(&runs, || edit(&world, "a")).await, ["a"]);
    assert_eq!(world.caused_by(&runs, || edit(&world, "a")).await, ["a"]);
    assert_eq!(
        world
            .caused_by(&runs, || world.cluster.delete::<ConfigMap>("default", "a"))
            .await,
        ["a"]
    );
}

const BY_APP: Hook = hook!(|_, cx, _| {
    cx.list(Query::<ConfigMap>::namespace("default").label("app", cx.key().name()))
        .await?
});

async fn a_list_wakes_its_reader_when_the_old_or_the_new_object_matches(world: World) {
    ["a", "b", "c"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    let (_manager, runs) = world.start(BY_APP, |c| c).await;
    assert_eq!(
        world.caused_by(&runs, || label(&world, "m", "a")).await,
        ["a"]
    );
    assert_eq!(
        world.caused_by(&runs, || label(&world, "m", "b")).await,
        ["a", "b"]
    );
    assert_eq!(world.caused_by(&runs, || edit(&world, "m")).await, ["b"]);
    let elsewhere = json!({"metadata": {"namespace": "kube-system", "labels": {"app": "c"}}});
    assert_eq!(
        world
            .caused_by(&runs, || world.put_map("n", elsewhere))
            .await,
        NONE
    );
}

async fn a_change_during_the_reconcile_is_not_lost(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|_, cx, runs| {
        runs.note(cx.get::<ConfigMap>(key("m")).await?.is_some());
        wait(5).await
    });
    let (_manager, runs) = world.start(reconcile, |c| c).await;
    edit(&world, "m");
    wait(20).await;
    assert_eq!(runs.take(), ["a", "false", "a", "true"]);
}

async fn a_successful_run_replaces_the_reads_and_a_failed_one_adds_to_them(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|widget, cx, _| {
        cx.get::<ConfigMap>(key(&format!("m{}", widget.spec.size)))
            .await?;
        if widget.spec.size == 3 {
            Err(Failure::terminal("no"))?;
        }
    });
    let (_manager, runs) = world.start(reconcile, |c| c).await;
    for (size, wakers) in [(2, [0, 1, 0]), (3, [0, 1, 1]), (1, [1, 0, 0])] {
        world.caused_by(&runs, || world.put("a", size)).await;
        for (name, wakes) in ["m1", "m2", "m3"].into_iter().zip(wakers) {
            assert_eq!(
                world.caused_by(&runs, || edit(&world, name)).await.len(),
                wakes,
                "{name} at size {size}"
            );
        }
    }
}

async fn a_retry_keeps_the_reads_of_earlier_failures(world: World) {
    world.put("a", 3);
    let reconcile: Hook = hook!(|widget, cx, _| {
        let name = format!("m{}", widget.spec.size);
        cx.get::<ConfigMap>(key(&name)).await?;
        if widget.spec.size > 0 {
            Err(Failure::terminal("no"))?;
        }
    });
    let (_manager, runs) = world.start(reconcile, |c| c).await;
    for (size, wakes) in [(2, 1), (1, 1), (0, 0)] {
        world.caused_by(&runs, || world.put("a", size)).await;
        let woken = world.caused_by(&runs, || edit(&world, "m3")).await;
        assert_eq!(woken.len(), wakes, "at size {size}");
    }
}

async fn a_predicate_filters_updates_but_not_entering_or_leaving(world: World) {
    world.put("a", 1);
    label(&world, "m", "other");
    let (_manager, runs) = world
        .start(BY_APP, |c| {
            c.reads::<ConfigMap>(Some(Predicate::annotations()))
        })
        .await;
    assert_eq!(
        world.caused_by(&runs, || label(&world, "m", "a")).await,
        ["a"]
    );
    assert_eq!(world.caused_by(&runs, || edit(&world, "m")).await, NONE);
    let annotate = || world.put_map("m", json!({"metadata": {"annotations": {"x": "1"}}}));
    assert_eq!(world.caused_by(&runs, annotate).await, ["a"]);
    assert_eq!(
        world.caused_by(&runs, || label(&world, "m", "other")).await,
        ["a"]
    );
}

async fn a_read_that_the_cache_cannot_answer_is_an_error_that_says_what_to_do(world: World) {
    world.put("a", 1);
    world.corrupt("bad");
    let reconcile: Hook = hook!(|_, cx, runs| {
        runs.note(cx.get::<Secret>(key("x")).await.unwrap_err());
        runs.note(
            cx.get::<ConfigMap>(Key::new("other", "x"))
                .await
                .unwrap_err(),
        );
        runs.note(
            cx.list(Query::<ConfigMap>::namespace("other"))
                .await
                .unwrap_err(),
        );
        runs.note(cx.get::<ConfigMap>(Key::cluster("x")).await.unwrap_err());
        runs.note(cx.get::<Node>(cx.key().sibling("x")).await.unwrap_err());
        runs.note(cx.get::<Widget>(key("bad")).await.unwrap_err());
        runs.note(cx.list(Query::<Widget>::all()).await?.len())
    });
    let (_manager, runs) = world
        .start(reconcile, |c| {
            c.namespaces(["default"]).cache::<Node>(|watch| watch)
        })
        .await;
    let expected = [
        "a",
        "`reads(..)`",
        "`namespaces`",
        "`namespaces`",
        "`Key::new`",
        "`Key::cluster`",
        "spec.size",
        "1",
    ];
    let notes = runs.take();
    assert_eq!(notes.len(), expected.len());
    notes
        .into_iter()
        .zip(expected)
        .for_each(|(note, words)| assert_mentions(note, &[words]));
}

async fn a_deletion_wakes_who_read_the_cached_state_even_if_the_final_one_differs(world: World) {
    struct Vanishing;
    #[async_trait]
    impl ListerWatcher<Disk> for Vanishing {
        async fn list(&self) -> Result<SourceStream<Disk>, SourceError> {
            let disk = SourceEvent::Changed {
                object: Disk { id: 1, size: 5 },
                version: "1".into(),
            };
            Ok(stream::iter([
                disk,
                SourceEvent::Listed {
                    version: "1".into(),
                },
            ])
            .map(Ok)
            .boxed())
        }

        async fn watch(&self, _: &str) -> Result<SourceStream<Disk>, SourceError> {
            wait(10).await;
            let gone = SourceEvent::Deleted {
                key: 1,
                last: Some(Disk { id: 1, size: 0 }),
                version: "2".into(),
            };
            Ok(stream::iter([Ok(gone)]).chain(stream::pending()).boxed())
        }
    }
    static BY_SIZE: Index<Disk, u64> = Index::new("size", |disk| vec![disk.size]);
    world.put("a", 1);
    let reconcile: Hook = hook!(|_, cx, runs| {
        runs.note(cx.list(Query::all().index(&BY_SIZE, 5u64)).await?.len())
    });
    let (_manager, runs) = world
        .start(reconcile, |c| {
            c.source(world.build(Informer::builder("disks", Vanishing)))
        })
        .await;
    wait(20).await;
    assert_eq!(runs.take(), ["a", "1", "a", "0"]);
}

async fn an_object_that_stops_or_starts_decoding_wakes_who_got_it(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|_, cx, runs| {
        runs.note(format!(
            "{:?}",
            cx.get::<ConfigMap>(key("m"))
                .await
                .map(|map| map.is_some())
                .ok()
        ))
    });
    let never = Predicate::<ConfigMap>::new(|_, _| false);
    let (_manager, runs) = world.start(reconcile, |c| c.reads(Some(never))).await;
    let store = |data| {
        world
            .cluster
            .insert_raw::<ConfigMap>(json!({"metadata": {"name": "m"}, "data": data}))
            .unwrap()
    };
    assert_eq!(
        world.caused_by(&runs, || store(json!(5))).await,
        ["a", "None"]
    );
    assert_eq!(world.caused_by(&runs, || store(json!(6))).await, NONE);
    assert_eq!(
        world
            .caused_by(&runs, || world.cluster.delete::<ConfigMap>("default", "m"))
            .await,
        ["a", "Some(false)"]
    );
    assert_eq!(
        world.caused_by(&runs, || store(json!({}))).await,
        ["a", "Some(true)"]
    );
    assert_eq!(
        world.caused_by(&runs, || store(json!(5))).await,
        ["a", "None"]
    );
    assert_eq!(
        world.caused_by(&runs, || store(json!({}))).await,
        ["a", "Some(true)"]
    );
}

async fn a_fixed_object_is_reconciled_whatever_the_predicate_says(world: World) {
    world.put("a", 1);
    let (_manager, runs) = world
        .start(IDLE, |c| c.predicate(Predicate::new(|_, _| false)))
        .await;
    assert_eq!(world.caused_by(&runs, || world.corrupt("a")).await, NONE);
    assert_eq!(world.caused_by(&runs, || world.put("a", 1)).await, ["a"]);
}

async fn other_keys_run_while_a_first_list_builds_its_index(world: World) {
    ["a", "b"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    (0..300).for_each(|n| label(&world, &format!("m{n}"), &(n % 3).to_string()));
    let reconcile: Hook = hook!(|_, cx, runs| {
        if cx.key().name() == "a" {
            runs.note(
                cx.list(Query::<ConfigMap>::all().label("app", "1"))
                    .await?
                    .len(),
            )
        }
    });
    assert_eq!(
        world.start(reconcile, |c| c).await.1.take(),
        ["a", "b", "100"]
    );
}
