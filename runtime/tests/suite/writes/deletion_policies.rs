//! The three ways to delete an owner, against reconciles that run and watches that lag.

use std::time::Duration;

use futures::future::join_all;
use http::Method;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use tokio::time::sleep;
use trimtab::prelude::*;

use crate::{probe::*, server::*, world::*};

on_both_servers![
    an_orphan_stays_whatever_the_caches_have_seen,
    a_collected_child_is_not_created_again_whatever_the_caches_have_seen,
    a_cleanup_creates_a_child_and_adopts_no_orphan,
    a_cleanup_prunes_no_child_that_is_to_be_orphaned,
    a_cleanup_that_a_namespace_deletion_blocks_is_reported_once,
    a_manager_that_starts_after_the_deletion_creates_no_child,
    seeded_races_lose_no_orphan_and_bring_back_no_collected_child,
];

pub(super) const OURS: &str = "example.com/ours";
const THEIRS: &str = "example.com/theirs";

const ONE_CHILD: Hook = hook!(|_, cx, _| { cx.apply_owned(map("child")).await? });

pub(super) fn is_orphan(child: &Value) -> bool {
    child["metadata"]["ownerReferences"].is_null()
}

/// Runs each key again and again, so that no test depends on which event wakes it.
pub(super) fn restless(controller: Controller<Probe>) -> Controller<Probe> {
    controller
        .owns::<ConfigMap>(None)
        .resync(Duration::from_millis(100))
}

/// How an owner `a` with one child is deleted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Situation {
    pub(super) has_foreign_finalizer: bool,
    pub(super) held_watches: &'static [&'static str],
    pub(super) child_selector: &'static str,
}

fn situations() -> Vec<Situation> {
    let mut situations = Vec::new();
    for has_foreign_finalizer in [false, true] {
        let watches: [&[&str]; 4] = [
            &[],
            &["widgets"],
            &["configmaps"],
            &["widgets", "configmaps"],
        ];
        for held_watches in watches {
            situations.push(Situation {
                has_foreign_finalizer,
                held_watches,
                child_selector: "",
            });
        }
        situations.push(Situation {
            has_foreign_finalizer,
            held_watches: &["widgets"],
            child_selector: "hides=the-child",
        });
    }
    situations
}

impl Situation {
    /// Returns when the owner is gone, and the controller has had every chance to do harm.
    pub(super) async fn play(self, server: &Server, reconcile: Hook, options: &DeleteParams) {
        let (widgets, maps) = (server.of::<Widget>(), server.of::<ConfigMap>());
        server.put("a", 1).await;
        if self.has_foreign_finalizer {
            widgets.set_finalizers("a", &[THEIRS]).await;
        }
        let (manager, runs) = server.start(reconcile, |c| {
            restless(c).cache::<ConfigMap>(|watch| watch.labels(self.child_selector))
        });
        runs.reach("a", 5).await;
        maps.exists("child").await;

        for plural in self.held_watches {
            server.link.lag(plural, HELD);
        }
        widgets.delete_with("a", options).await;
        if self.has_foreign_finalizer {
            widgets
                .when("a", |owner| {
                    owner["metadata"]["finalizers"] == json!([THEIRS])
                })
                .await;
            wait(1).await;
            widgets.set_finalizers("a", &[]).await;
        }
        widgets.gone("a").await;
        for plural in self.held_watches.iter().rev() {
            wait(1).await;
            server.link.lag(plural, Duration::ZERO);
        }
        server.settle().await;
        assert_eq!(manager.errors(), 0.0, "{self:?}");
        assert_eq!(
            server.link.count(201),
            1,
            "the child is created once: {self:?}"
        );
    }
}

pub(super) async fn keeps_its_orphan(server: &Server, reconcile: Hook) {
    let play = async |situation: Situation| {
        let server = server.sibling().await;
        situation
            .play(&server, reconcile, &DeleteParams::orphan())
            .await;
        let child = server.of::<ConfigMap>().find("child").await;
        assert!(
            child.as_ref().is_some_and(is_orphan),
            "{situation:?}: {child:?}"
        );
    };
    join_all(situations().into_iter().map(play)).await;
}

async fn an_orphan_stays_whatever_the_caches_have_seen(server: Server) {
    keeps_its_orphan(&server, ONE_CHILD).await;
}

