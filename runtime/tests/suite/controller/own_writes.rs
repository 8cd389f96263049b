//! Read your writes. The cases run on the fake and on a real server, behind a watch whose lag they
//! set.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use http_body_util::{BodyStream, StreamBody};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PostParams},
};
use serde_json::{Value, from_value, json};
use tokio::sync::mpsc;
use trimtab::{ErrorKind, prelude::*};
use trimtab_testing::{ControlPlane, Fault, TestManager};

use crate::{probe::*, world::*};

in_each_mode![
    a_write_that_the_server_cannot_be_asked_about_is_settled_by_a_new_list,
    a_write_to_a_place_that_does_not_exist_delays_no_read,
    reads_that_time_out_behind_a_slow_list_ask_for_no_other,
    every_case_holds_on_the_fake,
    a_write_whose_reply_is_lost_is_settled_by_asking,
    a_read_waits_only_for_its_own_key_and_fails_rather_than_be_stale,
    a_write_is_seen_across_controllers_and_in_the_object_handed_over,
];

/// Milliseconds by which each piece of a watch is held.
type Lag = Arc<AtomicU64>;
const FOR_EVER: u64 = 3_600_000;

type Cx = Context<Widget>;
type Case = for<'a> fn(&'a Cx, &'a Lag) -> BoxFuture<'a, ()>;

const CASES: [Case; 5] = [
    |cx, _| generated_names_are_created_exactly_three_times(cx).boxed(),
    |cx, lag| a_write_that_leaves_the_cache_as_it_is_delays_no_read(cx, lag).boxed(),
    |cx, _| what_was_deleted_released_or_moved_out_is_not_seen(cx).boxed(),
    |cx, _| field_selectors_bindings_and_evictions_are_settled_by_the_server(cx).boxed(),
    |cx, _| an_owned_child_is_created_updated_and_never_stolen(cx).boxed(),
];

fn cached(name: &str, extra: Value) -> ConfigMap {
    let mut metadata = json!({"name": name, "labels": {"cached": "yes"}});
    metadata
        .as_object_mut()
        .unwrap()
        .extend(extra.as_object().cloned().unwrap_or_default());
    from_value(json!({"metadata": metadata})).unwrap()
}

async fn create(cx: &Cx, map: ConfigMap) {
    cx.api().create(&Default::default(), &map).await.unwrap();
}

async fn patch(cx: &Cx, name: &str, patch: Value) {
    cx.api::<ConfigMap>()
        .patch(name, &Default::default(), &Patch::Merge(patch))
        .await
        .unwrap();
}

async fn names(cx: &Cx) -> Vec<String> {
    cx.list(Query::<ConfigMap>::all())
        .await
        .unwrap()
        .iter()
        .map(|map| map.name_any())
        .collect()
}

async fn generated_names_are_created_exactly_three_times(cx: &Cx) {
    for _ in 0..6 {
        if names(cx).await.len() < 3 {
            create(
                cx,
                cached("", json!({"name": null, "generateName": "child-"})),
            )
            .await;
        }
    }
    assert_eq!(
        cx.api::<ConfigMap>()
            .list(&Default::default())
            .await
            .unwrap()
            .items
            .len(),
        3
    );
}

async fn a_write_that_leaves_the_cache_as_it_is_delays_no_read(cx: &Cx, lag: &Lag) {
    create(cx, cached("kept", json!({}))).await;
    assert_eq!(names(cx).await, ["kept"]);
    lag.store(FOR_EVER, SeqCst);

    create(cx, map("outside")).await;
    patch(cx, "outside", json!({"data": {"x": "1"}})).await;
    cx.api::<ConfigMap>()
        .delete("outside", &Default::default())
        .await
        .unwrap();
    let elsewhere = cached("", json!({"name": null, "generateName": "elsewhere-"}));
    Api::namespaced(cx.client(), "kube-public")
        .create(&Default::default(), &elsewhere)
        .await
        .unwrap();
    cx.api()
        .create(
            &PostParams {
                dry_run: true,
                ..Default::default()
            },
            &cached("dry", json!({})),
        )
        .await
        .unwrap();
    cx.api::<ConfigMap>()
        .delete("kept", &DeleteParams::default().dry_run())
        .await
        .unwrap();
    patch(cx, "kept", json!({})).await;
    assert_eq!(names(cx).await, ["kept"]);
}

