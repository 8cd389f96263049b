//! The CEL rules of a schema. Only the feature `cel` checks them.

#[cfg(feature = "cel")]
mod definitions;
#[cfg(feature = "cel")]
mod evaluate;
#[cfg(feature = "cel")]
mod language;
#[cfg(not(feature = "cel"))]
mod unchecked;
#[cfg(feature = "cel")]
mod values;

use serde_json::Value;

#[cfg(not(feature = "cel"))]
pub(crate) use self::unchecked::{evaluate, validate_definitions};
#[cfg(feature = "cel")]
pub(crate) use self::{definitions::validate_definitions, evaluate::evaluate};
use super::rule_set::has_rules;
use crate::fake::base::Json;

/// What to tell whoever installs this CRD, if it has rules that nothing checks.
pub(crate) fn warning(crd: &Value) -> Option<String> {
    let mut versions = crd["spec"]["versions"].items().iter();
    let is_unchecked = !cfg!(feature = "cel")
        && versions.any(|version| has_rules(&version["schema"]["openAPIV3Schema"]));
    is_unchecked.then(|| {
        let name = crd["metadata"]["name"].text();
        format!(
            "the CEL rules of {name} are not checked; turn on the feature `cel` of trimtab-testing"
        )
    })
}
