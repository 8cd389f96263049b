//! What wakes a key.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use trimtab::{informer::Informer, prelude::*, source::Memory};
use trimtab_testing::{Fault, TestManager};

use crate::{probe::*, world::*};

in_each_mode![
    an_owner_runs_when_its_child_is_deleted_or_disowned,
    a_predicate_hides_no_creation_deletion_or_deletion_timestamp,
    a_mapper_sees_the_old_and_the_new_object_and_may_panic,
    an_external_stream_and_a_resync_wake_keys,
    nothing_runs_until_a_slow_secondary_cache_has_synced,
    a_change_goes_ahead_of_the_first_list,
    a_type_from_outside_kubernetes_is_reconciled_with_no_client,
];

async fn an_owner_runs_when_its_child_is_deleted_or_disowned(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|_, cx, _| { cx.apply_owned(map("child")).await? });
    let _running = world
        .start(reconcile, |c| {
            c.owns::<ConfigMap>(Some(Predicate::labels()))
        })
        .await;
    let child = || {
        world
            .cluster
            .get::<ConfigMap>("default", "child")
            .unwrap()
            .metadata
            .clone()
    };
    let delete = || {
        world
            .cluster
            .delete::<ConfigMap>("default", "child")
            .unwrap()
    };

    let first = child();
    delete();
    world.settle().await;
    let second = child();
    world.while_disconnected(delete).await;
    assert!(first.uid != second.uid && second.uid != child().uid);

    world.put_map("child", json!({"metadata": {"ownerReferences": null}}));
    world.settle().await;
    assert_eq!(child().owner_references, first.owner_references);
    assert_eq!(
        world
            .caused_by(&_running.1, || world
                .put_map("child", json!({"data": {"x": "1"}})))
            .await,
        NONE
    );
}

async fn a_predicate_hides_no_creation_deletion_or_deletion_timestamp(world: World) {
    for predicate in [
        Predicate::generation(),
        Predicate::labels(),
        Predicate::new(|_, _| false),
    ] {
        let (_manager, runs) = world
            .start(IDLE, |c| c.predicate(predicate).on_deleted())
            .await;
        let finalizers = |names| {
            world.cluster.patch::<Widget>(
                "default",
                "a",
                json!({"metadata": {"finalizers": names}}),
            )
        };
        assert_eq!(world.caused_by(&runs, || world.put("a", 1)).await, ["a"]);
        let recreate = || {
            world.delete("a");
            world.put("a", 1)
        };
        assert_eq!(world.caused_by(&runs, recreate).await, ["deleted a", "a"]);
        assert_eq!(
            world
                .caused_by(&runs, || finalizers(json!(["example.com/other"])))
                .await,
            NONE
        );
        assert_eq!(world.caused_by(&runs, || world.delete("a")).await, ["a"]);
        assert_eq!(
            world.caused_by(&runs, || finalizers(json!([]))).await,
            ["deleted a"]
        );
    }
}

async fn a_mapper_sees_the_old_and_the_new_object_and_may_panic(world: World) {
    ["a", "b", "c"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    let mapper =
        |map: &ConfigMap, _: &_| vec![key(&map.data.as_ref().expect("it has data")["for"])];
    let (_manager, runs) = world
        .start(IDLE, |c| c.watches::<ConfigMap>(None, mapper))
        .await;
    let point = |name| world.put_map("pointer", json!({"data": {"for": name}}));
    assert_eq!(
        world
            .caused_by(&runs, || world.put_map("empty", json!({})))
            .await,
        NONE
    );
    assert_mentions(logs(), &["a mapper panicked", "default/empty"]);
    assert_eq!(world.caused_by(&runs, || point("a")).await, ["a"]);
    assert_eq!(world.caused_by(&runs, || point("b")).await, ["a", "b"]);
    assert_eq!(world.caused_by(&runs, || point("missing")).await, ["b"]);
}

async fn an_external_stream_and_a_resync_wake_keys(world: World) {
    ["a", "b"]
        .into_iter()
        .for_each(|name| drop(world.put(name, 1)));
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let keys = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx));
    let (_manager, runs) = world
        .start(IDLE, |c| c.trigger(keys).resync(seconds(100)))
        .await;
    assert_eq!(
        world
            .caused_by(&runs, || ["b", "missing"]
                .map(|name| sender.send(key(name))))
            .await,
        ["b"]
    );
    drop(sender);
    wait(125).await;
    assert_eq!(runs.take(), ["a", "b"]);
}

async fn nothing_runs_until_a_slow_secondary_cache_has_synced(world: World) {
    world.put("a", 1);
    world.fail(1, Fault::Delay(seconds(50)), |request| {
        request.resource == "configmaps"
    });
    let (_manager, runs) = world.start(IDLE, |c| c).await;
    wait(48).await;
    assert_eq!(runs.take(), NONE);
    wait(2).await;
    assert_eq!(runs.take(), ["a"]);
}

async fn a_change_goes_ahead_of_the_first_list(world: World) {
    (0..100).for_each(|n| drop(world.put(&format!("w{n:02}"), 1)));
    let (_manager, runs) = world
        .start(hook!(|_, _, _| { wait(2).await }), |c| c.workers(1))
        .await;
    world.put("w99", 2);
    wait(4).await;
    assert_eq!(runs.take(), ["w00", "w99", "w01"]);
}

#[derive(Reconciler)]
#[reconciler(kind = Disk, source = self.informer.clone(), on_deleted)]
struct Disks {
    informer: Informer<Disk>,
    runs: Runs,
}

impl Reconcile<Disk> for Disks {
    async fn reconcile(&self, disk: Arc<Disk>, cx: &Context<Disk>) -> Outcome {
        let next = cx.get::<Disk>(disk.id + 1).await?;
        self.runs
            .note(format!("{} sees {:?}", disk.id, next.map(|next| next.size)));
        Ok(Action::done())
    }
}

impl OnDeleted<Disk> for Disks {
    async fn on_deleted(&self, last: Arc<Disk>, _: &Context<Disk>) -> Outcome {
        self.runs.note(format!("{} is gone", last.id));
        Ok(Action::done())
    }
}

async fn a_type_from_outside_kubernetes_is_reconciled_with_no_client(world: World) {
    let (disks, runs) = (Memory::new(), Runs::default());
    let informer = world.build(Informer::builder("disks", disks.clone()));
    let manager = TestManager::start(Manager::without_cluster().controller(Disks {
        informer,
        runs: runs.clone(),
    }));
    assert_eq!(
        world
            .caused_by(&runs, || disks.insert(Disk { id: 1, size: 5 }))
            .await,
        ["1 sees None"]
    );
    assert_eq!(
        world
            .caused_by(&runs, || disks.insert(Disk { id: 2, size: 7 }))
            .await,
        ["1 sees Some(7)", "2 sees None"]
    );
    assert_eq!(
        world.caused_by(&runs, || disks.remove(&1)).await,
        ["1 is gone"]
    );
    manager.stop().await.unwrap();
}