async fn what_was_deleted_released_or_moved_out_is_not_seen(cx: &Cx) {
    let api = cx.api::<ConfigMap>();
    // First the cache has the object when it goes. Then it has yet to hear that the object ever
    // existed.
    for seen_first in [true, false] {
        for how in ["deleted", "released", "moved", "swept"] {
            let name = format!("{how}-{seen_first}");
            create(
                cx,
                cached(
                    &name,
                    json!({"finalizers": (how == "released").then_some(["example.com/hold"])}),
                ),
            )
            .await;
            if seen_first {
                assert_eq!(names(cx).await, [&*name]);
            }
            match how {
                "moved" => patch(cx, &name, json!({"metadata": {"labels": null}})).await,
                "swept" => drop(
                    api.delete_collection(&Default::default(), &Default::default())
                        .await
                        .unwrap(),
                ),
                _ => drop(api.delete(&name, &Default::default()).await.unwrap()),
            }
            if how == "released" {
                patch(cx, &name, json!({"metadata": {"finalizers": null}})).await;
            }
            assert!(
                cx.get::<ConfigMap>(cx.key().sibling(&name))
                    .await
                    .unwrap()
                    .is_none(),
                "{name}"
            );
            assert_eq!(names(cx).await, NONE);
        }
    }
}

async fn field_selectors_bindings_and_evictions_are_settled_by_the_server(cx: &Cx) {
    let (api, options) = (cx.api::<Pod>(), PostParams::default());
    let unbound = async || cx.list(Query::<Pod>::all()).await.unwrap().len();
    for name in ["bound", "evicted"] {
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
        api.create(&options, &from_value(pod).unwrap())
            .await
            .unwrap();
    }
    assert_eq!(unbound().await, 2);
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "bound"}, "target": {"name": "n"}});
    api.create_subresource::<_, Value>("binding", "bound", &options, &binding)
        .await
        .unwrap();
    assert_eq!(unbound().await, 1);
    api.evict("evicted", &Default::default()).await.unwrap();
    assert_eq!(unbound().await, 0);
}

async fn an_owned_child_is_created_updated_and_never_stolen(cx: &Cx) {
    for value in ["1", "2"] {
        let data = Some([("x".to_owned(), value.to_owned())].into());
        cx.apply_owned(ConfigMap {
            data: data.clone(),
            ..cached("ours", json!({}))
        })
        .await
        .unwrap();
        assert_eq!(
            cx.get::<ConfigMap>(cx.key().sibling("ours"))
                .await
                .unwrap()
                .unwrap()
                .data,
            data
        );
    }
    let owners =
        json!([{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "u", "controller": true}]);
    // The fake collects a child at once if its owner does not exist, unless a finalizer holds it.
    create(
        cx,
        cached(
            "theirs",
            json!({"labels": null, "ownerReferences": owners, "finalizers": ["example.com/hold"]}),
        ),
    )
    .await;
    assert_eq!(
        cx.apply_owned(map("theirs")).await.unwrap_err().kind(),
        ErrorKind::NotOwner
    );
    let refused = cx
        .set_status(json!({"misspelt": "hunter2"}))
        .await
        .unwrap_err()
        .to_string();
    assert!(
        refused.contains("unknown field") && !refused.contains("hunter2"),
        "{refused}"
    );
    cx.set_status(noted("done")).await.unwrap();
    assert!(
        cx.get::<Widget>(cx.key().clone())
            .await
            .unwrap()
            .unwrap()
            .status
            .is_some()
    );
}

#[derive(Reconciler)]
#[reconciler(kind = Widget, owns(ConfigMap, labels = "cached"), reads(Pod, fields = "spec.nodeName="))]
struct Once {
    case: Case,
    lag: Lag,
    ended: mpsc::UnboundedSender<std::thread::Result<()>>,
}

