//! Moves a Deployment's replicas from the ReplicaSets of earlier templates to that of the present.

use serde_json::{Value, json};

use super::{
    deployment_status,
    revisions::template_hash,
    rollout::{HASH_LABEL, REVISION, Rollout, available, revision, wanted},
    sync::Sync,
};
use crate::fake::{
    base::{Failure, Json, condition},
    kinds::{PODS, REPLICA_SETS, pod::is_finished},
};

const HISTORY: &str = "deployment.kubernetes.io/revision-history";
const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";
const MOST: &str = "deployment.kubernetes.io/max-replicas";

pub(super) fn sync(sync: &mut Sync<'_>) -> Result<(), Failure> {
    let deployment = sync.owner.clone();
    let spec = &deployment.value["spec"];
    let mut rollout = Rollout::load(sync);
    if deployment.is_terminating() {
        return deployment_status::report(sync, &rollout);
    }
    if spec["paused"] == true {
        rollout.scale_paused(sync)?;
    } else if condition(&deployment.value["status"], "Progressing")["reason"] == "DeploymentPaused"
    {
        return deployment_status::note_resumption(sync);
    } else if spec["strategy"]["type"] == "Recreate" {
        rollout.recreate(sync)?;
    } else {
        rollout.roll(sync)?;
    }
    deployment_status::report(sync, &rollout)?;
    if deployment_status::is_complete(&sync.owner.value["status"], rollout.replicas) {
        rollout.truncate_history(sync)?;
    }
    Ok(())
}

impl Rollout {
    fn roll(&mut self, sync: &mut Sync<'_>) -> Result<(), Failure> {
        let before = self.new.as_deref().map_or(0, wanted);
        let room = (self.most - self.sum(wanted)).max(0);
        self.write_new(sync, self.replicas.min(before + room))?;
        let Some(new) = self.new.clone() else {
            return Ok(());
        };

        // Old replicas that are not available go first, since that costs no availability.
        let mut spare =
            self.sum(wanted) - self.least_available - (wanted(&new) - available(&new)).max(0);
        let mut surplus = self.sum(|set| available(set).min(wanted(set))) - self.least_available;
        let mut targets: Vec<_> = self.old.iter().map(|set| wanted(set)).collect();
        for (set, target) in self.old.iter().zip(&mut targets) {
            let fewer = spare.min(*target - available(set)).max(0);
            spare -= fewer;
            *target -= fewer;
        }
        for (index, target) in targets.into_iter().enumerate() {
            let fewer = surplus.min(spare).min(target).max(0);
            surplus -= fewer;
            spare -= fewer;
            self.scale_old(sync, index, target - fewer)?;
        }
        Ok(())
    }

    fn recreate(&mut self, sync: &mut Sync<'_>) -> Result<(), Failure> {
        let is_scaled_down = self.old.iter().all(|set| wanted(set) == 0);
        for index in 0..self.old.len() {
            self.scale_old(sync, index, 0)?;
        }
        let storage = &sync.server.storage;
        let old_pods_run = self
            .old
            .iter()
            .flat_map(|set| storage.dependents(set.uid()))
            .filter(|place| place.collection == PODS.collection)
            .any(|place| {
                storage
                    .at(place)
                    .is_some_and(|pod| !is_finished(&pod.value))
            });
        if is_scaled_down && !old_pods_run {
            self.write_new(sync, self.replicas)?;
        }
        Ok(())
    }

    /// A paused Deployment still follows its `replicas`, unless it was paused in mid-rollout.
    fn scale_paused(&mut self, sync: &mut Sync<'_>) -> Result<(), Failure> {
        if self.sets().filter(|set| wanted(set) > 0).count() > 1 {
            return Ok(());
        }
        match self.old.iter().position(|set| wanted(set) > 0) {
            Some(index) => self.scale_old(sync, index, self.replicas),
            None if self.new.is_some() => self.write_new(sync, self.replicas),
            None if self.old.is_empty() => Ok(()),
            None => self.scale_old(sync, self.old.len() - 1, self.replicas),
        }
    }

