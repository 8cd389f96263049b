//! The first step of a write: works out which object the request asks for, and who owns its fields.

use std::sync::Arc;

use serde_json::Value;

use super::{Part, Server, Submission, Write, patch, prepared::PreparedWrite};
use crate::fake::{
    base::{Failure, Json},
    merge::{Manager, take_managers},
    storage::Object,
};

impl Server {
    /// Decodes or patches, and checks the client's preconditions. It stores nothing.
    /// `old` is what the name in the URL leads to.
    pub(super) fn prepare(
        &self,
        write: Write,
        submission: Submission,
        old: Result<Arc<Object>, Failure>,
    ) -> Result<PreparedWrite, Failure> {
        Ok(match submission {
            Submission::Create(value) => self.prepare_create(write, value)?,
            Submission::Update(value) => self.prepare_update(write, value, old)?,
            Submission::Patch(patch) => {
                let mut patched = patch::prepare(&self.clock, write, patch, old)?;
                patched.write.drop_repeated_owners(&mut patched.value);
                patched
            }
        })
    }

    fn prepare_create(&self, mut write: Write, mut value: Value) -> Result<PreparedWrite, Failure> {
        let given = take_managers(&mut value);
        let mut value = write.decode(value)?;
        write.drop_repeated_owners(&mut value);
        if !value["metadata"]["resourceVersion"].text().is_empty() {
            let why = "resourceVersion should not be set on objects to be created";
            return Err(Failure::unclassified(why));
        }
        Ok(self.prepare_new(write, value, given.unwrap_or_default()))
    }

    fn prepare_update(
        &self,
        mut write: Write,
        mut value: Value,
        old: Result<Arc<Object>, Failure>,
    ) -> Result<PreparedWrite, Failure> {
        let given = take_managers(&mut value);
        let mut value = write.decode(value)?;
        write.drop_repeated_owners(&mut value);
        match old {
            Ok(old) => {
                check_uid(&write, &value, Some(old.uid()))?;
                PreparedWrite::replacing(write, old, value, given, &self.clock)
            }
            Err(_) if write.part == Part::Main && write.kind.update_creates => {
                check_uid(&write, &value, None)?;
                Ok(self.prepare_new(write, value, Vec::new()))
            }
            Err(missing) => Err(missing),
        }
    }

    /// Credits every field of a new object to the write's manager.
    fn prepare_new(&self, write: Write, mut value: Value, managers: Vec<Manager>) -> PreparedWrite {
        let managers = write
            .editor(&self.clock)
            .update(managers, &write.kind.zero_value(), &value);
        write.confine_new(&mut value);
        PreparedWrite {
            write,
            old: None,
            value,
            managers,
        }
    }

    pub(super) fn ensure_name(&mut self, write: &Write, metadata: &mut Value) {
        let prefix = metadata["generateName"].text();
        if metadata["name"].text().is_empty() && !prefix.is_empty() {
            let name = self.generate_name(&write.kind, &write.namespace, prefix);
            metadata.set("name", name);
        }
    }
}

/// A uid in the body of an update is a precondition.
fn check_uid(write: &Write, value: &Value, stored: Option<&str>) -> Result<(), Failure> {
    let uid = value["metadata"]["uid"].text();
    if uid.is_empty() || Some(uid) == stored {
        return Ok(());
    }
    let stored = stored.unwrap_or_default();
    let why =
        format!("Precondition failed: UID in precondition: {uid}, UID in object meta: {stored}");
    Err(Failure::conflict(write.kind.resource(), &write.name, why))
}
