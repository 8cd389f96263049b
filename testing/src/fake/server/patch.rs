//! The first step of a write for the four types of patch, each of which computes the new object
//! from the stored one.

use serde_json::{Value, json};

use super::{
    Part, Patch, Server, Write,
    decode::{TypeMeta, check_type},
    prepared::{PreparedWrite, check_resource_version},
};
use crate::fake::{
    base::{Causes, Failure, Json, Reason},
    kinds::Form,
    merge::{Applied, Conflicts, Manager, json_patch, refuse_untyped, strategic, take_managers},
    schema::Nulls,
};

/// Whether a patch sees `managedFields`, which few need and which is costly to show.
#[derive(Clone, Copy, PartialEq)]
enum ManagedFields {
    Shown,
    Hidden,
}

pub(super) fn prepare(
    server: &Server,
    write: Write,
    patch: Patch,
) -> Result<PreparedWrite, Failure> {
    match patch {
        Patch::Apply { config, conflicts } => apply(server, write, config, conflicts),
        Patch::Merge(patch) | Patch::Strategic(patch) if !patch.is_object() => {
            Err(Failure::new(400, "a merge patch must be a JSON object"))
        }
        Patch::Merge(patch) => edit(server, write, ManagedFields::Hidden, |value| {
            ::json_patch::merge(value, &patch);
            Ok(())
        }),
        Patch::Strategic(patch) => {
            let kind = write.kind.clone();
            edit(server, write, ManagedFields::Hidden, |value| {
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
            edit(server, write, managed_fields, |value| {
                json_patch::apply(value, patch)
            })
        }
    }
}

/// Any patch but an apply: its outcome goes the way of an update.
fn edit(
    server: &Server,
    mut write: Write,
    managed_fields: ManagedFields,
    change: impl FnOnce(&mut Value) -> Result<(), Failure>,
) -> Result<PreparedWrite, Failure> {
    let old = server.get(&write.kind, &write.namespace, &write.name)?;
    let mut value = served(&write, old.value.clone());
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
        let mut causes = Causes::default();
        causes.add(Reason::Invalid, "patch", failure.message);
        causes.into_failure("", "", "")
    })?;
    PreparedWrite::replacing(write, old, value, given, &server.clock)
}

fn apply(
    server: &Server,
    write: Write,
    config: Value,
    conflicts: Conflicts,
) -> Result<PreparedWrite, Failure> {
    let kind = &*write.kind;
    let old = match server.get(kind, &write.namespace, &write.name) {
        // An apply creates a missing object, but not through a subresource.
        Err(missing) if write.part == Part::Status => return Err(missing),
        found => found.ok(),
    };
    let config = checked_config(&write, config)?;
    let uid = config["metadata"]["uid"].text();
    if old.is_none() && !uid.is_empty() {
        let why = format!(
            "uid mismatch: the provided object specified UID {uid}, \
             and no existing object was found"
        );
        return Err(Failure::conflict(kind.resource(), &write.name, why));
    }

    let editor = write.editor(&server.clock);
    let Applied { value, managers } = match &old {
        Some(old) if old.managers.is_empty() => {
            let managers = before_first_apply(server, &write, old.value.clone());
            editor.apply(&managers, &old.value, &config, conflicts)?
        }
        Some(old) => editor.apply(&old.managers, &old.value, &config, conflicts)?,
        None => editor.apply(&[], &json!({"metadata": {}}), &config, conflicts)?,
    };
    let pruned = kind.prune(served(&write, value), Nulls::Keep);
    let mut value = pruned.map_err(Failure::unclassified)?.value;
    kind.strategy
        .set_defaults(&mut value)
        .map_err(Failure::unclassified)?;
    write.check_identity(value.at("metadata"))?;
    if let Some(old) = &old {
        check_resource_version(&write, old, &value)?;
        write.confine(&old.value, &mut value);
    }
    Ok(PreparedWrite {
        write,
        old,
        value,
        managers,
    })
}

/// The owner of what an object without `managedFields` holds when it is first applied.
fn before_first_apply(server: &Server, write: &Write, mut value: Value) -> Vec<Manager> {
    let nothing = json!({"metadata": {}});
    write.confine(&nothing, &mut value);
    let mut editor = write.editor(&server.clock);
    editor.name = "before-first-apply";
    editor.update(Vec::new(), &nothing, &value)
}

/// A stored value as the client sees it, which is what its patch is written against.
fn served(write: &Write, stored: Value) -> Value {
    let mut value = write.kind.to_served(stored);
    value.set("apiVersion", write.kind.api_version.as_str());
    value.set("kind", write.kind.kind.as_str());
    value
}

/// Checks an applied configuration against its kind, and cuts it down to the part that the write is
/// about.
fn checked_config(write: &Write, mut config: Value) -> Result<Value, Failure> {
    let kind = &*write.kind;
    check_type(kind, &config, TypeMeta::Required)?;
    if !config["metadata"]["managedFields"].items().is_empty() {
        return Err(Failure::new(400, "metadata.managedFields must be nil"));
    }
    let mut problems = Vec::new();
    match kind.prune(config.clone(), Nulls::Keep) {
        Err(problem) => problems.push(problem),
        Ok(pruned) => {
            let unknown = pruned.unknown.first();
            problems.extend(unknown.map(|path| format!(".{path}: field not declared in schema")));
        }
    }
    if let Form::Custom(schema) = &kind.form {
        schema.check_types(&config, &String::new, &mut problems);
    }
    refuse_untyped(&problems)?;
    config.unset("apiVersion");
    config.unset("kind");
    match write.part {
        Part::Main if kind.has_status => {
            config.unset("status");
        }
        // Of the metadata, only what identifies the object or is a precondition stays.
        Part::Status if kind.is_custom() => {
            let full = std::mem::take(&mut config);
            config.copy_from(&full, "status");
            for key in ["name", "namespace", "uid", "resourceVersion"] {
                config.at("metadata").copy_from(&full["metadata"], key);
            }
        }
        Part::Status => {
            config.unset("spec");
        }
        Part::Main | Part::Whole => {}
    }
    Ok(kind.to_storage(config))
}
