//! The deletion of an object or a collection: its options and its replies.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Call, Reply,
    view::{Cardinality, View},
    write::dry_run,
};
use crate::fake::{
    base::{Failure, Json, Reason, bad_option},
    kinds::{Kind, Propagation},
    server::{DeleteOptions, Server},
};

pub(super) fn one(server: &mut Server, kind: &Arc<Kind>, call: &Call) -> Result<Reply, Failure> {
    let view = View::negotiate(call, kind, server.clock, Cardinality::One)?;
    let options = delete_options(call)?;
    let old = server.get(kind, &call.namespace, &call.name)?;
    server.validate_deletion(kind, &call.name, &old, options.dry_run)?;
    let deletion = server.delete(kind, &old, &options)?;
    if !deletion.gone || kind.delete_returns_object {
        return Ok(Reply::bytes(200, view.object(&deletion.object)));
    }
    let mut status = success();
    status.set(
        "details",
        json!({"name": call.name, "kind": kind.plural, "uid": old.uid()}),
    );
    if !kind.group.is_empty() {
        status.at("details").set("group", kind.group.as_str());
    }
    Ok(Reply::json(200, &status))
}

pub(super) fn collection(
    server: &mut Server,
    kind: &Arc<Kind>,
    call: &Call,
) -> Result<Reply, Failure> {
    let view = View::negotiate(call, kind, server.clock, Cardinality::List)?;
    let selector = call.selector(kind)?;
    let options = delete_options(call)?;
    let metadata = json!({"resourceVersion": server.storage.revision.to_string()});
    let objects = server.storage.list(&kind.collection, call.scope());
    let objects: Vec<_> = objects
        .filter(|object| selector.matches(object))
        .cloned()
        .collect();
    for object in &objects {
        server.validate_deletion(kind, "", object, options.dry_run)?;
    }
    for object in &objects {
        server.delete(kind, object, &options)?;
    }
    Ok(Reply::bytes(
        200,
        view.list(&objects.iter().collect::<Vec<_>>(), metadata),
    ))
}

/// A body replaces the query altogether, also its `dryRun`.
fn delete_options(call: &Call) -> Result<DeleteOptions, Failure> {
    if call.has_body() {
        return parse_delete_options(&call.object()?);
    }
    parse_delete_options(&json!({
        "gracePeriodSeconds": call.number::<i64>("gracePeriodSeconds")?,
        "propagationPolicy": call.param("propagationPolicy"),
        "orphanDependents": call.flag("orphanDependents"),
        "dryRun": [call.param("dryRun")],
    }))
}

pub(super) fn parse_delete_options(options: &Value) -> Result<DeleteOptions, Failure> {
    let precondition = |key: &str| options["preconditions"][key].as_str().map(Into::into);
    Ok(DeleteOptions {
        grace_seconds: options["gracePeriodSeconds"].as_i64(),
        propagation: match options["propagationPolicy"].text() {
            // `orphanDependents` is the older way to say it.
            "" => (options["orphanDependents"] == true).then_some(Propagation::Orphan),
            "Background" => Some(Propagation::Background),
            "Foreground" => Some(Propagation::Foreground),
            "Orphan" => Some(Propagation::Orphan),
            other => {
                return Err(bad_option(
                    "DeleteOptions",
                    Reason::NotSupported,
                    "propagationPolicy",
                    other,
                ));
            }
        },
        uid: precondition("uid"),
        resource_version: precondition("resourceVersion"),
        dry_run: dry_run("DeleteOptions", options["dryRun"][0].text())?,
    })
}

pub(super) fn success() -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"})
}