impl Reconcile<Widget> for Once {
    async fn reconcile(&self, _: Arc<Widget>, cx: &Cx) -> Outcome {
        self.lag.store(150, SeqCst);
        self.ended
            .send(
                AssertUnwindSafe((self.case)(cx, &self.lag))
                    .catch_unwind()
                    .await,
            )
            .unwrap();
        std::future::pending().await
    }
}

fn lagging(client: Client, lag: Lag) -> Client {
    let send = move |request: http::Request<_>| {
        let (client, lag) = (client.clone(), lag.clone());
        let watch = request
            .uri()
            .query()
            .is_some_and(|query| query.contains("watch=true"));
        let held = move |frame| {
            tokio::time::sleep(Duration::from_millis(if watch {
                lag.load(SeqCst)
            } else {
                0
            }))
            .map(|()| frame)
        };
        async move {
            Ok::<_, kube::Error>(
                client
                    .send(request)
                    .await?
                    .map(|body| StreamBody::new(BodyStream::new(body).then(held))),
            )
        }
    };
    Client::new(tower::service_fn(send), "default")
}

async fn play(client: Client, mode: Mode, namespace: &str, case: Case) {
    let options = PostParams::default();
    Api::<Namespace>::all(client.clone())
        .create(
            &options,
            &from_value(json!({"metadata": {"name": namespace}})).unwrap(),
        )
        .await
        .unwrap();
    Api::namespaced(client.clone(), namespace)
        .create(&options, &Widget::new("a", WidgetSpec::default()))
        .await
        .unwrap();
    let (lag, (ended, mut endings)) = (Lag::default(), mpsc::unbounded_channel());
    let controller = Controller::new(Once {
        case,
        lag: lag.clone(),
        ended,
    })
    .namespaces([namespace])
    .cache::<ConfigMap>(|watch| in_mode(mode, watch))
    .cache::<Pod>(|watch| in_mode(mode, watch));
    let manager = TestManager::start(Manager::new(lagging(client, lag)).controller(controller));
    endings
        .recv()
        .await
        .unwrap()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    assert_eq!(
        manager.metric("trimtab_informer_lists_total", &[("cause", "requested")]),
        0.0
    );
}

