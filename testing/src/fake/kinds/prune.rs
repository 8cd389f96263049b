//! Cuts a submitted object down to the fields that its kind has, and fills in its defaults.

use serde_json::{Value, json};

use super::{Form, Kind, defaults};
use crate::fake::{base::Json, schema::Nulls, types::OBJECT_META};

impl Kind {
    /// Returns the paths of the fields that the kind does not have. Fails if a built-in field has
    /// the wrong type. `nulls` concerns custom resources only.
    pub(crate) fn prune(&self, value: &mut Value, nulls: Nulls) -> Result<Vec<String>, String> {
        value.unset("apiVersion");
        value.unset("kind");
        match &self.form {
            Form::Builtin(of) => of.decode(value, &String::new),
            Form::Custom(schema) => {
                let mut unknown =
                    OBJECT_META.decode(value.at("metadata"), &|| "metadata".into())?;
                schema.prune_resource(value, nulls, &mut unknown);
                Ok(unknown)
            }
        }
    }

    /// `value` must be pruned, and in the form of this API version.
    pub(crate) fn set_defaults(&self, value: &mut Value) {
        match &self.form {
            Form::Builtin(of) => defaults::fill(of, value),
            Form::Custom(schema) => schema.fill_defaults(value),
        }
    }

    /// What a new object is compared with, to tell which fields its creator has set.
    pub(crate) fn zero_value(&self) -> Value {
        let mut zero = json!({"metadata": {}});
        if let Form::Builtin(of) = self.form {
            of.normalize(&mut zero);
        }
        zero
    }
}
