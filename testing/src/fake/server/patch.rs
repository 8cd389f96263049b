//! The first step of a write for the four types of patch, each of which computes the new object
//! from the stored one.

use std::{borrow::Cow, sync::Arc};

use serde_json::{Value, json};

use super::{
    Part, Patch, Write,
    decode::{TypeMeta, check_type},
    prepared::{PreparedWrite, check_resource_version},
};
use crate::fake::{
    base::{Causes, Clock, Failure, Json, Reason, make_whole},
    kinds::Form,
    merge::{Applied, Conflicts, Editor, json_patch, refuse_untyped, strategic, take_managers},
    schema::Nulls,
    storage::Object,
};

/// Whether a patch sees `managedFields`, which few need and which is costly to show.
#[derive(Clone, Copy, PartialEq)]
enum ManagedFields {
    Shown,
    Hidden,
}

pub(super) fn prepare(
    clock: &Clock,
    write: Write,
    patch: Patch,
    old: Result<Arc<Object>, Failure>,
) -> Result<PreparedWrite, Failure> {
    match patch {
        Patch::Apply { config, conflicts } => {
            // An apply creates a missing object, but not through a subresource.
            let old = if write.part == Part::Status {
                Some(old?)
            } else {
                old.ok()
            };
            apply(clock, write, old, config, conflicts)
        }
        Patch::Merge(patch) | Patch::Strategic(patch) if !patch.is_object() => {
            Err(Failure::new(400, "a merge patch must be a JSON object"))
        }
        Patch::Merge(patch) => edit(clock, write, old?, ManagedFields::Hidden, |value| {
            ::json_patch::merge(value, &patch);
            Ok(())
        }),
        Patch::Strategic(patch) => {
            let kind = write.kind.clone();
            edit(clock, write, old?, ManagedFields::Hidden, |value| {
                strategic::merge(value, &patch, kind.shape())
            })
        }
        Patch::Json(patch) => {
            let mentions = |operation: &Value| {
                operation["path"]
                    .text()
                    .starts_with("/metadata/managedFields")
            };
            let managed_fields = if patch.items().iter().any(mentions) {
                ManagedFields::Shown
            } else {
                ManagedFields::Hidden
            };
            edit(clock, write, old?, managed_fields, |value| {
                json_patch::apply(value, patch)
            })
        }
    }
}

/// Any patch but an apply: its outcome goes the way of an update.
fn edit(
    clock: &Clock,
    mut write: Write,
    old: Arc<Object>,
    managed_fields: ManagedFields,
    change: impl FnOnce(&mut Value) -> Result<(), Failure>,
) -> Result<PreparedWrite, Failure> {
    let mut value = write.kind.to_served(&old.value).into_owned();
    value.set("apiVersion", write.kind.api_version.as_str());
    value.set("kind", write.kind.kind.as_str());
    if managed_fields == ManagedFields::Shown && !old.managers.is_empty() {
        value
            .at("metadata")
            .set("managedFields", json!(old.managers));
    }
    change(&mut value)?;
    let given = take_managers(&mut value);
    // Decoding checks this too, but its failures become a 422, and this one must stay a 400.
    write.check_identity(value.at("metadata"))?;
    let value = write.decode(value).map_err(|failure| {
        let causes = Causes::default();
        causes.add(Reason::Invalid, "patch", failure.message);
        causes.into_failure("", "", "")
    })?;
    PreparedWrite::replacing(write, old, value, given, clock)
}

fn apply(
    clock: &Clock,
    mut write: Write,
    old: Option<Arc<Object>>,
    config: Value,
    conflicts: Conflicts,
) -> Result<PreparedWrite, Failure> {
    let kind = write.kind.clone();
    let config = checked_config(&write, config)?;
    let uid = config["metadata"]["uid"].text();
    if old.is_none() && !uid.is_empty() {
        let why = format!(
            "uid mismatch: the provided object specified UID {uid}, \
            and no existing object was found"
        );
        return Err(Failure::conflict(kind.resource(), &write.name, why));
    }

    let live = match &old {
        Some(old) => kind.to_served(&old.value),
        None => Cow::Owned(kind.zero_value()),
    };
    let editor = write.editor(clock);
    let managers = match &old {
        // What an untracked object holds gets an owner when it is first applied.
        Some(old) if old.managers.is_empty() => {
            let earlier = Editor {
                name: "before-first-apply",
                ..write.editor(clock)
            };
            &earlier.take_over(&kind.zero_value(), &live)?
        }
        Some(old) => &old.managers,
        None => &Vec::new(),
    };
    let Applied {
        mut value,
        managers,
    } = editor.apply(managers, &live, &config, conflicts)?;

    write.empty_binary_data = value["binaryData"] == json!({});
    kind.prune(&mut value, Nulls::Keep)
        .map_err(Failure::unclassified)?;
    write.complete(&mut value)?;
    match &old {
        Some(old) => {
            check_resource_version(&write, old, &value)?;
            write.confine(&live, &mut value);
        }
        None => write.confine_new(&mut value),
    }
    Ok(PreparedWrite {
        write,
        old,
        value,
        managers,
    })
}

/// Checks an applied configuration against its kind.
fn checked_config(write: &Write, mut config: Value) -> Result<Value, Failure> {
    let kind = &*write.kind;
    check_type(kind, &config, TypeMeta::Required)?;
    if !config["metadata"]["managedFields"].items().is_empty() {
        return Err(Failure::new(400, "metadata.managedFields must be nil"));
    }
    make_whole(&mut config);

    config.unset("apiVersion");
    config.unset("kind");
    let unknown = match kind.form {
        Form::Builtin(of) => of.check_types(&config),
        Form::Custom(_) => kind.prune(&mut config.clone(), Nulls::Keep),
    };
    let mut problems = match unknown {
        Err(problem) => vec![problem],
        Ok(unknown) => unknown
            .iter()
            .take(1)
            .map(|path| format!(".{path}: field not declared in schema"))
            .collect(),
    };
    if let Form::Custom(schema) = &kind.form {
        schema.check_types(&config, &String::new, &mut problems);
    }
    refuse_untyped(&problems)?;
    Ok(config)
}