async fn every_case_holds_on_the_fake(world: World) {
    for (number, case) in CASES.into_iter().enumerate() {
        play(
            world.link.client(),
            world.mode,
            &format!("case-{number}"),
            case,
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn every_case_holds_on_a_real_server() {
    let plane = ControlPlane::start().await.unwrap();
    plane.install::<Widget>().await.unwrap();
    for (number, case) in CASES.into_iter().enumerate() {
        play(plane.client(), Mode::Large, &format!("case-{number}"), case).await;
    }
}

async fn a_write_whose_reply_is_lost_is_settled_by_asking(world: World) {
    let reconcile: Hook = hook!(|_, cx, runs| {
        let api = cx.api::<ConfigMap>();
        let generated: ConfigMap = from_value(json!({"metadata": {"generateName": "child-"}}))?;
        for child in [map("named"), generated] {
            let created =
                tokio::time::timeout(seconds(1), api.create(&Default::default(), &child)).await;
            assert!(!matches!(created, Ok(Ok(_))));
            runs.note(cx.scan(Query::<ConfigMap>::all()).await?.len());
        }
    });
    let faults = [
        (Fault::LoseReply, true),
        (Fault::ActThenStatus(504), true),
        (Fault::StallBody(0), true),
        (Fault::Hang, false),
    ];
    for (fault, stored) in faults {
        let world = World::new(world.mode, Default::default());
        world.put("a", 1);
        world.link.lag("*", seconds(5));
        world.fail(2, fault, |request| request.is_write());
        let (_manager, runs) = world.start(reconcile, |c| c).await;
        wait(20).await;
        assert_eq!(
            runs.take(),
            if stored {
                ["a", "1", "2"]
            } else {
                ["a", "0", "0"]
            },
            "{fault:?}"
        );
    }
}

async fn a_read_waits_only_for_its_own_key_and_fails_rather_than_be_stale(world: World) {
    world.put("a", 1);
    world.link.hold("configmaps");
    let reconcile: Hook = hook!(|_, cx, runs| {
        cx.apply(map("written")).await?;
        runs.note(cx.get::<ConfigMap>(key("other")).await?.is_some());
        runs.note(cx.get::<ConfigMap>(key("written")).await?.is_some())
    });
    let (manager, runs) = world.start(reconcile, |c| c).await;
    wait(28).await;
    assert_eq!(runs.take(), ["a", "false"]);
    wait(2).await;
    assert_eq!(errors(&manager), 1.0);
    assert_eq!(
        runs.take()[..3],
        ["a", "false", "true"],
        "the list that the timeout asked for shows the write"
    );
    assert!(manager.metric("trimtab_controller_write_wait_seconds", &[]) >= 1.0);
}

async fn a_write_is_seen_across_controllers_and_in_the_object_handed_over(world: World) {
    world.put("a", 1);
    world.link.lag("*", seconds(10));
    let writer: Hook = hook!(|_, cx, _| {
        cx.apply(map("written")).await?;
        cx.set_status(noted("written")).await?
    });
    let reader: Hook = hook!(|widget, cx, runs| {
        if runs.count("a") == 1 {
            return Ok(Action::requeue_after(seconds(1)));
        }
        runs.note(widget.status.is_some() && cx.get::<ConfigMap>(key("written")).await?.is_some())
    });
    let ((writer, _), (reader, runs)) = (
        probe(world.mode, writer, IDLE),
        probe(world.mode, reader, IDLE),
    );
    let _manager = TestManager::start(
        world
            .link
            .manager()
            .controller(reader.name("reader"))
            .controller(writer),
    );
    wait(20).await;
    assert_eq!(runs.take()[..3], ["a", "a", "true"]);
}

async fn reads_that_time_out_behind_a_slow_list_ask_for_no_other(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|_, cx, runs| {
        cx.apply(map(&format!("m{}", runs.count("a")))).await?;
        cx.scan(Query::<ConfigMap>::all()).await?;
        return Ok(Action::requeue_after(seconds(5)));
    });
    let (manager, _) = world.start(reconcile, |c| c).await;
    world.fail(usize::MAX, Fault::Delay(seconds(60)), |request| {
        request.path.contains("sendInitialEvents")
    });
    world.link.expire_watches();
    wait(300).await;
    assert!(errors(&manager) >= 1.0);
    assert_eq!(
        manager.metric("trimtab_informer_lists_total", &[("cause", "requested")]),
        0.0
    );
}

async fn a_write_that_the_server_cannot_be_asked_about_is_settled_by_a_new_list(world: World) {
    world.put("a", 1);
    world.link.hold("configmaps");
    world.fail(1, Fault::LoseReply, |request| request.is_write());
    world.fail(usize::MAX, Fault::Status(403), |request| {
        request.path.contains("fieldSelector")
    });
    let reconcile: Hook = hook!(|_, cx, runs| {
        cx.apply(map("written")).await.unwrap_err();
        runs.note(cx.scan(Query::<ConfigMap>::all()).await?.len())
    });
    let (manager, runs) = world.start(reconcile, |c| c).await;
    assert_eq!(runs.take(), ["a", "1"]);
    let lists = manager.metric("trimtab_informer_lists_total", &[("cause", "requested")]);
    assert_eq!(lists, 1.0);
}

async fn a_write_to_a_place_that_does_not_exist_delays_no_read(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|_, cx, runs| {
        // Namespaces are in no namespace, so this gets a 404, and so would a list of that place.
        let kind = kube::core::ApiResource::erase::<Namespace>(&());
        let misplaced =
            Api::<kube::core::DynamicObject>::namespaced_with(cx.client(), "default", &kind);
        misplaced
            .patch("x", &Default::default(), &Patch::Merge(json!({})))
            .await
            .unwrap_err();
        runs.note(cx.list(Query::<Namespace>::all()).await?.len())
    });
    let (_manager, runs) = world
        .start(reconcile, |c| c.cache::<Namespace>(|watch| watch))
        .await;
    assert_eq!(runs.take(), ["a", "4"]);
}
