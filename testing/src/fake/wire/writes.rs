//! The requests that change something: their options, their media types and their replies.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Call, Reply, reads::selector, view::View};
use crate::fake::{
    failure::{Failure, Reason},
    json::Json,
    rules,
    server::{DeleteOptions, Kind, PODS, Part, Patch, Propagation, Server, Validation, Write},
};

/// Create, update and patch.
pub(super) fn write(server: &mut Server, kind: &Arc<Kind>, call: &Call) -> Result<Reply, Failure> {
    let view = View::negotiate(call, kind, server.clock, false)?;
    let mut write = write_options(kind, call)?;
    let object = match call.verb {
        "create" => server.create(&mut write, call.object()?)?,
        "update" => server.update(&mut write, call.object()?)?,
        _ => server.patch(&mut write, patch(kind, call)?)?,
    };
    let mut reply = Reply::bytes(if write.created { 201 } else { 200 }, view.object(&object));
    reply.warnings = write.warnings;
    Ok(reply)
}

fn write_options(kind: &Arc<Kind>, call: &Call) -> Result<Write, Failure> {
    let options = match call.verb {
        "create" => "CreateOptions",
        "update" => "UpdateOptions",
        _ => "PatchOptions",
    };
    let bad =
        |reason, field, detail: &str| Err(Failure::bad_option(options, reason, field, detail));
    let applies = call.is_apply();
    if !applies && call.verb == "patch" && !call.param("force").is_empty() {
        return bad(
            Reason::Forbidden,
            "force",
            "may not be specified for non-apply patch",
        );
    }
    let manager = match call.param("fieldManager") {
        "" if applies => {
            return bad(
                Reason::Required,
                "fieldManager",
                "is required for apply patch",
            );
        }
        "" => call
            .user_agent
            .split('/')
            .next()
            .filter(|agent| !agent.is_empty())
            .unwrap_or("unknown"),
        name if name.len() > 128 => {
            return bad(
                Reason::TooLong,
                "fieldManager",
                "may not be more than 128 bytes",
            );
        }
        name => name,
    };
    let validation = match call.param("fieldValidation") {
        "" | "Warn" => Validation::Warn,
        "Ignore" => Validation::Ignore,
        "Strict" => Validation::Strict,
        other => return bad(Reason::NotSupported, "fieldValidation", other),
    };
    Ok(Write {
        part: if call.subresource.is_empty() {
            Part::Main
        } else {
            Part::Status
        },
        dry_run: dry_run(options, call.param("dryRun"))?,
        validation,
        ..Write::internal(kind, &call.namespace, &call.name, manager)
    })
}

fn dry_run(options: &str, value: &str) -> Result<bool, Failure> {
    match value {
        "" | "All" => Ok(value == "All"),
        other => Err(Failure::bad_option(
            options,
            Reason::NotSupported,
            "dryRun",
            other,
        )),
    }
}

fn patch(kind: &Kind, call: &Call) -> Result<Patch, Failure> {
    Ok(match call.content_type.as_str() {
        "application/merge-patch+json" => Patch::Merge(call.json()?),
        "application/json-patch+json" => Patch::Json(call.json()?),
        "application/strategic-merge-patch+json" if !kind.is_custom() => {
            Patch::Strategic(call.json()?)
        }
        _ if call.is_apply() => Patch::Apply {
            config: call.yaml()?,
            force: call.flag("force"),
        },
        other => {
            return Err(Failure::new(
                415,
                format!("{} cannot be patched with {other:?}", kind.qualified()),
            ));
        }
    })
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

fn parse_delete_options(options: &Value) -> Result<DeleteOptions, Failure> {
    let precondition = |key: &str| options["preconditions"][key].as_str().map(Into::into);
    Ok(DeleteOptions {
        grace_seconds: options["gracePeriodSeconds"].as_i64(),
        propagation: match options["propagationPolicy"].text() {
            "" => (options["orphanDependents"] == true).then_some(Propagation::Orphan),
            "Background" => Some(Propagation::Background),
            "Foreground" => Some(Propagation::Foreground),
            "Orphan" => Some(Propagation::Orphan),
            other => {
                return Err(Failure::bad_option(
                    "DeleteOptions",
                    Reason::NotSupported,
                    "propagationPolicy",
                    other,
                ));
            }
        },
        uid: precondition("uid"),
        version: precondition("resourceVersion"),
        dry_run: dry_run("DeleteOptions", options["dryRun"][0].text())?,
    })
}

fn success() -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"})
}

pub(super) fn delete(server: &mut Server, kind: &Arc<Kind>, call: &Call) -> Result<Reply, Failure> {
    let view = View::negotiate(call, kind, server.clock, false)?;
    let options = delete_options(call)?;
    let old = server.get(kind, &call.namespace, &call.name)?;
    let deletion = server.delete(kind, &old, &options)?;
    if !deletion.gone || rules::delete_returns_object(kind) {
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

pub(super) fn delete_all(
    server: &mut Server,
    kind: &Arc<Kind>,
    call: &Call,
) -> Result<Reply, Failure> {
    let view = View::negotiate(call, kind, server.clock, true)?;
    let (selector, options) = (selector(kind, call)?, delete_options(call)?);
    let metadata = json!({"resourceVersion": server.storage.revision.to_string()});
    let objects = server.storage.list(&kind.collection, &call.namespace);
    let objects: Vec<_> = objects
        .filter(|object| selector.matches(object))
        .cloned()
        .collect();
    for object in &objects {
        server.delete(kind, object, &options)?;
    }
    Ok(Reply::bytes(
        200,
        view.list(&objects.iter().collect::<Vec<_>>(), metadata),
    ))
}

/// The body of a request to a subresource of a pod.
fn about_pod(call: &Call) -> Result<Value, Failure> {
    let body = call.object()?;
    if body["metadata"]["name"] != call.name.as_str() {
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

pub(super) fn bind(server: &mut Server, call: &Call) -> Result<Reply, Failure> {
    let binding = about_pod(call)?;
    let pod = server.get(&PODS, &call.namespace, &call.name)?;
    let (node, uid) = (
        binding["target"]["name"].text(),
        binding["metadata"]["uid"].text(),
    );
    if node.is_empty() {
        return Err(Failure::unclassified("target.name: Required value"));
    }
    if !uid.is_empty() && uid != pod.uid() {
        return Err(Failure::conflict(
            &PODS,
            &call.name,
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
    options.dry_run |= dry_run("CreateOptions", call.param("dryRun"))?;
    let pod = server.get(&PODS, &call.namespace, &call.name)?;
    server.delete(&PODS, &pod, &options)?;
    Ok(created())
}
