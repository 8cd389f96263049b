//! The versions of a pod template: their hashes, and the ControllerRevisions that keep them.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use serde_json::{Value, json};

use super::sync::{Objects, Sync};
use crate::fake::{
    base::{Failure, Json},
    kinds::REVISIONS,
    storage::Object,
};

pub(super) const POD_LABEL: &str = "controller-revision-hash";

/// It looks like a real one, but is not the same.
pub(super) fn template_hash(workload: &Object) -> String {
    let mut hasher = DefaultHasher::new();
    workload.value["spec"]["template"]
        .to_string()
        .hash(&mut hasher);
    workload.value["status"]["collisionCount"]
        .int()
        .hash(&mut hasher);
    let digits = (hasher.finish() as u32).to_string();
    digits
        .bytes()
        .map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')]))
        .collect()
}

pub(super) fn template_of(revision: &Object) -> &Value {
    &revision.value["data"]["spec"]["template"]
}

pub(super) struct History {
    /// The revision of the workload's present template.
    pub(super) latest: Arc<Object>,
    /// The others, oldest first.
    pub(super) earlier: Objects,
}

impl History {
    /// Records the present template if it is new, with its hash under the label `hash_label`.
    /// `None` if that must wait for another sync, or the workload is going.
    pub(super) fn load(sync: &mut Sync<'_>, hash_label: &str) -> Result<Option<Self>, Failure> {
        let owner = sync.owner.clone();
        let mut earlier = sync.claim(&REVISIONS);
        earlier.sort_by_key(|revision| revision.value["revision"].int());
        let highest = earlier
            .last()
            .map_or(0, |last| last.value["revision"].int());
        let next = highest.saturating_add(1);

        // In this form `kubectl rollout undo` sends it as a patch.
        let mut template = owner.value["spec"]["template"].clone();
        template.set("$patch", "replace");
        if let Some(index) = earlier
            .iter()
            .rposition(|revision| *template_of(revision) == template)
        {
            let mut latest = earlier.remove(index);
            if index < earlier.len() {
                latest = sync.update(&REVISIONS, &latest, |revision| {
                    revision.set("revision", next)
                })?;
            }
            return Ok(Some(Self { latest, earlier }));
        }
        if owner.is_terminating() {
            return Ok(None);
        }

        let hash = template_hash(&owner);
        let mut labels = template["metadata"]["labels"].clone();
        labels.set(hash_label, hash.as_str());
        let revision = json!({
            "metadata": {
                "name": format!("{}-{hash}", owner.name()),
                "labels": labels,
                "annotations": owner.metadata()["annotations"],
                "ownerReferences": [sync.reference()],
            },
            "data": {"spec": {"template": template}},
            "revision": next,
        });
        match sync.create(&REVISIONS, revision) {
            Err(failure) if failure.code == 409 => sync.note_collision().map(|()| None),
            created => Ok(Some(Self {
                latest: created?,
                earlier,
            })),
        }
    }

    /// Deletes the oldest revisions beyond `revisionHistoryLimit`, but none whose name is in use.
    pub(super) fn truncate(
        &self,
        sync: &mut Sync<'_>,
        in_use: &BTreeSet<String>,
    ) -> Result<(), Failure> {
        let limit = usize::try_from(sync.owner.value["spec"]["revisionHistoryLimit"].int())
            .unwrap_or(usize::MAX);
        let unused = self
            .earlier
            .iter()
            .filter(|revision| !in_use.contains(revision.name()));
        for revision in unused.rev().skip(limit) {
            sync.delete(&REVISIONS, revision)?;
        }
        Ok(())
    }
}
