//! The operator on the fake, in the simulation, and as a program on a real control plane.

mod behaviour;
mod chart;
mod lab;
mod real;
mod simulation;

use databases::Database;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Condition};
use trimtab::Object;

const ORDERS: &str = "{apiVersion: db.example.com/v1, kind: Database, metadata: {name: orders}, spec: {instances: 3, storage: 1024Mi}}";

/// The Ready condition, if it is about the latest spec.
fn ready(database: &Database) -> Option<&Condition> {
    let condition = database.status.as_ref()?.conditions.first()?;
    (condition.observed_generation == database.metadata.generation).then_some(condition)
}

fn is_ready(database: &Database) -> bool {
    ready(database).is_some_and(|condition| condition.status == "True")
}

fn is_up(pod: &Pod) -> bool {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    phase == Some("Running") && !pod.is_terminating()
}

fn image(pod: &Pod) -> &str {
    pod.spec.as_ref().unwrap().containers[0]
        .image
        .as_deref()
        .unwrap()
}
