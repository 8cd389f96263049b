//! Deletion: preconditions, finalizers, propagation policies and grace periods.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::Server;
use crate::fake::{
    base::{
        Failure, Json,
        finalizers::{self, FOREGROUND, ORPHAN},
        stamp,
    },
    kinds::{Kind, Propagation},
    storage::Object,
};

#[derive(Default)]
pub(crate) struct DeleteOptions {
    pub(crate) grace_seconds: Option<i64>,
    pub(crate) propagation: Option<Propagation>,
    /// This and `resource_version` are preconditions.
    pub(crate) uid: Option<String>,
    pub(crate) resource_version: Option<String>,
    pub(crate) dry_run: bool,
}

pub(crate) struct Deletion {
    pub(crate) object: Arc<Object>,
    /// False if the object stays for now.
    pub(crate) gone: bool,
}

impl Server {
    /// Removes the stored object `old`, or marks it as terminating if something holds it.
    pub(crate) fn delete(
        &mut self,
        kind: &Kind,
        old: &Arc<Object>,
        options: &DeleteOptions,
    ) -> Result<Deletion, Failure> {
        check_preconditions(old, options)
            .map_err(|why| Failure::conflict(kind.resource(), old.name(), why))?;
        kind.strategy
            .check_deletable(old.name())
            .map_err(|why| Failure::forbidden(kind.resource(), old.name(), why))?;

        let value = marked(kind, old, options, self.clock.now().as_second());
        let gone = !kind.is_held(&value);
        let object = if options.dry_run {
            Arc::new(Object::new(value, old.managers.clone(), old.revision))
        } else if !gone {
            self.amend(kind, old, value)
        } else if kind.strategy.stores_deletion_mark() {
            let marked = self.amend(kind, old, value);
            self.remove(kind, &marked)
        } else {
            self.remove(kind, old)
        };
        Ok(Deletion { object, gone })
    }
}

fn check_preconditions(old: &Object, options: &DeleteOptions) -> Result<(), String> {
    let check = |what: &str, wanted: Option<&str>, actual: &str| match wanted {
        Some(wanted) if wanted != actual => Err(format!(
            "Precondition failed: {what} in precondition: {wanted}, {what} in object meta: {actual}"
        )),
        _ => Ok(()),
    };
    check("UID", options.uid.as_deref(), old.uid())?;
    let actual = old.metadata()["resourceVersion"].text();
    check(
        "ResourceVersion",
        options.resource_version.as_deref(),
        actual,
    )
}

/// The object as the deletion leaves it, if it has to stay. `now` is a Unix time.
fn marked(kind: &Kind, old: &Object, options: &DeleteOptions, now: i64) -> Value {
    let strategy = &*kind.strategy;
    let mut value = old.value.clone();
    strategy.prepare_for_delete(&mut value);
    let metadata = value.at("metadata");
    // A negative grace period counts as one second.
    let asked = options
        .grace_seconds
        .map(|seconds| if seconds < 0 { 1 } else { seconds });

    if old.is_terminating() {
        if let Some(policy) = options.propagation {
            set_propagation(metadata, policy);
        }
        if let Some(asked) = asked {
            shorten_grace_period(metadata, asked, now);
        }
    } else {
        if let Some(policy) = options.propagation.or(strategy.default_propagation()) {
            set_propagation(metadata, policy);
        }
        let grace = strategy.grace_period(&old.value, asked);
        metadata.set("deletionTimestamp", stamp(now.saturating_add(grace)));
        strategy.begin_deletion(metadata, grace);
    }
    value
}

/// Records the policy as the finalizer that the garbage collector acts on.
fn set_propagation(metadata: &mut Value, policy: Propagation) {
    match policy {
        Propagation::Background => {
            finalizers::remove(metadata, ORPHAN);
            finalizers::remove(metadata, FOREGROUND);
        }
        Propagation::Foreground => {
            finalizers::remove(metadata, ORPHAN);
            finalizers::add(metadata, FOREGROUND);
        }
        Propagation::Orphan => {
            finalizers::add(metadata, ORPHAN);
            finalizers::remove(metadata, FOREGROUND);
        }
    }
}

/// A later request can only shorten the grace period, which still counts from the first.
fn shorten_grace_period(metadata: &mut Value, asked: i64, now: i64) {
    let granted = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
    if asked >= granted {
        return;
    }
    let since = match metadata["deletionTimestamp"].text().parse::<Timestamp>() {
        Ok(deadline) => deadline.as_second().saturating_sub(granted),
        Err(_) => now,
    };
    metadata.set("deletionTimestamp", stamp(since.saturating_add(asked)));
    metadata.set("deletionGracePeriodSeconds", asked);
}
