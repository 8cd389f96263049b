//! The `scale` subresource: the replicas of an object, shown and written as a Scale.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Part, Server, Submission, Write, commit::Written, prepared::PreparedWrite};
use crate::fake::{
    base::{Failure, Json, lookup, lookup_mut, selector_text},
    kinds::{Kind, SCALE, ScalePaths},
    merge::Manager,
    storage::Object,
};

/// The replicas that a write starts from if a custom resource has none.
const UNSET: i32 = i32::MIN;

impl Server {
    pub(crate) fn get_scale(
        &self,
        kind: &Kind,
        paths: &ScalePaths,
        namespace: &str,
        name: &str,
    ) -> Result<Arc<Object>, Failure> {
        let object = served(kind, self.get(kind, namespace, name)?);
        if lookup(&object.value, &paths.wanted).is_null() {
            let why = format!(
                "Internal error occurred: the spec replicas field \".{}\" does not exist",
                paths.wanted
            );
            return Err(Failure::new(500, why));
        }
        Ok(scale_of(&object, paths, Vec::new()))
    }

    /// `write` is about the object, and `submission` about its Scale.
    pub(crate) fn write_scale(
        &mut self,
        mut write: Write,
        paths: &ScalePaths,
        submission: Submission,
    ) -> Result<Written, Failure> {
        let kind = write.kind.clone();
        let old = self.get(&kind, &write.namespace, &write.name)?;
        let shown = served(&kind, old.clone());
        let mut scale = scale_of(
            &shown,
            paths,
            Manager::of_scale(&old.managers, &paths.wanted),
        );
        if lookup(&shown.value, &paths.wanted).is_null() {
            let mut value = scale.value.clone();
            value.at("spec").set("replicas", UNSET);
            scale = Arc::new(Object::new(value, scale.managers.clone(), scale.revision));
        }
        let of_scale = Write {
            part: Part::Scale,
            validation: write.validation,
            ..Write::internal(&SCALE, &write.namespace, &write.name, &write.manager)
        };

        let scaled = self.prepare(of_scale, submission, Ok(scale))?;
        if scaled.value["spec"]["replicas"] == UNSET {
            let why = format!(
                "the spec replicas field \".{}\" cannot be empty",
                paths.wanted
            );
            return Err(Failure::new(400, why));
        }
        SCALE.check(&scaled.value, |scale, _| {
            scale.get("spec.replicas").at_least(0)
        })?;

        let mut value = shown.value.clone();
        *lookup_mut(&mut value, &paths.wanted) = scaled.value["spec"]["replicas"].int().into();
        let managers = Manager::after_scale(
            &old.managers,
            scaled.managers,
            &paths.wanted,
            &kind.api_version,
        );
        write.warnings = scaled.write.warnings;
        let written = self.finish(PreparedWrite {
            write,
            old: Some(old),
            value,
            managers,
        })?;
        Ok(Written {
            object: scale_of(&served(&kind, written.object.clone()), paths, Vec::new()),
            ..written
        })
    }
}

/// The paths of a Scale are those of the API version that is asked for.
fn served(kind: &Kind, stored: Arc<Object>) -> Arc<Object> {
    if kind.conversion.is_none() {
        return stored;
    }
    let value = kind.to_served(&stored.value).into_owned();
    Arc::new(Object::new(value, stored.managers.clone(), stored.revision))
}

fn scale_of(object: &Object, paths: &ScalePaths, managers: Vec<Manager>) -> Arc<Object> {
    let selector = match lookup(&object.value, &paths.selector) {
        selector @ Value::Object(members)
            if members
                .keys()
                .any(|key| key == "matchLabels" || key == "matchExpressions") =>
        {
            selector_text(selector)
        }
        labels @ Value::Object(_) => selector_text(&json!({"matchLabels": labels})),
        text => text.text().into(),
    };
    let mut scale = json!({
        "spec": {"replicas": lookup(&object.value, &paths.wanted).int()},
        "status": {"replicas": lookup(&object.value, &paths.actual).int(), "selector": selector},
    });
    for key in ["name", "namespace", "uid", "creationTimestamp"] {
        scale.at("metadata").copy_from(object.metadata(), key);
    }
    SCALE.normalize(&mut scale);
    Arc::new(Object::new(scale, managers, object.revision))
}
