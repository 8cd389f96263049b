//! Writes that run their three steps in a row, under one hold of the cluster's lock.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Part, Server, Submission, Write, bootstrap, commit::Written, prepared::PreparedWrite};
use crate::fake::{
    base::{Clock, Failure, Json},
    kinds::{Kind, NAMESPACES},
    storage::Object,
};

impl Server {
    /// A server that has the namespaces, roles and classes of a new cluster.
    pub(crate) fn new(clock: Clock, seed: u64) -> Self {
        let mut server = Self::empty(clock, seed);
        bootstrap::load(&mut server.storage);
        for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
            let write = Write::internal(&NAMESPACES, "", "", "kube-apiserver");
            let namespace = json!({"metadata": {"name": name}});
            server
                .write(write, Submission::Create(namespace))
                .expect("a fixed namespace is valid");
        }
        // Nobody is watching yet.
        server.storage.take_fresh();
        server
    }

    /// Creates, updates or patches an object.
    pub(crate) fn write(
        &mut self,
        write: Write,
        submission: Submission,
    ) -> Result<Written, Failure> {
        let old = self.get(&write.kind, &write.namespace, &write.name);
        if let Ok(old) = &old {
            write.kind.check_convertible(&old.value)?;
        }
        let mut prepared = self.prepare(write, submission, old)?;
        self.mutate_by_webhooks(&mut prepared)?;
        if prepared.old.is_none() {
            self.ensure_name(&prepared.write, prepared.value.at("metadata"));
        }
        let admitted = self.admit(prepared)?;
        self.validate_by_webhooks(&admitted)?;
        self.commit(admitted)
    }

    pub(super) fn finish(&mut self, prepared: PreparedWrite) -> Result<Written, Failure> {
        let admitted = self.admit(prepared)?;
        self.commit(admitted)
    }

    /// Sets a status that is known to be well formed, and so is spared the cost of decoding.
    pub(crate) fn report_status(
        &mut self,
        kind: &Arc<Kind>,
        old: &Arc<Object>,
        manager: &str,
        status: Value,
    ) -> Result<(), Failure> {
        let mut value = old.value.clone();
        value.set("status", status);
        self.report(kind, old, manager, value)?;
        Ok(())
    }

    /// The same for a whole object, whose annotations a write of the status can change too.
    pub(crate) fn report(
        &mut self,
        kind: &Arc<Kind>,
        old: &Arc<Object>,
        manager: &str,
        mut value: Value,
    ) -> Result<Arc<Object>, Failure> {
        let write = Write {
            part: Part::Status,
            ..Write::internal(kind, old.namespace(), old.name(), manager)
        };
        kind.normalize(&mut value);
        if value == old.value {
            return Ok(old.clone());
        }
        let prepared = PreparedWrite::replacing(write, old.clone(), value, None, &self.clock)?;
        Ok(self.finish(prepared)?.object)
    }
}
