//! Create, update and patch: their options, their media types and their replies.

use std::sync::Arc;

use super::{
    Call, Reply, Verb,
    view::{Cardinality, View},
};
use crate::fake::{
    base::{Failure, Reason, bad_option},
    kinds::{Kind, SCALE, ScalePaths},
    merge::Conflicts,
    server::{Part, Patch, Server, Submission, Validation, Write, Written},
};

pub(super) fn answer(server: &mut Server, kind: &Arc<Kind>, call: &Call) -> Result<Reply, Failure> {
    let view = View::negotiate(call, kind, server.clock, Cardinality::One)?;
    let write = write_options(kind, call)?;
    let written = server.write(write, submission(kind, call)?)?;
    Ok(reply(&view, written))
}

/// Any request for the `scale` subresource.
pub(super) fn scale(
    server: &mut Server,
    kind: &Arc<Kind>,
    paths: &ScalePaths,
    call: &Call,
) -> Result<Reply, Failure> {
    let view = View::negotiate(call, &SCALE, server.clock, Cardinality::One)?;
    if call.verb == Verb::Get {
        let scale = server.get_scale(kind, paths, &call.namespace, &call.name)?;
        return Ok(Reply::bytes(200, view.object(&scale)));
    }
    let written = server.write_scale(write_options(kind, call)?, paths, submission(kind, call)?)?;
    Ok(reply(&view, written))
}

fn submission(kind: &Kind, call: &Call) -> Result<Submission, Failure> {
    Ok(match call.verb {
        Verb::Create => Submission::Create(call.object()?),
        Verb::Update => Submission::Update(call.object()?),
        _ => Submission::Patch(patch(kind, call)?),
    })
}

fn reply(view: &View, written: Written) -> Reply {
    let code = if written.created { 201 } else { 200 };
    let mut reply = Reply::bytes(code, view.object(&written.object));
    reply.warnings = written.warnings;
    reply
}

fn write_options(kind: &Arc<Kind>, call: &Call) -> Result<Write, Failure> {
    let options = match call.verb {
        Verb::Create => "CreateOptions",
        Verb::Update => "UpdateOptions",
        _ => "PatchOptions",
    };
    let bad = |reason, field, detail: &str| Err(bad_option(options, reason, field, detail));
    let applies = call.is_apply();
    if !applies && call.verb == Verb::Patch && !call.param("force").is_empty() {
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
        // A client that names no manager is known by its program.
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
        part: if call.subresource == "status" {
            Part::Status
        } else {
            Part::Main
        },
        user: call.user.clone(),
        dry_run: dry_run(options, call.param("dryRun"))?,
        validation,
        ..Write::internal(kind, &call.namespace, &call.name, manager)
    })
}

/// Reads `dryRun`. `options` is the kind that a refusal names.
pub(super) fn dry_run(options: &str, value: &str) -> Result<bool, Failure> {
    match value {
        "" => Ok(false),
        "All" => Ok(true),
        other => Err(bad_option(options, Reason::NotSupported, "dryRun", other)),
    }
}

fn patch(kind: &Kind, call: &Call) -> Result<Patch, Failure> {
    Ok(match call.content_type.as_str() {
        "application/merge-patch+json" => Patch::Merge(call.json()?),
        "application/json-patch+json" => Patch::Json(call.json()?),
        "application/strategic-merge-patch+json" if !kind.is_custom() => {
            Patch::Strategic(call.json()?)
        }
        _ if call.is_apply() => {
            let conflicts = if call.flag("force") {
                Conflicts::Force
            } else {
                Conflicts::Refuse
            };
            Patch::Apply {
                config: call.yaml()?,
                conflicts,
            }
        }
        other => {
            return Err(Failure::new(
                415,
                format!("{} cannot be patched with {other:?}", kind.resource()),
            ));
        }
    })
}
