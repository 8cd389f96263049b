//! The forms and scopes in which a kind can be cached, and the sharing of them.

use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kube::core::{ApiResource, ObjectMeta, PartialObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::json;
use trimtab::{ErrorKind, Watch};
use trimtab_testing::{Fault, TestManager};

use crate::{
    probe::{IDLE, probe},
    world::*,
};

in_each_mode![
    a_controller_takes_a_kubernetes_informer_only_from_its_own_manager,
    transforms_run_in_order_and_a_repeated_function_once,
    metadata_dynamic_and_slim_forms_are_cached,
    managed_fields_are_dropped_unless_asked_for,
    a_transform_runs_before_caching_and_cannot_change_identity,
    several_namespaces_are_one_store_and_relist_separately,
    selectors_decide_what_enters_and_leaves,
    ten_controllers_that_want_pods_cause_one_list_and_one_watch,
    conflicting_options_and_bad_scopes_are_errors,
];

#[derive(Clone, Deserialize, kube::Resource, Serialize)]
#[resource(inherit = ConfigMap)]
struct SlimMap {
    metadata: ObjectMeta,
    immutable: Option<bool>,
}

async fn metadata_dynamic_and_slim_forms_are_cached(world: World) {
    for world in world.with_streams_and_with_pages() {
        let metadata = world.follow(Watch::<PartialObjectMeta<ConfigMap>>::new());
        metadata.informer.synced().await;
        world.put_map("a", json!({"immutable": true, "data": {"x": "1"}}));
        let dynamic = world.follow(Watch::dynamic(ApiResource::erase::<ConfigMap>(&())));
        let slim = world.follow(Watch::<SlimMap>::new());
        wait(1).await;

        let types = metadata
            .informer
            .store()
            .get(&key("a"))
            .unwrap()
            .types
            .clone();
        assert_eq!(types.unwrap().kind, "PartialObjectMetadata");
        let object = dynamic.informer.store().get(&key("a")).unwrap();
        assert_eq!(
            (
                &*object.types.as_ref().unwrap().kind,
                &object.data["data"]["x"]
            ),
            ("ConfigMap", &json!("1"))
        );
        assert_eq!(
            slim.informer.store().get(&key("a")).unwrap().immutable,
            Some(true)
        );
    }
}

async fn managed_fields_are_dropped_unless_asked_for(world: World) {
    world.put("a", 1);
    for (watch, kept) in [
        (Watch::<Widget>::new(), false),
        (Watch::new().keep_managed_fields(), true),
    ] {
        let widgets = world.follow(watch);
        widgets.informer.synced().await;
        assert_eq!(
            widgets
                .informer
                .store()
                .get(&key("a"))
                .unwrap()
                .metadata
                .managed_fields
                .is_some(),
            kept
        );
    }
}

async fn a_transform_runs_before_caching_and_cannot_change_identity(world: World) {
    let stored = world.put("a", 1);
    let mut widgets = world.follow(Watch::<Widget>::new().transform(|widget| {
        widget.metadata = ObjectMeta::default();
        widget.spec.size *= 10;
    }));
    assert_eq!(widgets.events().await, ["added a=10"]);
    let cached = widgets.informer.store().get(&key("a")).unwrap();
    assert_eq!(
        (&cached.metadata.uid, &cached.metadata.creation_timestamp),
        (&stored.metadata.uid, &None)
    );
    world.delete("a");
    assert_eq!(widgets.events().await, ["deleted a=10"]);
}

async fn several_namespaces_are_one_store_and_relist_separately(world: World) {
    for namespace in ["default", "kube-public", "kube-system"] {
        world.put_map(
            &format!("in-{namespace}"),
            json!({"metadata": {"namespace": namespace}}),
        );
    }
    world.fail(3, Fault::Status(503), |request| {
        request.namespace == "kube-public"
    });
    let maps =
        world.follow(Watch::<ConfigMap>::new().namespaces(["kube-public", "default", "default"]));
    maps.informer.synced().await;
    assert_eq!(maps.names(), ["in-default", "in-kube-public"]);

    world.fail(usize::MAX, Fault::Status(503), |request| {
        request.namespace == "kube-public"
    });
    world
        .while_disconnected(|| {
            world
                .cluster
                .delete::<ConfigMap>("default", "in-default")
                .unwrap()
        })
        .await;
    assert_eq!(maps.names(), ["in-kube-public"]);
}

async fn selectors_decide_what_enters_and_leaves(world: World) {
    let mut widgets = world.follow(
        Watch::<Widget>::new()
            .labels("tier in (a, b)")
            .fields("metadata.name!=x"),
    );
    widgets.informer.synced().await;
    for (name, tier) in [("w", "a"), ("x", "a"), ("w", "c")] {
        world.put(name, 1);
        world
            .cluster
            .patch::<Widget>(
                "default",
                name,
                json!({"metadata": {"labels": {"tier": tier}}}),
            )
            .unwrap();
    }
    assert_eq!(widgets.events().await, ["added w=1", "deleted w=1"]);
}

async fn ten_controllers_that_want_pods_cause_one_list_and_one_watch(world: World) {
    let world = World::new(world.mode, trimtab_testing::StreamingLists::Refused);
    let controller = |n| {
        probe(world.mode, IDLE, IDLE)
            .0
            .name(&format!("c{n}"))
            .cache::<Pod>(|watch| world.mode(watch))
    };
    let _manager = TestManager::start((0..10).fold(world.link.manager(), |manager, n| {
        manager.controller(controller(n))
    }));
    world.settle().await;
    let served = world.requests(|request| request.resource == "pods" && request.code == Some(200));
    assert_eq!(
        served
            .iter()
            .map(|request| request.verb)
            .collect::<Vec<_>>(),
        ["list", "watch"]
    );
}

async fn conflicting_options_and_bad_scopes_are_errors(world: World) {
    fn shrink(widget: &mut Widget) {
        widget.status = None;
    }
    let factory = world.factory();
    let ask = |watch| factory.informer::<Widget>(world.mode(watch)).map(drop);
    ask(Watch::new().transform(shrink)).unwrap();
    ask(Watch::new().transform(shrink)).unwrap();
    ask(Watch::new().labels("other=scope")).unwrap();
    for (watch, words) in [
        (Watch::new(), "`transform` differs"),
        (Watch::new().transform(|_| {}), "`transform` differs"),
        (Watch::new().labels("a=b&watch=0"), "label selector"),
        (
            Watch::new().namespaces(["../secrets"]),
            "not a valid namespace",
        ),
    ] {
        let error = ask(watch).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_mentions(error, &["widgets.example.com", words]);
    }
    assert_mentions(
        factory
            .informer(Watch::<Node>::new().namespaces(["a"]))
            .unwrap_err(),
        &["no namespaces"],
    );
}

async fn transforms_run_in_order_and_a_repeated_function_once(world: World) {
    fn double(widget: &mut Widget) {
        widget.spec.size *= 2;
    }
    world.put("a", 3);
    let watch = Watch::new()
        .transform(double)
        .transform(|widget| widget.spec.size += 1)
        .transform(double);
    assert_eq!(world.follow(watch).events().await, ["added a=7"]);
}

async fn a_controller_takes_a_kubernetes_informer_only_from_its_own_manager(world: World) {
    let run = async |manager: trimtab::Manager, factory: trimtab::InformerFactory| {
        let pods = factory.informer(world.mode(Watch::<Pod>::new())).unwrap();
        manager
            .controller(probe(world.mode, IDLE, IDLE).0.source(pods))
            .run_until(wait(1))
            .await
    };
    let manager = world.link.manager();
    let own = manager.informers().clone();
    run(manager, own).await.unwrap();
    assert_mentions(
        run(world.link.manager(), world.factory())
            .await
            .unwrap_err(),
        &["pods", "another factory"],
    );
}
