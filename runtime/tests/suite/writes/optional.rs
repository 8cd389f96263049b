//! Kinds and sources that the manager can do without.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;
use trimtab::{LeaderElection, informer::Informer, prelude::*, source::Poll};
use trimtab_testing::TestManager;

use crate::{probe::*, server::*, world::*};

on_both_servers!(a_crd_comes_and_goes_under_a_manager_that_stays_ready);
in_each_mode!(
    a_kind_with_no_objects_wakes_those_who_asked_and_a_write_without_asking_says_so,
    a_missing_permission_is_no_absence_and_a_kind_that_another_needs_is_not_optional,
    a_source_that_fails_holds_up_neither_the_start_nor_a_takeover,
);

#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "optional.example.com",
    version = "v1",
    kind = "Monitor",
    namespaced
)]
struct MonitorSpec {
    port: Option<i64>,
}

#[derive(Reconciler)]
#[reconciler(kind = Widget, owns(Monitor, optional))]
struct Monitored;

impl Reconcile<Widget> for Monitored {
    async fn reconcile(&self, widget: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        let is_installed = cx.installed::<Monitor>().await?;
        if is_installed {
            let port = Some(widget.spec.size);
            cx.apply_owned(Monitor::new(cx.key().name(), MonitorSpec { port }))
                .await?;
        }
        cx.prune::<Monitor>().await?;
        cx.set_status(noted(is_installed)).await?;
        Ok(Action::done())
    }
}