async fn a_collected_child_is_not_created_again_whatever_the_caches_have_seen(server: Server) {
    let play = async |situation: Situation, options: DeleteParams| {
        let server = server.sibling().await;
        situation.play(&server, ONE_CHILD, &options).await;
        server.of::<ConfigMap>().gone("child").await;
    };
    for options in [DeleteParams::background(), DeleteParams::foreground()] {
        join_all(
            situations()
                .into_iter()
                .map(|situation| play(situation, options.clone())),
        )
        .await;
    }
}

async fn a_cleanup_creates_a_child_and_adopts_no_orphan(server: Server) {
    let cleanup: Hook = hook!(|_, cx, _| {
        cx.apply_owned(map("child")).await?;
        let backup = cx.apply_owned(map("backup")).await?;
        if backup.data.is_none() {
            return Ok(Action::requeue_after(seconds(1)));
        }
    });
    let play = async |options: DeleteParams, keeps_child: bool| {
        let server = server.sibling().await;
        let (widgets, maps) = (server.of::<Widget>(), server.of::<ConfigMap>());
        server.put("a", 1).await;
        let (manager, _) = server.start_with_ending(ONE_CHILD, cleanup, |c| {
            c.owns::<ConfigMap>(None)
                .finalizer(OURS)
                .predicate(Predicate::generation())
        });
        maps.exists("child").await;
        server.settle().await;

        widgets.delete_with("a", &options).await;
        widgets
            .when("a", |owner| {
                owner["metadata"]["finalizers"] == json!([OURS])
            })
            .await;
        assert!(!is_orphan(&maps.exists("backup").await));
        maps.patch("backup", json!({"data": {"done": ""}})).await;
        widgets.gone("a").await;
        maps.gone("backup").await;
        if keeps_child {
            assert!(is_orphan(&maps.get("child").await));
        } else {
            maps.gone("child").await;
        }
        assert_eq!(manager.errors(), 0.0);
    };
    join_all([
        play(DeleteParams::orphan(), true),
        play(DeleteParams::foreground(), false),
        play(DeleteParams::background(), false),
    ])
    .await;
}

const PRUNE: Hook = hook!(|_, cx, _| { cx.prune::<ConfigMap>().await? });

async fn a_cleanup_prunes_no_child_that_is_to_be_orphaned(server: Server) {
    let children: Hook = hook!(|_, cx, _| {
        // So many that a real collector is still at work when the cleanup begins.
        for number in 0..30 {
            cx.apply_owned(map(&format!("child-{number}"))).await?;
        }
    });
    let (widgets, maps) = (server.of::<Widget>(), server.of::<ConfigMap>());
    server.put("a", 1).await;
    let (manager, _) = server.start_with_ending(children, PRUNE, |c| {
        c.owns::<ConfigMap>(None).finalizer(OURS)
    });
    maps.exists("child-29").await;
    server.settle().await;

    widgets.delete_with("a", &DeleteParams::orphan()).await;
    widgets.gone("a").await;
    assert_eq!(maps.list().await.len(), 30);
    assert_eq!(manager.errors(), 0.0);
}

#[test]
fn nor_does_it_when_the_collector_lags() {
    let scenario = |scenario: &mut trimtab_testing::Scenario| {
        scenario.manager(|manager| {
            let (controller, _) = probe(Mode::Default, ONE_CHILD, PRUNE);
            let controller = controller.owns::<ConfigMap>(None).finalizer(OURS);
            manager.crd::<Widget>().controller(controller)
        });
        scenario.script(async |cluster| {
            cluster.create(&named::<Widget>("a", json!({"spec": {"size": 1}})))?;
            while cluster.list::<ConfigMap>().is_empty() {
                sleep(seconds(1)).await;
            }
            let widgets = kube::Api::<Widget>::default_namespaced(cluster.client());
            widgets.delete("a", &DeleteParams::orphan()).await?;
            Ok(())
        });
        scenario.eventually("only the child is left", |cluster| {
            cluster.list::<Widget>().is_empty() && cluster.list::<ConfigMap>().len() == 1
        });
        Ok(())
    };
    trimtab_testing::Simulation::new(scenario)
        .lagging_garbage_collector()
        .seeds(20)
        .run();
}

