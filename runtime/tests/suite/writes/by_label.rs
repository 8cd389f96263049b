//! Children that are cluster-scoped or in another namespace.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use trimtab::prelude::*;

use crate::{probe::*, server::*, world::*};

on_both_servers!(
    they_wake_their_owner_are_pruned_and_go_with_it,
    a_cleanup_comes_first_and_a_selector_hides_nothing,
    one_that_another_owner_has_is_refused_and_one_that_a_predecessor_left_is_adopted,
    one_that_outlives_its_owner_is_deleted_and_no_other,
    without_the_option_the_error_names_it,
);

/// Its `other` label names the other namespace.
const CHILDREN_BY_SIZE: Hook = hook!(|widget, cx, _| {
    let namespace = cx.key().namespace().unwrap();
    for number in 0..widget.spec.size {
        let name = format!("{namespace}-{number}");
        cx.apply_owned(named::<Region>(&name, json!({"spec": {"zones": 3}})))
            .await?;
    }
    let other = &widget.metadata.labels.as_ref().unwrap()["other"];
    cx.apply_owned(named::<ConfigMap>(
        "far",
        json!({"metadata": {"namespace": other}}),
    ))
    .await?;
    cx.apply_owned(map("near")).await?;
    cx.prune::<Region>().await?;
});

struct Lab {
    server: Server,
    other: Server,
}

impl Lab {
    async fn new(server: Server) -> Self {
        let other = server.sibling().await;
        Self { server, other }
    }

    fn wire(&self) -> impl Fn(Controller<Probe>) -> Controller<Probe> + use<> {
        let mode = self.server.mode;
        let namespaces = [self.server.namespace.clone(), self.other.namespace.clone()];
        move |controller| {
            owning::<_, Region>(mode, owning::<_, ConfigMap>(mode, controller))
                .cache::<ConfigMap>(|watch| watch.namespaces(namespaces.clone()))
                .by_label::<Region>()
                .by_label::<ConfigMap>()
        }
    }

    async fn owner(&self, name: &str, size: i64) -> Value {
        let content = json!({"metadata": {"labels": {"other": self.other.namespace}}, "spec": {"size": size}});
        self.server.of::<Widget>().create(name, content).await
    }

    fn region(&self, number: usize) -> String {
        format!("{}-{number}", self.server.namespace)
    }
}

async fn they_wake_their_owner_are_pruned_and_go_with_it(server: Server) {
    let mut lab = Lab::new(server).await;
    let regions = lab.server.of::<Region>();
    let owner = lab.owner("a", 2).await;
    let wire = lab.wire();
    let (manager, _) = lab
        .server
        .start_under_rbac(CHILDREN_BY_SIZE, IDLE, &wire)
        .await;
    let near = lab.server.of::<ConfigMap>().exists("near").await;
    assert!(near["metadata"]["ownerReferences"].is_array() && near["metadata"]["labels"].is_null());

    // Clusters store these.
    let far = lab.other.of::<ConfigMap>().get("far").await;
    let labels = json!({"trimtab/owner-uid": owner["metadata"]["uid"]});
    let annotations =
        json!({"trimtab/owner": format!("Widget.example.com/{}/a", lab.server.namespace)});
    assert_eq!(
        (&far["metadata"]["labels"], &far["metadata"]["annotations"]),
        (&labels, &annotations)
    );
    assert!(far["metadata"]["ownerReferences"].is_null());
    let finalizers = lab.server.of::<Widget>().get("a").await["metadata"]["finalizers"].take();
    assert_eq!(finalizers, json!(["children.trimtab/probe"]));

    regions
        .patch(&lab.region(0), json!({"spec": {"zones": 1}}))
        .await;
    regions
        .when(&lab.region(0), |region| region["spec"]["zones"] == 3)
        .await;
    lab.other.of::<ConfigMap>().delete("far").await;
    lab.other.of::<ConfigMap>().exists("far").await;

    // Others copy labels and annotations to what they make.
    let copy = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {}});
    regions.create(&lab.region(9), copy).await;
    lab.server.put("a", 1).await;
    regions.gone(&lab.region(1)).await;
    assert_eq!(manager.errors(), 0.0);

    drop(manager);
    lab.server.of::<Widget>().delete("a").await;
    let (manager, _) = lab.server.start(CHILDREN_BY_SIZE, &wire);
    lab.server.of::<Widget>().gone("a").await;
    assert_eq!(regions.find(&lab.region(0)).await, None);
    assert_eq!(lab.other.of::<ConfigMap>().names().await, NONE);
    assert!(regions.find(&lab.region(9)).await.is_some());
    assert_eq!(manager.errors(), 0.0);
}

