//! Each option of the simulation finds a bug that the defaults let pass.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use kube::{Api, ResourceExt, api::Patch};
use serde_json::{from_value, json};
use tokio::time::sleep;
use trimtab::prelude::*;
use trimtab_testing::{FakeCluster, Fault, Scenario, Simulation};

use crate::rest::Scope;

type Cx = Context<ConfigMap>;

#[derive(Clone, Copy)]
enum Style {
    Correct,
    /// Lists live, and creates a child with a generated name if it sees none.
    LooksFirst,
    /// Creates a child with a generated name, and then notes that it has.
    NotesAfterwards,
    /// Labels the child with whether its first attempt worked.
    RemembersTrouble,
    ReadsUndeclared,
}

#[derive(Reconciler)]
#[reconciler(kind = ConfigMap, owns(Secret))]
struct Subject(Style);

impl Reconcile<ConfigMap> for Subject {
    async fn reconcile(&self, map: Arc<ConfigMap>, cx: &Cx) -> Outcome {
        let secrets = cx.api::<Secret>();
        let generated = from_value(json!({"metadata": {"generateName": "child-"}}))?;
        let named = |state: &str| {
            from_value::<Secret>(json!({"metadata": {"name": "child", "labels": {"state": state}}}))
        };
        match self.0 {
            Style::Correct => {
                cx.apply_owned(named("fine")?).await?;
            }
            Style::LooksFirst if secrets.list(&Default::default()).await?.items.is_empty() => {
                secrets.create(&Default::default(), &generated).await?;
            }
            Style::NotesAfterwards if map.labels().is_empty() => {
                secrets.create(&Default::default(), &generated).await?;
                let note = Patch::Merge(json!({"metadata": {"labels": {"done": "yes"}}}));
                cx.api::<ConfigMap>()
                    .patch("a", &Default::default(), &note)
                    .await?;
            }
            Style::RemembersTrouble if secrets.get_opt("child").await?.is_none() => {
                let first = cx.apply_owned(named("fine")?).await;
                if first.is_err() {
                    cx.apply_owned(named("troubled")?).await?;
                }
            }
            Style::ReadsUndeclared => {
                // The failure is ignored, so nothing else would show it.
                let _ = cx.api::<k8s_openapi::api::core::v1::Pod>().get("a").await;
            }
            _ => {}
        }
        Ok(Action::done())
    }
}

