//! What one write does to the ownership of fields.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Manager, Shape,
    apply::{merge, prune},
    diff::Diff,
    fields::Fields,
    list_keys,
    managers::{Operation, disown},
};
use crate::fake::base::Failure;

/// The field manager behind one write.
pub(crate) struct Editor<'a> {
    pub(crate) name: &'a str,
    pub(crate) api_version: &'a str,
    /// Empty for the object itself.
    pub(crate) subresource: &'a str,
    /// The dotted paths that this write cannot change, and so neither owns nor conflicts with.
    pub(crate) ignored: &'a [&'a str],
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
            subresource: self.subresource.into(),
            api_version: self.api_version.into(),
            time: self.time.clone(),
            fields: Arc::new(fields),
        }
    }

    fn take_own(&self, managers: &mut Vec<Manager>, operation: Operation) -> Option<Manager> {
        let index = managers.iter().position(|manager| {
            manager.name == self.name
                && manager.operation == operation
                && manager.subresource == self.subresource
                && (operation == Operation::Apply || manager.api_version == self.api_version)
        })?;
        Some(managers.remove(index))
    }

    fn diff(&self, old: &Value, new: &Value) -> Diff {
        let mut diff = Diff::between(old, new, self.shape);
        for path in self.ignored {
            diff.changed.exclude(path);
            diff.removed.exclude(path);
        }
        diff
    }

    /// Any write but an apply: it takes over whatever it changes.
    pub(crate) fn update(&self, managers: Vec<Manager>, old: &Value, new: &Value) -> Vec<Manager> {
        // Where tracking fails, a real server stores the object without managers.
        self.track(managers, old, new).unwrap_or_default()
    }

    /// Owns all that an untracked object holds beyond its kind's `zero` value.
    pub(crate) fn take_over(&self, zero: &Value, live: &Value) -> Result<Vec<Manager>, Failure> {
        self.track(Vec::new(), zero, live).ok_or_else(|| {
            let why = list_keys::MISSING_KEY;
            Failure::unclassified(format!(
                "failed to create manager for existing fields: {why}"
            ))
        })
    }

    /// The managers after a change, or `None` if it touches a list item that has no key.
    fn track(&self, mut managers: Vec<Manager>, old: &Value, new: &Value) -> Option<Vec<Manager>> {
        let diff = self.diff(old, new);
        if diff.changed.has_keyless_item() {
            return None;
        }
        let mut changed = diff.changed.ownable();
        disown(&mut managers, &diff.removed);
        if !changed.is_empty() {
            disown(&mut managers, &changed);
            if let Some(own) = self.take_own(&mut managers, Operation::Update) {
                changed.add(&own.fields);
            }
            managers.push(self.entry(Operation::Update, changed));
        }
        Some(managers)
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
        let mut claimed = Fields::claimed(config, self.shape);
        for path in self.ignored {
            claimed.exclude(path);
        }
        let own = claimed.clone().ownable();

        let mut value = live.clone();
        merge(&mut value, config, self.shape);
        if let Some(previous) = previous.as_ref().filter(|previous| *previous.fields != own) {
            for other in &managers {
                claimed.add(&other.fields);
            }
            prune(&mut value, self.shape, &previous.fields, claimed);
        }

        let diff = self.diff(live, &value);
        if conflicts == Conflicts::Refuse {
            check_conflicts(&managers, &diff.changed)?;
        }
        disown(&mut managers, &diff.changed);
        disown(&mut managers, &diff.removed);
        if !own.is_empty() {
            let mut entry = self.entry(Operation::Apply, own);
            // The time is that of its last apply that changed anything.
            if value == *live {
                entry.time = previous.map(|previous| previous.time).unwrap_or_default();
            }
            managers.push(entry);
        }
        Ok(Applied { value, managers })
    }
}

fn check_conflicts(others: &[Manager], changed: &Fields) -> Result<(), Failure> {
    let mut causes = Vec::new();
    let mut lines = Vec::new();
    for other in others {
        let mut message = format!("conflict with {:?}", other.name);
        if !other.subresource.is_empty() {
            message += &format!(" with subresource {:?}", other.subresource);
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