async fn a_cleanup_comes_first_and_a_selector_hides_nothing(server: Server) {
    let cleanup: Hook = hook!(|widget, _, _| {
        if widget.spec.size > 0 {
            return Ok(Action::requeue_after(seconds(3600)));
        }
    });
    let lab = Lab::new(server).await;
    let widgets = lab.server.of::<Widget>();
    let regions = lab.server.of::<Region>();
    lab.owner("a", 1).await;
    let (_manager, runs) = lab
        .server
        .start_with_ending(CHILDREN_BY_SIZE, cleanup, |controller| {
            lab.wire()(controller)
                .cache::<Region>(|watch| watch.labels("shown"))
                .finalizer("example.com/ours")
        });
    lab.server.of::<ConfigMap>().exists("near").await;
    widgets.delete("a").await;
    runs.reach("cleanup a", 1).await;
    lab.server.settle().await;
    assert!(regions.find(&lab.region(0)).await.is_some());

    lab.server.put("a", 0).await;
    widgets.gone("a").await;
    assert_eq!(regions.find(&lab.region(0)).await, None);
}

async fn one_that_another_owner_has_is_refused_and_one_that_a_predecessor_left_is_adopted(
    server: Server,
) {
    let lab = Lab::new(server).await;
    let widgets = lab.server.of::<Widget>();
    let regions = lab.server.of::<Region>();
    let is_owned_by = |owner: &Value, child: &Value| {
        child["metadata"]["labels"]["trimtab/owner-uid"] == owner["metadata"]["uid"]
    };
    let first = lab.owner("a", 1).await;
    let (manager, _) = lab.server.start(CHILDREN_BY_SIZE, lab.wire());
    lab.server.of::<ConfigMap>().exists("near").await;
    lab.owner("b", 1).await;
    until("the second owner fails", async || manager.errors() > 0.0).await;
    widgets.delete("b").await;
    widgets.gone("b").await;
    assert!(is_owned_by(&first, &regions.get(&lab.region(0)).await));

    drop(manager);
    widgets.set_finalizers("a", &[]).await;
    widgets.delete("a").await;
    let successor = lab.owner("a", 1).await;
    let _manager = lab.server.start(CHILDREN_BY_SIZE, lab.wire());
    regions
        .when(&lab.region(0), |region| is_owned_by(&successor, region))
        .await;
}

async fn one_that_outlives_its_owner_is_deleted_and_no_other(server: Server) {
    let mut lab = Lab::new(server).await;
    let widgets = lab.server.of::<Widget>();
    let regions = lab.server.of::<Region>();
    let wire = lab.wire();
    let wire = |controller| wire(controller).cache::<Widget>(|watch| watch.labels("!hidden"));
    lab.owner("a", 1).await;
    let (manager, _) = lab.server.start(CHILDREN_BY_SIZE, wire);
    lab.server.of::<ConfigMap>().exists("near").await;
    let child = regions.get(&lab.region(0)).await;
    let marks = json!({"labels": child["metadata"]["labels"], "annotations": child["metadata"]["annotations"]});
    regions
        .create(&lab.region(9), json!({"metadata": marks, "spec": {}}))
        .await;

    // To the cache, an owner that leaves the selector is deleted.
    widgets
        .patch("a", json!({"metadata": {"labels": {"hidden": ""}}}))
        .await;
    lab.server.settle().await;
    assert!(regions.find(&lab.region(0)).await.is_some());

    drop(manager);
    widgets.set_finalizers("a", &[]).await;
    widgets.delete("a").await;
    let (manager, _) = lab
        .server
        .start_under_rbac(CHILDREN_BY_SIZE, IDLE, wire)
        .await;
    regions.gone(&lab.region(0)).await;
    lab.other.of::<ConfigMap>().gone("far").await;

    // As a creation that timed out and is stored late.
    regions
        .apply_as(
            "probe",
            &lab.region(1),
            json!({"metadata": marks, "spec": {}}),
        )
        .await;
    regions.gone(&lab.region(1)).await;
    assert!(regions.find(&lab.region(9)).await.is_some());
    assert_eq!(manager.errors(), 0.0);
}

async fn without_the_option_the_error_names_it(server: Server) {
    let mode = server.mode;
    let body = script!(Widget, |_, cx| {
        let error = cx
            .apply_owned(Region::new("north", RegionSpec::default()))
            .await
            .unwrap_err();
        assert!(error.to_string().contains("add `by_label`"), "{error}");
    });
    server
        .inside(|it| owning::<_, Region>(mode, it), body)
        .await;
}