fn add_map(cluster: &FakeCluster) -> Result<(), Failure> {
    Ok(cluster.load_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")?)
}

fn children(cluster: &FakeCluster) -> usize {
    cluster.list::<Secret>().len()
}

fn simulation(style: Style, extend: impl Fn(&mut Scenario) + Sync + 'static) -> Simulation {
    let simulation = Simulation::new(move |scenario| {
        scenario.manager(move |manager| manager.controller(Subject(style)));
        add_map(scenario.cluster())?;
        scenario.invariant("one child", |cluster| match children(cluster) {
            0 | 1 => Ok(()),
            count => Err(format!("there are {count}").into()),
        });
        extend(scenario);
        Ok(())
    });
    simulation.seeds(40)
}

#[track_caller]
fn report(simulation: Simulation, words: &[&str]) -> String {
    let report = simulation.check().unwrap_err().to_string();
    println!("{report}");
    assert!(words.iter().all(|word| report.contains(word)), "{report}");
    report
}

fn delete_owner(scenario: &mut Scenario) {
    scenario.script(async |cluster| {
        sleep(Duration::from_secs(3)).await;
        Ok(cluster.delete::<ConfigMap>("default", "a")?)
    });
    scenario.eventually("no child", |cluster| children(cluster) == 0);
}

#[test]
fn a_correct_controller_passes_with_every_option() {
    let all = |simulation: Simulation| {
        simulation
            .replicas(2)
            .rbac()
            .lagging_garbage_collector()
            .late_writes()
            .same_end_state(&[])
            .shrink()
    };
    let child =
        |scenario: &mut Scenario| scenario.eventually("a child", |cluster| children(cluster) == 1);
    all(simulation(Style::Correct, child)).run();
    all(simulation(Style::Correct, delete_owner)).run();
}

#[test]
fn every_run_of_a_deleted_owner_ends() {
    simulation(Style::Correct, delete_owner).seeds(100).run();
}

#[test]
fn a_late_write_beats_a_live_read_and_shrinks_to_that_fault() {
    simulation(Style::LooksFirst, |_| {}).run();
    let late = simulation(Style::LooksFirst, |_| {}).late_writes().shrink();
    report(
        late,
        &[
            "\"one child\" is broken",
            "It needs 1 of",
            "secrets meets StatusThenAct(504",
        ],
    );
}

#[test]
fn a_shrunk_report_shows_no_other_fault() {
    let busy = |scenario: &mut Scenario| {
        scenario.script(async |cluster| {
            for _ in 0..10 {
                cluster.delete::<ConfigMap>("default", "a")?;
                for child in cluster.list::<Secret>() {
                    cluster.delete::<Secret>("default", &child.name_any())?;
                }
                add_map(&cluster)?;
                sleep(Duration::from_secs(20)).await;
            }
            Ok(())
        })
    };
    let report = report(
        simulation(Style::NotesAfterwards, busy).shrink(),
        &["It needs 1 of"],
    );
    let timeline = report.split("With only those:").nth(1).unwrap();
    assert_eq!(
        timeline.matches('[').count() + timeline.matches("fault: ").count()
            - timeline.matches("crashes").count(),
        1,
        "{report}"
    );
}

#[test]
fn a_bug_that_needs_no_fault_is_reported_so() {
    let never = |scenario: &mut Scenario| scenario.eventually("never", |_| false);
    report(
        simulation(Style::Correct, never).shrink(),
        &["It fails without any fault"],
    );
}

#[test]
fn a_request_beyond_the_generated_rbac_fails_the_run() {
    simulation(Style::ReadsUndeclared, |_| {}).seeds(1).run();
    report(
        simulation(Style::ReadsUndeclared, |_| {}).rbac(),
        &["RBAC is not enough", "cannot get resource \"pods\""],
    );
}

#[test]
fn children_outlive_their_owner_when_the_collector_lags() {
    let none_left = |scenario: &mut Scenario| {
        delete_owner(scenario);
        scenario.invariant("no child without its owner", |cluster| {
            let is_left = cluster.list::<ConfigMap>().is_empty() && children(cluster) > 0;
            if is_left {
                Err("there is one".into())
            } else {
                Ok(())
            }
        });
    };
    simulation(Style::Correct, none_left).run();
    let lagging = simulation(Style::Correct, none_left)
        .lagging_garbage_collector()
        .shrink();
    report(lagging, &["It needs 1 of", "the garbage collector lags by"]);
}

#[test]
fn end_states_must_agree_in_all_that_is_not_ignored() {
    let troubled = || simulation(Style::RemembersTrouble, |_| {});
    report(
        troubled().same_end_state(&[]),
        &["secrets default/child differs at metadata.labels.state"],
    );
    troubled()
        .same_end_state(&["secrets.metadata.labels.state"])
        .run();
    troubled().same_end_state(&["secrets"]).run();
    report(
        troubled().same_end_state(&["Secret"]),
        &["no resource \"Secret\""],
    );
    simulation(Style::LooksFirst, |_| {})
        .same_end_state(&[])
        .run();
}

#[test]
fn rollouts_end_in_the_same_state_whatever_their_timing() {
    let roll = |scenario: &mut Scenario| {
        scenario.keep(scenario.cluster().run_workloads());
        let pause = Duration::from_millis(scenario.seed() * 37 % 400);
        scenario.script(async move |cluster| {
            let deployments = Scope::new(cluster.client(), "default").deployments();
            deployments.add("web", json!({})).await;
            for (image, replicas) in [("app:2", 3), ("app:3", 2)] {
                sleep(pause).await;
                let template = json!({"spec": {"containers": [{"name": "main", "image": image}]}});
                cluster.patch::<Deployment>(
                    "default",
                    "web",
                    json!({"spec": {"replicas": replicas, "template": template}}),
                )?;
            }
            Ok(())
        });
    };
    simulation(Style::Correct, roll)
        .same_end_state(&[])
        .seeds(12)
        .run();
}

#[test]
fn each_replica_gets_to_lead() {
    let leaders = Arc::new(Mutex::new(BTreeSet::new()));
    let shared = leaders.clone();
    let note_writers = move |scenario: &mut Scenario| {
        let leaders = shared.clone();
        scenario.script(async move |cluster| {
            for _ in 0..10 {
                sleep(Duration::from_secs(10)).await;
                // It is not there if no replica has led yet.
                let _ = cluster.delete::<Secret>("default", "child");
            }
            let writes = cluster
                .requests()
                .into_iter()
                .filter(|request| request.changed && request.resource == "secrets");
            leaders
                .lock()
                .unwrap()
                .extend(writes.map(|request| request.link));
            Ok(())
        });
    };
    simulation(Style::Correct, note_writers)
        .replicas(3)
        .seeds(10)
        .run();
    assert_eq!(
        Vec::from_iter(leaders.lock().unwrap().clone()),
        ["controller", "controller-2", "controller-3"]
    );
    report(
        simulation(Style::Correct, |_| {}).replicas(0),
        &["at least one replica"],
    );
}

#[test]
fn a_script_that_polls_without_sleeping_ends_with_a_verdict() {
    let poll = |scenario: &mut Scenario| {
        scenario.script(async |cluster| {
            let link = cluster.link("poller");
            link.partition();
            let secrets = Api::<Secret>::default_namespaced(link.client());
            while secrets.get("child").await.is_err() {}
            Ok(())
        })
    };
    report(
        simulation(Style::Correct, poll).seeds(1),
        &["no time passed", "\"poller\" must sleep"],
    );
}

#[test]
fn the_restart_is_checked_when_the_log_is_full() {
    let simulation = Simulation::new(|scenario| {
        let cluster = scenario.cluster().clone();
        scenario.manager(move |manager| {
            let client = cluster.client();
            manager
                .leader_task("announce", async move |_| {
                    let announcement =
                        from_value(json!({"metadata": {"generateName": "started-"}}))?;
                    Api::<Secret>::default_namespaced(client)
                        .create(&Default::default(), &announcement)
                        .await?;
                    Ok(())
                })
                .controller(Subject(Style::LooksFirst))
        });
        scenario.script(async |cluster| {
            let link = cluster.link("noise");
            link.partition();
            let secrets = Api::<Secret>::default_namespaced(link.client());
            for _ in 0..100_000 {
                secrets.get("a").await.unwrap_err();
            }
            Ok(())
        });
        Ok(())
    });
    report(
        simulation.seeds(1),
        &["one more reconcile changed something", "create secrets"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_late_write_lands_after_its_error() {
    let cluster = FakeCluster::new();
    let link = cluster.link("late");
    link.intercept(|_| Some(Fault::StatusThenAct(504, Duration::from_secs(5))));
    Scope::new(link.client(), "default")
        .config_maps()
        .try_add("a", json!({}))
        .await
        .is(504);
    assert!(cluster.list::<ConfigMap>().is_empty());
    cluster.settle().await.unwrap();
    assert_eq!(cluster.list::<ConfigMap>().len(), 1);
    assert_eq!(
        Vec::from_iter(cluster.requests().iter().map(|request| request.changed)),
        [false, true]
    );
}

/// Calls a service outside every second.
#[derive(Reconciler)]
#[reconciler(kind = ConfigMap)]
struct Visits<F: Fn() -> Result<(), Failure> + Send + Sync + 'static>(F);

impl<F: Fn() -> Result<(), Failure> + Send + Sync + 'static> Reconcile<ConfigMap> for Visits<F> {
    async fn reconcile(&self, _: Arc<ConfigMap>, _: &Cx) -> Outcome {
        (self.0)()?;
        Ok(Action::requeue_after(Duration::from_secs(1)))
    }
}

#[test]
fn a_flaky_service_fails_until_the_faults_stop_and_shrinks_like_any_fault() {
    let simulation = |most_failures: usize| {
        Simulation::new(move |scenario| {
            let failures = Arc::new(Mutex::new(Vec::new()));
            let flaky = scenario.flaky("DNS");
            let seen = failures.clone();
            let begun = tokio::time::Instant::now();
            let call = move || flaky().inspect_err(|_| seen.lock().unwrap().push(begun.elapsed()));
            scenario.manager(move |manager| manager.controller(Visits(call.clone())));
            scenario.script(async |cluster| {
                add_map(&cluster)?;
                sleep(Duration::from_secs(30)).await;
                Ok(())
            });
            scenario.eventually("it failed rarely, and not lately", move |_| {
                let failures = failures.lock().unwrap();
                failures.len() <= most_failures && failures.iter().all(|at| at.as_secs() <= 35)
            });
            Ok(())
        })
        .seeds(3)
    };
    simulation(usize::MAX).run();
    report(
        simulation(0).shrink(),
        &["It needs 1 of", "a call to DNS fails"],
    );
}
