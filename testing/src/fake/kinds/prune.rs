//! Cuts a submitted object down to the fields that its kind has.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{
    Form, Kind,
    go_json::{omit_empty, through},
};
use crate::fake::{
    base::{FieldPath, Json, join},
    schema::Nulls,
};

pub(crate) struct Pruned {
    /// The object in its stored form.
    pub(crate) value: Value,
    /// The paths of the fields that its kind does not have.
    pub(crate) unknown: Vec<String>,
}

impl Kind {
    /// Fails if a built-in field has the wrong type. `nulls` concerns custom resources only.
    pub(crate) fn prune(&self, mut value: Value, nulls: Nulls) -> Result<Pruned, String> {
        let mut unknown = Vec::new();
        value.unset("apiVersion");
        value.unset("kind");
        match &self.form {
            Form::Builtin(through) => {
                let mut typed = through(&value)?;
                find_dropped(&value, &typed, &String::new, &mut unknown);
                typed.unset("apiVersion");
                typed.unset("kind");
                self.strategy.normalize(&mut typed);
                value = self.to_storage(typed);
            }
            Form::Custom(schema) => {
                // The metadata is built in, whatever the schema says of it.
                let given = match value.unset("metadata") {
                    None | Some(Value::Null) => json!({}),
                    Some(given) => given,
                };
                let mut metadata =
                    through::<ObjectMeta>(&given).map_err(|why| format!("metadata: {why}"))?;
                find_dropped(&given, &metadata, &|| "metadata".into(), &mut unknown);
                omit_empty(&mut metadata);
                schema.prune(&mut value, &String::new, nulls, &mut unknown);
                value.set("metadata", metadata);
            }
        }
        Ok(Pruned { value, unknown })
    }
}

/// Adds to `found` the paths that `given` sets and `kept` lacks.
fn find_dropped(given: &Value, kept: &Value, path: FieldPath<'_>, found: &mut Vec<String>) {
    for (key, value) in given.members().filter(|(_, value)| !value.is_null()) {
        match kept.get(key) {
            Some(kept) => find_dropped(value, kept, &|| join(&path(), key), found),
            None => found.push(join(&path(), key)),
        }
    }
    for (index, (given, kept)) in given.items().iter().zip(kept.items()).enumerate() {
        find_dropped(given, kept, &|| format!("{}[{index}]", path()), found);
    }
}
