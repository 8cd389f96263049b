//! `cleanup_on_leave`.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use trimtab::prelude::*;

use crate::{probe::*, server::*, world::*};

on_both_servers!(
    an_object_that_opts_out_is_cleaned_up_also_if_no_controller_saw_it,
    one_that_is_back_by_then_is_left_alone,
);

const FINALIZER: &str = "example.com/ours";

#[derive(Reconciler)]
#[reconciler(kind = Widget, labels = "managed", finalizer = FINALIZER, cleanup_on_leave)]
struct Managed(Runs);

impl Reconcile<Widget> for Managed {
    async fn reconcile(&self, _: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        self.0.note(cx.key().name());
        Ok(Action::done())
    }
}

impl Cleanup<Widget> for Managed {
    async fn cleanup(&self, _: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        let step = format!("cleanup {}", cx.key().name());
        self.0.note(&step);
        cx.set_status(noted("released")).await?;
        match self.0.count(&step) {
            1 => Err("not at the first try".into()),
            _ => Ok(Action::done()),
        }
    }
}

fn managed(value: Value) -> Value {
    json!({"metadata": {"labels": {"managed": value}}, "spec": {"size": 1}})
}

async fn an_object_that_opts_out_is_cleaned_up_also_if_no_controller_saw_it(server: Server) {
    let server = server.under_rbac(Managed(Runs::default())).await;
    let widgets = server.of::<Widget>();
    let runs = Runs::default();
    let manager = server.run(Managed(runs.clone()));
    for name in ["seen", "unseen", "deleted", "staying"] {
        let mut content = managed(json!("yes"));
        content["metadata"]["finalizers"] = json!(["example.com/theirs"]);
        widgets.create(name, content).await;
        runs.reach(name, 1).await;
    }
    let is_released =
        |widget: &Value| widget["metadata"]["finalizers"] == json!(["example.com/theirs"]);
    widgets.patch("seen", managed(Value::Null)).await;
    assert_eq!(
        widgets.when("seen", is_released).await["status"]["note"],
        "released"
    );

    drop(manager);
    widgets.patch("unseen", managed(Value::Null)).await;
    widgets.patch("deleted", managed(Value::Null)).await;
    widgets.delete("deleted").await;
    let _manager = server.run(Managed(runs.clone()));
    widgets.when("unseen", is_released).await;
    widgets.when("deleted", is_released).await;
    server.settle().await;
    assert_eq!(
        ["seen", "unseen", "staying"].map(|name| runs.count(&format!("cleanup {name}"))),
        [2, 2, 0]
    );

    widgets.patch("seen", managed(json!("again"))).await;
    widgets.when("seen", |widget| !is_released(widget)).await;
}

async fn one_that_is_back_by_then_is_left_alone(server: Server) {
    let widgets = server.of::<Widget>();
    let runs = Runs::default();
    widgets.create("a", managed(json!("yes"))).await;
    let _manager = server.run(Managed(runs.clone()));
    runs.reach("a", 1).await;
    server.settle().await;

    // Each piece of the watch waits on its own, so the cache is without the object for a while.
    server.link.lag("widgets", Duration::from_millis(500));
    widgets.patch("a", managed(Value::Null)).await;
    tokio::time::sleep(Duration::from_millis(50)).await;
    widgets.patch("a", managed(json!("yes"))).await;
    runs.take();
    runs.reach("a", 1).await;
    assert_eq!(runs.count("cleanup a"), 0);
}
