//! The write helpers.

use k8s_openapi::api::core::v1::{ConfigMap, Event, Secret};
use kube::{ResourceExt, core::PartialObjectMeta};
use serde_json::json;
use trimtab_testing::Fault;

use crate::{probe::*, world::*};

in_both_modes![
    an_unchanged_status_sends_nothing_and_conditions_keep_their_time,
    apply_owned_forces_its_fields_and_removes_those_it_dropped,
    apply_owned_refuses_another_owners_child_even_unseen_and_takes_it_when_it_goes,
    a_child_that_cannot_be_right_is_refused_before_any_request,
    repeated_events_are_merged_also_across_a_restart,
    a_refused_value_is_not_logged,
];

async fn an_unchanged_status_sends_nothing_and_conditions_keep_their_time(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|widget, cx, _| {
        let conditions = vec![cx.condition("Ready", widget.spec.size < 3, "Sized", "By its size")];
        let status = WidgetStatus {
            note: (widget.spec.size == 1).then(|| "first".into()),
            conditions,
        };
        cx.set_status(&status).await?;
        cx.set_status(&status).await?
    });
    let (_manager, runs) = world.start(reconcile, |c| c.resync(seconds(10))).await;
    let mut statuses = Vec::new();
    for size in 1..=3 {
        world.put("a", size);
        wait(100).await;
        statuses.push(world.widget("a").unwrap().status.unwrap());
    }
    let [first, second, third] = [0, 1, 2].map(|at| &statuses[at].conditions[0]);
    assert_eq!(
        (&first.last_transition_time, second.observed_generation),
        (&second.last_transition_time, Some(2))
    );
    assert!(third.last_transition_time > second.last_transition_time && third.status == "False");
    assert_eq!(statuses[1].note, None);
    assert!(runs.count("a") > 20);
    assert_eq!(world.requests(|request| request.is_write()).len(), 3);
}

async fn apply_owned_forces_its_fields_and_removes_those_it_dropped(world: World) {
    let owner = world.put("a", 1);
    world.put_map("child", json!({"data": {"k1": "theirs", "other": "stays"}}));
    let reconcile: Hook = hook!(|widget, cx, _| {
        cx.apply_owned(ConfigMap {
            data: Some([(format!("k{}", widget.spec.size), "ours".into())].into()),
            ..map("child")
        })
        .await?
    });
    let _running = world
        .start(reconcile, |c| {
            c.owns::<PartialObjectMeta<ConfigMap>>(None)
                .cache::<PartialObjectMeta<ConfigMap>>(|w| w)
        })
        .await;
    let child = || world.cluster.get::<ConfigMap>("default", "child").unwrap();
    assert_eq!(json!(child().data), json!({"k1": "ours", "other": "stays"}));
    assert_eq!(
        Some(&child().owner_references()[0].uid),
        owner.metadata.uid.as_ref()
    );
    assert!(
        child()
            .managed_fields()
            .iter()
            .any(|entry| entry.manager.as_deref() == Some("probe"))
    );
    world.put("a", 2);
    world.settle().await;
    assert_eq!(json!(child().data), json!({"k2": "ours", "other": "stays"}));
}

async fn apply_owned_refuses_another_owners_child_even_unseen_and_takes_it_when_it_goes(
    world: World,
) {
    let reconcile: Hook = hook!(|_, cx, runs| {
        if let Err(error) = cx.apply_owned(map("shared")).await {
            runs.note(format!("{:?}", error.kind()));
        }
    });
    for selector in ["", "hides=the-child"] {
        let adjust = |c: trimtab::Controller<Probe>| {
            c.owns::<ConfigMap>(None)
                .cache::<ConfigMap>(|watch| watch.labels(selector))
        };
        let owner = || {
            world
                .cluster
                .get::<ConfigMap>("default", "shared")
                .unwrap()
                .owner_references()[0]
                .name
                .clone()
        };
        world.put("a", 1);
        let (_manager, runs) = world.start(reconcile, adjust).await;
        assert_eq!(
            world.caused_by(&runs, || world.put("b", 1)).await,
            ["b", "NotOwner"]
        );
        assert_eq!(owner(), "a");
        world.delete("a");
        world.settle().await;
        if selector.is_empty() {
            assert_eq!(owner(), "b");
        }
        world.delete("b");
    }
}

async fn a_child_that_cannot_be_right_is_refused_before_any_request(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|_, cx, runs| {
        let (mut elsewhere, mut secret) = (map("x"), Secret::default());
        (elsewhere.metadata.namespace, secret.metadata.name) =
            (Some("kube-system".into()), Some("x".into()));
        runs.note(cx.apply_owned(elsewhere).await.unwrap_err());
        runs.note(cx.apply_owned(secret.clone()).await.unwrap_err());
        runs.note(cx.delete(&secret).await.unwrap_err());
        runs.note(cx.apply(secret).await.unwrap_err());
        runs.note(cx.apply(ConfigMap::default()).await.unwrap_err());
        runs.note(cx.apply(map("../secrets/x")).await.unwrap_err());
        cx.apply(map("x?dryRun=All")).await.unwrap_err()
    });
    let (_manager, runs) = world.start(reconcile, |c| c.owns::<ConfigMap>(None)).await;
    assert_mentions(
        runs.take().join("\n"),
        &[
            "outside its namespace",
            "`owns(..)`",
            "cannot delete a Secret",
            "cannot patch a Secret; add it to `writes(..)`",
            "needs a name",
            "not a valid name",
        ],
    );
    let writes = world.requests(|request| request.is_write());
    assert_eq!(
        writes.iter().map(|write| &*write.name).collect::<Vec<_>>(),
        ["x?dryRun=All"]
    );
}

async fn repeated_events_are_merged_also_across_a_restart(world: World) {
    let widget = world.put("a", 1);
    let reconcile: Hook = hook!(|_, cx, _| {
        for message in ["again", "again", "once"] {
            cx.warning("Odd", message).await;
        }
    });
    world.start(reconcile, |c| c).await.0.stop().await.unwrap();
    world.fail(1, Fault::Status(403), |request| {
        request.resource == "events"
    });
    let (manager, _) = world.start(reconcile, |c| c).await;
    let events = world.cluster.list::<Event>();
    let mut counts: Vec<_> = events
        .iter()
        .map(|event| (event.message.clone().unwrap(), event.count.unwrap()))
        .collect();
    counts.sort();
    assert_eq!(counts, [("again".to_owned(), 3), ("once".to_owned(), 2)]);
    assert_eq!(
        (&events[0].involved_object.uid, errors(&manager)),
        (&widget.metadata.uid, 0.0)
    );
}

async fn a_refused_value_is_not_logged(world: World) {
    world.put("a", 1);
    let reconcile: Hook = hook!(|_, cx, runs| {
        let mut bad = map("x");
        bad.labels_mut()
            .insert("password".into(), "hunter2!".into());
        match runs.count("a") {
            1 => drop(cx.apply(bad).await?),
            2 => drop(
                cx.api::<ConfigMap>()
                    .create(&Default::default(), &bad)
                    .await?,
            ),
            _ => {}
        }
    });
    let _running = world.start(reconcile, |c| c).await;
    assert_eq!(logs().matches("metadata.labels").count(), 2, "{}", logs());
    assert!(!logs().contains("hunter2"), "{}", logs());
}
