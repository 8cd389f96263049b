//! What one write does to the ownership of fields.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Manager, Shape,
    apply::merge,
    fields::Fields,
    list_keys,
    managers::{Operation, disown},
};
use crate::fake::base::Failure;

/// The field manager behind one write.
pub(crate) struct Editor<'a> {
    pub(crate) name: &'a str,
    pub(crate) api_version: &'a str,
    /// Whether it writes through the `status` subresource.
    pub(crate) status: bool,
    pub(crate) time: String,
    pub(crate) shape: Shape<'a>,
}

/// What an apply does when it changes a field that another manager owns.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Conflicts {
    Refuse,
    Force,
}

/// The outcome of an apply.
pub(crate) struct Applied {
    pub(crate) value: Value,
    pub(crate) managers: Vec<Manager>,
}

impl Editor<'_> {
    fn entry(&self, operation: Operation, fields: Fields) -> Manager {
        Manager {
            name: self.name.into(),
            operation,
            status: self.status,
            api_version: self.api_version.into(),
            time: self.time.clone(),
            fields: Arc::new(fields),
        }
    }

    fn take_own(&self, managers: &mut Vec<Manager>, operation: Operation) -> Option<Manager> {
        let index = managers.iter().position(|manager| {
            manager.name == self.name
                && manager.operation == operation
                && manager.status == self.status
        })?;
        Some(managers.remove(index))
    }

    /// Any write but an apply: it takes over whatever it changes.
    pub(crate) fn update(
        &self,
        mut managers: Vec<Manager>,
        old: &Value,
        new: &Value,
    ) -> Vec<Manager> {
        let diff = Fields::diff(old, new, self.shape);
        let mut changed = diff.changed.ownable();
        disown(&mut managers, &diff.removed);
        if !changed.is_empty() {
            disown(&mut managers, &changed);
            if let Some(own) = self.take_own(&mut managers, Operation::Update) {
                changed.add(&own.fields);
            }
            managers.push(self.entry(Operation::Update, changed));
        }
        managers
    }

    /// Merges `config` into `live`, and removes what this manager alone had applied and now leaves
    /// out.
    pub(crate) fn apply(
        &self,
        managers: &[Manager],
        live: &Value,
        config: &Value,
        conflicts: Conflicts,
    ) -> Result<Applied, Failure> {
        list_keys::check(config, self.shape)?;
        let mut managers = managers.to_vec();
        let previous = self.take_own(&mut managers, Operation::Apply);
        let claimed = Fields::claimed(config, self.shape).ownable();
        let mut value = live.clone();
        merge(&mut value, config, self.shape);
        if let Some(previous) = previous
            && *previous.fields != claimed
        {
            let mut kept = claimed.clone();
            for other in &managers {
                kept.add(&other.fields);
            }
            // `metadata` stays even if nobody owns anything in it.
            kept.children.entry("f:metadata".into()).or_default();
            previous.fields.remove_from(&mut value, self.shape, &kept);
        }

        let diff = Fields::diff(live, &value, self.shape);
        if conflicts == Conflicts::Refuse {
            check_conflicts(&managers, &diff.changed)?;
        }
        disown(&mut managers, &diff.changed);
        disown(&mut managers, &diff.removed);
        if !claimed.is_empty() {
            managers.push(self.entry(Operation::Apply, claimed));
        }
        Ok(Applied { value, managers })
    }
}

fn check_conflicts(others: &[Manager], changed: &Fields) -> Result<(), Failure> {
    let mut causes = Vec::new();
    let mut lines = Vec::new();
    for other in others {
        let mut message = format!("conflict with {:?}", other.name);
        if other.status {
            message += " with subresource \"status\"";
        }
        if other.operation == Operation::Update {
            message += &format!(" using {}", other.api_version);
        }
        for path in other.fields.shared_paths(changed) {
            lines.push(format!("{message}: {path}"));
            let cause =
                json!({"reason": "FieldManagerConflict", "message": message, "field": path});
            causes.push(cause);
        }
    }
    if causes.is_empty() {
        return Ok(());
    }
    let plural = if lines.len() == 1 { "" } else { "s" };
    let message = format!(
        "Apply failed with {} conflict{plural}: {}",
        lines.len(),
        lines.join("\n")
    );
    Err(Failure::new(409, message).detail("causes", causes))
}
