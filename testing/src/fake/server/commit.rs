//! The last step of a write: checks that storage is as the write expects, and changes it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Part, Server, Write,
    admit::{AdmittedWrite, Effect},
};
use crate::fake::{
    base::{Failure, Json},
    merge::Manager,
    storage::Object,
};

const ETCD_REQUEST_BYTES: usize = 3 << 19;

/// The outcome of a write.
pub(crate) struct Written {
    pub(crate) object: Arc<Object>,
    /// Whether the object is new.
    pub(crate) created: bool,
    pub(crate) warnings: Vec<String>,
}

impl Server {
    /// Stores the object, unless the write is a dry run.
    ///
    /// Fails with 409 if another write has taken the name or changed the object since this one was
    /// prepared, and with 404 if the object is gone.
    pub(crate) fn commit(&mut self, admitted: AdmittedWrite) -> Result<Written, Failure> {
        let AdmittedWrite {
            write,
            effect,
            value,
            managers,
        } = admitted;
        match &effect {
            Effect::Create => self.check_absent(&write, value["metadata"]["name"].text())?,
            Effect::Replace(old) | Effect::Keep(old) | Effect::Remove(old) => {
                self.check_unchanged(&write, old)?
            }
        }
        let created = matches!(effect, Effect::Create);
        let object = match effect {
            Effect::Keep(old) => old,
            Effect::Create if write.dry_run => Arc::new(Object::unstored(value, managers)),
            Effect::Replace(old) | Effect::Remove(old) if write.dry_run => {
                Arc::new(Object::new(value, managers, old.revision))
            }
            Effect::Create | Effect::Replace(_) => self.put(&write, value, managers)?,
            Effect::Remove(old) => {
                self.remove(&write.kind, &old);
                // The change itself is never stored, so the reply keeps the old `resourceVersion`.
                Arc::new(Object::new(value, managers, old.revision))
            }
        };
        Ok(Written {
            object,
            created,
            warnings: write.warnings,
        })
    }

    fn check_absent(&self, write: &Write, name: &str) -> Result<(), Failure> {
        let kind = &*write.kind;
        let Some(other) = self.storage.get(&kind.collection, &write.namespace, name) else {
            return Ok(());
        };
        // A test may seed its own, or load a dump of a cluster that has them.
        if write.part == Part::Whole && other.is_bootstrap() {
            return Ok(());
        }
        let mut failure = Failure::already_exists(kind.resource(), name);
        if other.is_terminating() {
            failure.message.insert_str(0, "object is being deleted: ");
        }
        Err(failure)
    }

    fn check_unchanged(&self, write: &Write, old: &Arc<Object>) -> Result<(), Failure> {
        let stored = self.get(&write.kind, old.namespace(), old.name())?;
        // Revisions would not do, because they are used again after a restore.
        if Arc::ptr_eq(&stored, old) {
            Ok(())
        } else {
            Err(Failure::modified(write.kind.resource(), old.name()))
        }
    }

    fn put(
        &mut self,
        write: &Write,
        value: Value,
        managers: Vec<Manager>,
    ) -> Result<Arc<Object>, Failure> {
        let object = Object::new(value, managers, self.storage.next_revision());
        if object.size >= ETCD_REQUEST_BYTES && write.kind.strategy.has_etcd_size_limit() {
            return Err(Failure::unclassified("etcdserver: request is too large"));
        }
        Ok(self.store(&write.kind, object))
    }
}