async fn a_crd_comes_and_goes_under_a_manager_that_stays_ready(server: Server) {
    let server = server.under_rbac(Monitored).await;
    let crds = server.of::<CustomResourceDefinition>();
    let manager = Manager::new(server.link.client())
        .controller(Controller::new(Monitored).namespaces([&server.namespace]));
    let endpoints = manager.endpoints();
    let registry = manager.registry().clone();
    let series = || {
        let mut families = registry.gather();
        families.retain(|family| family.name().starts_with("trimtab_informer"));
        families
            .iter()
            .map(|family| family.get_metric().len())
            .sum::<usize>()
    };
    let manager = Running::start(manager);
    let widgets = server.of::<Widget>();
    server.put("a", 1).await;
    widgets
        .when("a", |widget| widget["status"]["note"] == "false")
        .await;
    let series_at_start = series();

    for is_installed in [true, false, true, false, true] {
        let begun = Instant::now();
        if is_installed {
            crds.create(Monitor::crd_name(), json!(Monitor::crd()))
                .await;
        } else {
            crds.delete(Monitor::crd_name()).await;
        }
        while widgets.get("a").await["status"]["note"] != is_installed.to_string().as_str() {
            assert!(is_ready(&endpoints).await);
            assert!(begun.elapsed() < seconds(15));
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        println!("installed: {is_installed}, after {:?}", begun.elapsed());
        if is_installed {
            server
                .of::<Monitor>()
                .patch("a", json!({"spec": {"port": 9}}))
                .await;
            server
                .of::<Monitor>()
                .when("a", |monitor| monitor["spec"]["port"] == 1)
                .await;
        } else {
            crds.gone(Monitor::crd_name()).await;
        }
        let wanted = usize::from(is_installed);
        until("one watch at most is open", async || {
            server.link.open_watches("monitors") == wanted
        })
        .await;
        assert_eq!(series(), series_at_start);
    }
    assert_eq!(manager.errors(), 0.0);
}

fn optional(controller: Controller<Probe>) -> Controller<Probe> {
    controller
        .cache::<Monitor>(|watch| watch)
        .owns::<Monitor>(None)
        .optional::<Monitor>()
}

async fn a_kind_with_no_objects_wakes_those_who_asked_and_a_write_without_asking_says_so(
    world: World,
) {
    let reconcile: Hook = hook!(|_, cx, runs| {
        match cx.key().name() {
            "asks" => runs.note(cx.installed::<Monitor>().await?),
            "reads" => runs.note(cx.list(Query::<Monitor>::all()).await?.len()),
            _ => {
                let result = cx
                    .apply_owned(Monitor::new("m", MonitorSpec::default()))
                    .await;
                result.map_err(Failure::terminal)?;
            }
        }
    });
    world.put("asks", 1);
    world.put("reads", 1);
    let (_manager, runs) = world.start(reconcile, optional).await;
    assert_eq!(runs.take(), ["asks", "false", "reads", "0"]);
    world.cluster.install::<Monitor>().unwrap();
    wait(10).await;
    assert_eq!(runs.take(), ["asks", "true"]);

    world
        .cluster
        .delete::<CustomResourceDefinition>("", Monitor::crd_name())
        .unwrap();
    wait(10).await;
    world.put("writes", 1);
    wait(1).await;
    assert!(
        logs().contains("its CRD is not installed; ask `cx.installed` first"),
        "{}",
        logs()
    );
    world.cluster.install::<Monitor>().unwrap();
    wait(10).await;
    assert_eq!(world.cluster.list::<Monitor>().len(), 1);
}

async fn a_missing_permission_is_no_absence_and_a_kind_that_another_needs_is_not_optional(
    world: World,
) {
    let failure =
        async |manager: Manager| manager.run_until(wait(600)).await.unwrap_err().to_string();
    let needy = probe(Mode::Default, IDLE, IDLE)
        .0
        .cache::<Monitor>(|watch| watch);
    let error = failure(world.link.manager().controller(Monitored).controller(needy)).await;
    assert!(error.contains("is its CRD installed?"), "{error}");

    // Without the CRD, the same 403 does no harm.
    world.link.intercept(|request| {
        request
            .to_string()
            .contains("monitors")
            .then_some(trimtab_testing::Fault::Status(403))
    });
    world
        .link
        .manager()
        .controller(Monitored)
        .run_until(wait(600))
        .await
        .unwrap();
    world.cluster.install::<Monitor>().unwrap();
    let error = failure(world.link.manager().controller(Monitored)).await;
    assert!(error.contains("grant the verbs list and watch"), "{error}");

    let own_kind = Controller::new(Monitored).optional::<Widget>();
    assert!(
        failure(world.link.manager().controller(own_kind))
            .await
            .contains("cannot be `optional`")
    );
}

async fn a_source_that_fails_holds_up_neither_the_start_nor_a_takeover(world: World) {
    let reconcile: Hook = hook!(|_, cx, runs| {
        if cx.installed::<Disk>().await? {
            runs.note(format!(
                "{} disks",
                cx.list(Query::<Disk>::all()).await?.len()
            ));
        }
    });
    let is_up = Arc::new(AtomicBool::new(false));
    let start = || {
        let is_up = is_up.clone();
        let list = move || {
            std::future::ready(if is_up.load(SeqCst) {
                Ok(Vec::<Disk>::new())
            } else {
                Err("it is down".into())
            })
        };
        let disks = Informer::builder("disks", Poll::new(seconds(10), list)).build();
        let (controller, runs) = probe(world.mode, reconcile, IDLE);
        let controller = optional(controller).source(disks).optional::<Disk>();
        let manager = world
            .link
            .manager()
            .controller(controller)
            .leader_election(LeaderElection::new("lease"));
        (manager.endpoints(), TestManager::start(manager), runs)
    };
    world.put("a", 1);
    let (endpoints, first, runs) = start();
    wait(1).await;
    assert!(is_ready(&endpoints).await);
    assert_eq!(runs.take(), ["a"]);

    let (_, _second, runs) = start();
    wait(1).await;
    first.stop().await.unwrap();
    wait(10).await;
    assert_eq!(runs.take(), ["a"]);
    is_up.store(true, SeqCst);
    wait(60).await;
    assert_eq!(runs.take(), ["a", "0 disks"]);
}