    fn scale_old(
        &mut self,
        sync: &mut Sync<'_>,
        index: usize,
        replicas: i64,
    ) -> Result<(), Failure> {
        if wanted(&self.old[index]) != replicas {
            self.old[index] = sync.update(&REPLICA_SETS, &self.old[index], |set| {
                self.scale(set, replicas)
            })?;
        }
        Ok(())
    }

    fn scale(&self, set: &mut Value, replicas: i64) {
        set.at("spec").set("replicas", replicas);
        let annotations = set.at("metadata").at("annotations");
        annotations.set(DESIRED, self.replicas.to_string());
        annotations.set(MOST, self.most.to_string());
    }

    /// Creates or updates the set of the present template, as the latest revision.
    fn write_new(&mut self, sync: &mut Sync<'_>, replicas: i64) -> Result<(), Failure> {
        let deployment = sync.owner.clone();
        let next = self
            .old
            .last()
            .map_or(0, |set| revision(set))
            .saturating_add(1);
        let number = next
            .max(self.new.as_deref().map_or(0, revision))
            .to_string();
        let fill = |set: &mut Value| {
            let annotations = set.at("metadata").at("annotations");
            for (key, value) in deployment.metadata()["annotations"].members() {
                if ![
                    REVISION,
                    HISTORY,
                    "kubectl.kubernetes.io/last-applied-configuration",
                ]
                .contains(&key.as_str())
                {
                    annotations.set(key, value.clone());
                }
            }
            if let Some(earlier) = annotations[REVISION]
                .as_str()
                .filter(|earlier| *earlier != number)
            {
                let history = [annotations[HISTORY].text(), earlier].join(",");
                annotations.set(HISTORY, history.trim_start_matches(','));
            }
            annotations.set(REVISION, number.as_str());
            set.at("spec")
                .copy_from(&deployment.value["spec"], "minReadySeconds");
            self.scale(set, replicas);
        };
        let written = match &self.new {
            Some(set) => sync.update(&REPLICA_SETS, set, fill)?,
            None => {
                let mut set = new_set(sync);
                fill(&mut set);
                match sync.create(&REPLICA_SETS, set) {
                    Err(failure) if failure.code == 409 => return sync.note_collision(),
                    created => created?,
                }
            }
        };
        let stamp = sync.server.clock.stamp();
        sync.report_with(|deployment| {
            deployment
                .at("metadata")
                .at("annotations")
                .set(REVISION, number);
            if self.new.is_none() {
                deployment_status::note_creation(deployment.at("status"), written.name(), &stamp);
            }
        })?;
        self.new = Some(written);
        Ok(())
    }

    fn truncate_history(&self, sync: &mut Sync<'_>) -> Result<(), Failure> {
        let limit = usize::try_from(sync.owner.value["spec"]["revisionHistoryLimit"].int())
            .unwrap_or(usize::MAX);
        for set in self.old.iter().rev().skip(limit) {
            if wanted(set) == 0 {
                sync.delete(&REPLICA_SETS, set)?;
            }
        }
        Ok(())
    }
}

fn new_set(sync: &Sync<'_>) -> Value {
    let hash = template_hash(&sync.owner);
    let spec = &sync.owner.value["spec"];
    let mut template = spec["template"].clone();
    template
        .at("metadata")
        .at("labels")
        .set(HASH_LABEL, hash.as_str());
    let mut selector = spec["selector"].clone();
    selector.at("matchLabels").set(HASH_LABEL, hash.as_str());
    let prefix: String = sync.owner.name().chars().take(252 - hash.len()).collect();
    json!({
        "metadata": {
            "name": format!("{prefix}-{hash}"),
            "labels": template["metadata"]["labels"],
            "ownerReferences": [sync.reference()],
        },
        "spec": {"selector": selector, "template": template},
    })
}