async fn a_cleanup_that_a_namespace_deletion_blocks_is_reported_once(server: Server) {
    server.put("a", 1).await;
    let cleanup: Hook = hook!(|_, cx, _| { cx.apply_owned(map("backup")).await? });
    let (manager, runs) =
        server.start_with_ending(IDLE, cleanup, |c| c.owns::<ConfigMap>(None).finalizer(OURS));
    runs.reach("a", 1).await;
    server.of::<Namespace>().delete(&server.namespace).await;
    runs.reach("cleanup a", 3).await;
    assert_eq!(
        logs().matches("`cleanup` cannot create anything").count(),
        1
    );
    assert_eq!(manager.errors(), 0.0);
}

async fn a_manager_that_starts_after_the_deletion_creates_no_child(server: Server) {
    server.put("a", 1).await;
    server.of::<Widget>().set_finalizers("a", &[THEIRS]).await;
    server.of::<Widget>().delete("a").await;
    server
        .inside(
            |c| c,
            script!(|server, cx| {
                let error = cx.apply_owned(map("child")).await.unwrap_err();
                assert_eq!(error.kind(), trimtab::ErrorKind::Conflict);
                assert_mentions(error, &["is being deleted", "`cleanup`"]);
                assert!(server.link.requests().is_empty());
            }),
        )
        .await;
}

const OWNERS: usize = 6;
const CHILDREN: usize = 3;

/// A Widget's size is the milliseconds between its children.
const SLOW_CHILDREN: Hook = hook!(|widget, cx, _| {
    for number in 0..CHILDREN {
        sleep(Duration::from_millis(widget.spec.size as u64)).await;
        cx.apply_owned(map(&format!("{}-{number}", cx.key().name())))
            .await?;
    }
});

async fn race(server: Server, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut up_to = |most| Duration::from_millis(rng.u64(..most));
    let (widgets, maps) = (server.of::<Widget>(), server.of::<ConfigMap>());
    for owner in 0..OWNERS {
        server
            .put(&format!("w{owner}"), up_to(60).as_millis() as i64)
            .await;
    }
    let (manager, _) = server.start(SLOW_CHILDREN, |c| restless(c).workers(OWNERS));
    until("all children exist", async || {
        maps.list().await.len() == OWNERS * CHILDREN
    })
    .await;
    wait(1).await;
    // All but the informers' first lists.
    let reads = server
        .link
        .requests()
        .into_iter()
        .filter(|request| request.method == Method::GET);
    assert!(
        reads.count() <= 2,
        "seed {seed}: a first creation asks nothing"
    );
    assert_eq!(server.link.count(409), 0, "seed {seed}");

    server.link.lag("widgets", up_to(400));
    server.link.lag("configmaps", up_to(100));
    let delete = async |owner: usize, delay: Duration, held_for: Option<Duration>| {
        let name = format!("w{owner}");
        let policies = [
            DeleteParams::orphan(),
            DeleteParams::foreground(),
            DeleteParams::background(),
        ];
        if held_for.is_some() {
            widgets.set_finalizers(&name, &[THEIRS]).await;
        }
        sleep(delay).await;
        widgets.delete_with(&name, &policies[owner % 3]).await;
        if let Some(held_for) = held_for {
            widgets
                .when(&name, |owner| {
                    owner["metadata"]["finalizers"] == json!([THEIRS])
                })
                .await;
            sleep(held_for).await;
            widgets.set_finalizers(&name, &[]).await;
        }
        widgets.gone(&name).await;
    };
    join_all((0..OWNERS).map(|owner| delete(owner, up_to(500), (owner >= 3).then(|| up_to(500)))))
        .await;
    wait(1).await;
    for plural in ["widgets", "configmaps"] {
        server.link.lag(plural, Duration::ZERO);
    }
    server.settle().await;

    until("the collector is done", async || {
        maps.list().await.iter().all(is_orphan)
    })
    .await;
    let left: Vec<_> = maps
        .list()
        .await
        .iter()
        .map(|child| child["metadata"]["name"].clone())
        .collect();
    assert_eq!(
        left,
        ["w0-0", "w0-1", "w0-2", "w3-0", "w3-1", "w3-2"],
        "seed {seed}"
    );
    assert_eq!(server.link.count(201), OWNERS * CHILDREN, "seed {seed}");
    assert_eq!(manager.errors(), 0.0, "seed {seed}");
}

async fn seeded_races_lose_no_orphan_and_bring_back_no_collected_child(server: Server) {
    for seed in 0..8 {
        race(server.sibling().await, seed).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_races_end_the_same_on_several_threads() {
    let server = Server::fake(Mode::Default).await;
    join_all((0..2).map(async |seed| race(server.sibling().await, seed).await)).await;
}
