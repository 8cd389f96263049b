//! The simulation catches bugs: each faulty controller fails within 100 seeds, and its corrected twin
//! passes.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{ResourceExt, api::Patch};
use serde_json::{from_value, json};
use trimtab::prelude::*;
use trimtab_testing::{Error, FakeCluster, Scenario, Simulation};

const NOTE: &str = "example.com/note";

/// Something outside the cluster.
type Outside = Arc<Mutex<BTreeSet<String>>>;
type Cx = Context<ConfigMap>;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    GeneratedName,
    FixedName,
    RecordsFirst,
    WorksFirst,
    Outside,
    AlwaysWrites,
    WritesOnce,
    Panics,
    Undeclared,
}

#[derive(Reconciler)]
#[reconciler(kind = ConfigMap, owns(Secret))]
struct Subject(Style, Outside);

async fn note(cx: &Cx, text: &str) -> Result<ConfigMap, kube::Error> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {NOTE: text}}}));
    cx.api()
        .patch(cx.key().name(), &Default::default(), &patch)
        .await
}

async fn child(cx: &Cx) -> Result<Secret, Failure> {
    Ok(cx
        .apply_owned(from_value(
            json!({"metadata": {"name": child_name(cx.key().name(), "")}}),
        )?)
        .await?)
}

impl Reconcile<ConfigMap> for Subject {
    async fn reconcile(&self, map: Arc<ConfigMap>, cx: &Cx) -> Outcome {
        match self.0 {
            Style::AlwaysWrites => drop(note(cx, &cx.now().to_string()).await?),
            Style::Outside => drop(self.1.lock().unwrap().insert(map.name_any())),
            Style::Panics => panic!("on purpose"),
            Style::Undeclared => drop(
                cx.get::<k8s_openapi::api::core::v1::Pod>(cx.key().clone())
                    .await?,
            ),
            _ if map.annotations().contains_key(NOTE) => {}
            Style::WritesOnce => drop(note(cx, &cx.now().to_string()).await?),
            Style::GeneratedName => {
                let secret = from_value::<Secret>(json!({"metadata": {"generateName": "child-"}}))?;
                note(
                    cx,
                    &cx.api()
                        .create(&Default::default(), &secret)
                        .await?
                        .name_any(),
                )
                .await?;
            }
            Style::FixedName | Style::WorksFirst => {
                drop(note(cx, &child(cx).await?.name_any()).await?)
            }
            Style::RecordsFirst => {
                note(cx, "done").await?;
                child(cx).await?;
            }
        }
        Ok(Action::done())
    }
}

impl OnDeleted<ConfigMap> for Subject {
    async fn on_deleted(&self, last: Arc<ConfigMap>, _: &Cx) -> Outcome {
        self.1.lock().unwrap().remove(&last.name_any());
        Ok(Action::done())
    }
}

impl Cleanup<ConfigMap> for Subject {
    async fn cleanup(&self, map: Arc<ConfigMap>, cx: &Cx) -> Outcome {
        self.on_deleted(map, cx).await
    }
}

/// Three ConfigMaps are created, and in the `Outside` style deleted again.
fn simulate(
    style: Style,
    wire: fn(Controller<Subject>) -> Controller<Subject>,
    expect: fn(&mut Scenario, Outside),
) -> Result<(), Error> {
    Simulation::new(move |scenario| {
        let outside = Outside::default();
        expect(scenario, outside.clone());
        scenario.manager(move |manager| {
            manager.controller(wire(Controller::new(Subject(style, outside.clone()))))
        });
        scenario.script(async move |cluster| {
            for name in ["a", "b", "c"] {
                cluster.create::<ConfigMap>(&from_value(json!({"metadata": {"name": name}}))?)?;
                tokio::time::sleep(Duration::from_secs(2)).await;
                if style == Style::Outside {
                    cluster.delete::<ConfigMap>("default", name)?;
                }
            }
            Ok(())
        });
        Ok(())
    })
    .check()
}

#[track_caller]
fn assert_caught(result: Result<(), Error>, words: &[&str]) {
    let Err(Error::Simulation {
        seed: Some(seed),
        report,
        ..
    }) = result
    else {
        panic!("it was not caught: {result:?}")
    };
    println!("{report}");
    assert!(
        seed <= 100
            && report.ends_with(&format!("TRIMTAB_SEED={seed}"))
            && report.lines().count() < 60,
        "{report}"
    );
    assert!(words.iter().all(|word| report.contains(word)), "{report}");
}

fn children(cluster: &FakeCluster) -> usize {
    cluster.list::<Secret>().len()
}

#[test]
fn a_generated_name_and_a_lost_reply_make_a_second_child() {
    let expect = |scenario: &mut Scenario, _| {
        scenario.invariant("one child each", |cluster| {
            if children(cluster) <= cluster.list::<ConfigMap>().len() {
                Ok(())
            } else {
                Err("there are more".into())
            }
        });
    };
    assert_caught(
        simulate(Style::GeneratedName, |c| c, expect),
        &["\"one child each\" is broken", "create secrets"],
    );
    simulate(Style::FixedName, |c| c, expect).unwrap();
}

#[test]
fn recording_success_before_the_work_loses_the_work() {
    let expect = |scenario: &mut Scenario, _| {
        scenario.eventually("three children", |cluster| children(cluster) == 3)
    };
    assert_caught(
        simulate(Style::RecordsFirst, |c| c, expect),
        &["\"three children\" did not come true"],
    );
    simulate(Style::WorksFirst, |c| c, expect).unwrap();
}

#[test]
fn freeing_an_outside_resource_without_a_finalizer_leaks_it() {
    let expect = |scenario: &mut Scenario, outside: Outside| {
        scenario.eventually("all is freed", move |cluster| {
            outside.lock().unwrap().is_empty() && cluster.list::<ConfigMap>().is_empty()
        });
    };
    assert_caught(
        simulate(Style::Outside, Controller::on_deleted, expect),
        &["\"all is freed\"", "removed configmaps", "crashes"],
    );
    simulate(
        Style::Outside,
        |c| c.finalizer("example.com/outside"),
        expect,
    )
    .unwrap();
}

#[test]
fn writing_on_every_reconcile_is_found_at_rest() {
    assert_caught(
        simulate(Style::AlwaysWrites, |c| c, |_, _| {}),
        &["one more reconcile changed something", "patch configmaps"],
    );
    simulate(Style::WritesOnce, |c| c, |_, _| {}).unwrap();
}

#[test]
fn a_panic_and_a_manager_that_cannot_run_fail_too() {
    assert_caught(
        simulate(Style::Panics, |c| c, |_, _| {}),
        &["a reconcile panicked"],
    );
    assert_caught(
        simulate(Style::WritesOnce, |c| c.workers(0), |_, _| {}),
        &["cannot run", "workers"],
    );
}

#[test]
fn the_report_shows_why_a_key_keeps_failing() {
    let expect = |scenario: &mut Scenario, _| {
        scenario.eventually("a child", |cluster| children(cluster) > 0)
    };
    assert_caught(
        simulate(Style::Undeclared, |c| c, expect),
        &["still failing: subject default/a", "cannot read Pod;"],
    );
}
