//! The binding and the eviction of a pod.

use serde_json::Value;

use super::{
    Call, Reply,
    delete::{parse_delete_options, success},
    write::dry_run,
};
use crate::fake::{
    base::{Failure, Json},
    kinds::PODS,
    server::Server,
};

pub(super) fn bind(server: &mut Server, call: &Call) -> Result<Reply, Failure> {
    let binding = about_pod(call)?;
    let name = binding["metadata"]["name"].text();
    let pod = server.get(&PODS, &call.namespace, name)?;
    let node = binding["target"]["name"].text();
    let uid = binding["metadata"]["uid"].text();
    if node.is_empty() {
        return Err(Failure::unclassified("target.name: Required value"));
    }
    if !uid.is_empty() && uid != pod.uid() {
        return Err(Failure::conflict(
            PODS.resource(),
            name,
            format!("Precondition failed: UID in precondition: {uid}"),
        ));
    }
    if !dry_run("CreateOptions", call.param("dryRun"))? {
        server.bind(&pod, node)?;
    }
    Ok(created())
}

pub(super) fn evict(server: &mut Server, call: &Call) -> Result<Reply, Failure> {
    let mut options = parse_delete_options(&about_pod(call)?["deleteOptions"])?;
    // Either the query or the body can ask for a dry run.
    if dry_run("CreateOptions", call.param("dryRun"))? {
        options.dry_run = true;
    }
    let pod = server.get(&PODS, &call.namespace, &call.name)?;
    server.delete(&PODS, &pod, &options)?;
    Ok(created())
}

/// The body of a request to a subresource of a pod.
fn about_pod(call: &Call) -> Result<Value, Failure> {
    let body = call.object()?;
    // The collection `bindings` has no name in its URL.
    if !call.name.is_empty() && body["metadata"]["name"] != call.name.as_str() {
        return Err(Failure::new(
            400,
            "name in URL does not match name in the body",
        ));
    }
    Ok(body)
}

fn created() -> Reply {
    let mut status = success();
    status.set("code", 201);
    Reply::json(201, &status)
}
