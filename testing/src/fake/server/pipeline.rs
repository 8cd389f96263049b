//! Writes that run their three steps in a row, under one hold of the cluster's lock.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Part, Server, Submission, Write, commit::Written, prepared::PreparedWrite};
use crate::fake::{
    base::{Clock, Failure, Json},
    kinds::{Kind, NAMESPACES},
    storage::Object,
};

impl Server {
    /// A server that has created the namespaces of a new cluster.
    pub(crate) fn new(clock: Clock, seed: u64) -> Self {
        let mut server = Self::empty(clock, seed);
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
        let prepared = self.prepare(write, submission)?;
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
        let write = Write {
            part: Part::Status,
            ..Write::internal(kind, old.namespace(), old.name(), manager)
        };
        let mut value = old.value.clone();
        value.set("status", status);
        let prepared = PreparedWrite::replacing(write, old.clone(), value, None, &self.clock)?;
        let admitted = self.admit(prepared)?;
        self.commit(admitted)?;
        Ok(())
    }
}
