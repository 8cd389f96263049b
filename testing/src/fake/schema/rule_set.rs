//! The CEL rules that a schema has. `rules` checks them.

#[cfg(feature = "cel")]
use std::sync::{Once, OnceLock};

use serde_json::Value;

use crate::fake::base::Json;

pub(super) const KEY: &str = "x-kubernetes-validations";

/// The rules of one node of a schema.
#[cfg(feature = "cel")]
pub(crate) struct Rules {
    pub(super) own: Vec<Rule>,
    /// Whether it or a node below it has any.
    pub(super) in_subtree: bool,
}

#[cfg(feature = "cel")]
pub(super) struct Rule {
    pub(super) source: Value,
    /// Parsed when it is first used, because most rules of a large CRD never are.
    pub(super) parsed: OnceLock<Option<kube_cel::cel::IdedExpr>>,
    pub(super) skipped: Once,
}

#[cfg(feature = "cel")]
impl Rules {
    pub(crate) fn of(schema: &Value) -> Self {
        let rule = |source: &Value| Rule {
            source: source.clone(),
            parsed: OnceLock::new(),
            skipped: Once::new(),
        };
        Self {
            own: schema[KEY].items().iter().map(rule).collect(),
            in_subtree: has_rules(schema),
        }
    }
}

pub(super) fn has_rules(schema: &Value) -> bool {
    let properties = schema["properties"].members().map(|(_, property)| property);
    let elements = ["items", "additionalProperties"]
        .into_iter()
        .filter_map(|key| schema.get(key));
    !schema[KEY].is_null() || properties.chain(elements).any(has_rules)
}
