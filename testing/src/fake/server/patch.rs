//! The four kinds of patch. Each computes the new object, which then goes the way of an update.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Form, Object, Part, Server, Write,
    decode::{check_type, prune},
    write::check_version,
};
use crate::fake::{
    failure::{Causes, Failure, Reason},
    json::Json,
    merge::{json_patch, strategic, take_managers},
    rules,
};

pub(crate) enum Patch {
    Merge(Value),
    Json(Value),
    Strategic(Value),
    Apply { config: Value, force: bool },
}

impl Server {
    pub(crate) fn patch(
        &mut self,
        write: &mut Write,
        patch: Patch,
    ) -> Result<Arc<Object>, Failure> {
        let kind = write.kind.clone();
        match patch {
            Patch::Apply { config, force } => self.apply(write, config, force),
            Patch::Merge(patch) | Patch::Strategic(patch) if !patch.is_object() => {
                Err(Failure::new(400, "a merge patch must be a JSON object"))
            }
            Patch::Merge(patch) => self.edit(write, false, |value| {
                ::json_patch::merge(value, &patch);
                Ok(())
            }),
            Patch::Strategic(patch) => self.edit(write, false, |value| {
                strategic::merge(value, &patch, kind.shape())
            }),
            Patch::Json(patch) => {
                let mentions =
                    |op: &Value| op["path"].text().starts_with("/metadata/managedFields");
                self.edit(write, patch.items().iter().any(mentions), |value| {
                    json_patch::apply(value, patch)
                })
            }
        }
    }

    /// `with_managers` shows `managedFields` to the edit, which few need and which is costly.
    fn edit(
        &mut self,
        write: &mut Write,
        with_managers: bool,
        edit: impl FnOnce(&mut Value) -> Result<(), Failure>,
    ) -> Result<Arc<Object>, Failure> {
        let old = self.get(&write.kind, &write.namespace, &write.name)?;
        let mut value = served(write, old.value.clone());
        if with_managers && !old.managers.is_empty() {
            value
                .at("metadata")
                .set("managedFields", json!(old.managers));
        }
        edit(&mut value)?;
        let given = take_managers(&mut value);
        write.check_identity(value.at("metadata"))?;
        let value = write.decode(value).map_err(|failure| {
            let mut causes = Causes::default();
            causes.add(Reason::Invalid, "patch", failure.message);
            causes.into_failure("", "", "")
        })?;
        self.overwrite(write, &old, value, given)
    }

    fn apply(
        &mut self,
        write: &mut Write,
        config: Value,
        force: bool,
    ) -> Result<Arc<Object>, Failure> {
        let kind = write.kind.clone();
        let old = match self.get(&kind, &write.namespace, &write.name) {
            Err(missing) if write.part == Part::Status => return Err(missing),
            found => found.ok(),
        };
        let config = checked_config(write, config)?;
        let uid = config["metadata"]["uid"].text();
        if old.is_none() && !uid.is_empty() {
            let why = format!(
                "uid mismatch: the provided object specified UID {uid}, and no existing object was found"
            );
            return Err(Failure::conflict(&kind, &write.name, why));
        }

        let nothing = json!({"metadata": {}});
        let (live, managers) = old
            .as_ref()
            .map_or((&nothing, &[][..]), |old| (&old.value, &old.managers));
        let (merged, managers) = self.editor(write).apply(managers, live, &config, force)?;
        let (mut value, _) =
            prune(&kind, served(write, merged), false).map_err(Failure::unclassified)?;
        rules::set_defaults(&kind, &mut value).map_err(Failure::unclassified)?;
        write.check_identity(value.at("metadata"))?;
        match &old {
            Some(old) => {
                check_version(write, old, &value)?;
                write.confine(live, &mut value);
                self.replace(write, old, value, managers)
            }
            None => self.add(write, value, managers),
        }
    }
}

fn served(write: &Write, stored: Value) -> Value {
    let mut value = write.kind.to_served(stored);
    value.set("apiVersion", write.kind.api_version.as_str());
    value.set("kind", write.kind.kind.as_str());
    value
}

/// Checks an applied configuration against its kind, and cuts it down to the part that the write is about.
fn checked_config(write: &Write, mut config: Value) -> Result<Value, Failure> {
    let kind = &*write.kind;
    check_type(kind, &config, true)?;
    if !config["metadata"]["managedFields"].items().is_empty() {
        return Err(Failure::new(400, "metadata.managedFields must be nil"));
    }
    let untyped =
        |why: String| Failure::unclassified(format!("failed to create typed patch object: {why}"));
    let (_, unknown) = prune(kind, config.clone(), false).map_err(untyped)?;
    if let Some(path) = unknown.first() {
        return Err(untyped(format!(".{path}: field not declared in schema")));
    }
    if let Form::Custom(schema) = &kind.form {
        schema.check_types(&config, &String::new).map_err(untyped)?;
    }
    config.unset("apiVersion");
    config.unset("kind");
    match write.part {
        Part::Main if kind.has_status => drop(config.unset("status")),
        Part::Status if kind.is_custom() => {
            let full = std::mem::take(&mut config);
            config.copy_from(&full, "status");
            for key in ["name", "namespace", "uid", "resourceVersion"] {
                config.at("metadata").copy_from(&full["metadata"], key);
            }
        }
        Part::Status => drop(config.unset("spec")),
        Part::Main | Part::Whole => {}
    }
    Ok(kind.to_storage(config))
}
