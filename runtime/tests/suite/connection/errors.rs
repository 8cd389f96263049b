//! What is printed of an error's causes.

use std::error::Error as _;

use anyhow::Context as _;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde_json::{from_value, json};
use trimtab::Failure;

use crate::{server::*, world::*};

on_both_servers![the_source_of_an_error_is_the_kube_error_without_the_value];

/// The server refuses it, and quotes the label's value.
fn invalid_map() -> ConfigMap {
    from_value(json!({"metadata": {"name": "m", "labels": {"a": "hunter2 !"}}})).unwrap()
}

async fn the_source_of_an_error_is_the_kube_error_without_the_value(server: Server) {
    server
        .inside(
            |c| c,
            script!(|_, cx| {
                let error = cx.apply_owned(invalid_map()).await.unwrap_err();
                let Some(kube::Error::Api(status)) = error.source().unwrap().downcast_ref() else {
                    panic!("the source of {error} is no refusal");
                };
                assert_eq!((status.code, &*status.reason), (422, "Invalid"));
                let cause = &status.details.as_ref().unwrap().causes[0];
                assert_eq!(cause.field, "metadata.labels");
                assert_eq!(cause.reason, "FieldValueInvalid");
                assert_mentions(&status.message, &["metadata.labels: Invalid value"]);

                let text = error.to_string();
                let report = anyhow::Error::from(error);
                let printed = format!("{report:?} {report:#} {report:#?}");
                assert!(!printed.contains("hunter2"), "{printed}");
                // This is also what a hook's failure is logged as.
                assert_eq!(format!("{:#}", Failure::from(report)), text);
            }),
        )
        .await;
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_task_that_stops_the_manager_prints_no_value() {
    let manager = World::new(Mode::Default, Default::default()).link.manager();
    let maps = Api::<ConfigMap>::default_namespaced(manager.client());
    let manager = manager.task("seed", async move |_| {
        let created = maps.create(&Default::default(), &invalid_map()).await;
        created.context("cannot seed")?;
        Ok(())
    });
    let error = manager.run_until(wait(60)).await.unwrap_err();
    let printed = format!("{:?}", anyhow::Error::from(error));
    assert_mentions(&printed, &["cannot seed", "metadata.labels"]);
    assert!(!printed.contains("hunter2"), "{printed}");
}

#[test]
fn the_alternate_form_of_a_failure_has_every_cause() {
    let cause = anyhow::anyhow!("disk full").context("cannot write");
    let failure = Failure::from(cause.context("cannot back up"));
    assert_eq!(format!("{failure}"), "cannot back up");
    assert_eq!(
        format!("{failure:#}"),
        "cannot back up: cannot write: disk full"
    );
}
