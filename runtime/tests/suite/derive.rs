//! The derive: what it accepts, and what it says about mistakes.

use std::{future::pending, marker::PhantomData, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::{ApiResource, PartialObjectMeta};
use serde_json::json;
use trimtab::{Kind, Store, prelude::*, queue::Retry};
use trimtab_testing::TestManager;

use crate::{probe::Runs, world::*, writes::AnyKind};

#[derive(Reconciler)]
#[reconciler(kind = K, name = "generic", workers = 2, timeout = "7s", resync = "1h")]
#[reconciler(retry = Retry::schedule([seconds(13)]), labels = self.selector, keep_managed_fields)]
#[reconciler(transform = |object| object.meta_mut().annotations = None, decoded, json)]
#[reconciler(watches(PartialObjectMeta<Secret>, k8s_openapi::api::core::v1::Service, map = everything))]
struct Generic<K: Kind<DynamicType = ()>, const N: usize> {
    selector: &'static str,
    runs: Runs,
    kind: PhantomData<K>,
}

fn everything<T, K: Object>(_: &T, reconciled: &Store<K>) -> Vec<K::Key> {
    reconciled.keys()
}

impl<K: Kind<DynamicType = ()> + std::fmt::Debug, const N: usize> Reconcile<K> for Generic<K, N> {
    async fn reconcile(&self, object: Arc<K>, cx: &Context<K>) -> Outcome {
        self.runs.note(format!(
            "{N} {} {}",
            cx.key().name(),
            object.meta().managed_fields.is_some()
        ));
        if object.meta().annotations.is_some() {
            self.runs.note("saw annotations");
        }
        match cx.key().name() {
            "failing" => Err("on purpose".into()),
            "hanging" => pending().await,
            _ => Ok(Action::done()),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_generic_controller_gets_every_option() {
    let world = World::new(Mode::Default, Default::default());
    let runs = Runs::default();
    let picked = json!({"metadata": {"labels": {"pick": "me"}, "annotations": {"a": "b"}}});
    world.put_map("chosen", picked.clone());
    world.put_map("other", json!({}));
    let generic = Generic::<ConfigMap, 7> {
        selector: "pick=me",
        runs: runs.clone(),
        kind: PhantomData,
    };
    let manager = TestManager::start(world.link.manager().controller(generic));
    world.settle().await;
    assert_eq!(runs.count("7 chosen true"), 1);
    assert_eq!(runs.count("saw annotations"), 0, "the transform drops them");
    let add_secret = || {
        world
            .cluster
            .load_yaml("{apiVersion: v1, kind: Secret, metadata: {name: s}}")
            .unwrap()
    };
    assert_eq!(world.caused_by(&runs, add_secret).await, ["7 chosen true"]);
    assert_eq!(
        manager.metric(
            "controller_runtime_max_concurrent_reconciles",
            &[("controller", "generic")]
        ),
        2.0
    );

    // Nothing changes, so only the resync runs the key. Its period has jitter.
    wait(50 * 60).await;
    assert_eq!(runs.count("7 chosen true"), 0);
    wait(30 * 60).await;
    assert_eq!(runs.count("7 chosen true"), 1);

    // A failure waits for the retry schedule, and a hang first waits for the timeout.
    world.put_map("failing", picked.clone());
    world.put_map("hanging", picked);
    wait(30).await;
    assert_eq!(runs.gaps("7 failing true"), [13_000, 13_000]);
    assert_eq!(runs.gaps("7 hanging true"), [7_000 + 13_000]);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_known_only_at_run_time_keeps_to_the_controllers_namespaces() {
    let world = World::new(Mode::Default, Default::default());
    world.put("a", 5);
    let controller =
        Controller::new(AnyKind(ApiResource::erase::<Widget>(&()))).namespaces(["kube-public"]);
    let _manager = TestManager::start(world.link.manager().controller(controller));
    world.settle().await;
    assert!(world.widget("a").unwrap().status.is_none());
    assert_eq!(
        world
            .requests(|request| request.namespace == "kube-public")
            .len(),
        world.cluster.requests().len()
    );
}

#[test]
#[ignore = "builds the dependencies again, and the compiler's wording differs between its versions"]
fn mistakes_are_explained_where_they_stand() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
