//! Keeps numbered pods, each with claims of its own, and replaces them from the highest down.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    pods::is_ready,
    revisions::{History, POD_LABEL, template_of},
    sync::{BURST, Sync, count},
};
use crate::fake::{
    base::{Failure, Json},
    kinds::{CLAIMS, PODS, pod::is_finished},
    storage::Object,
};

struct Replicas {
    pods: BTreeMap<i64, Arc<Object>>,
    wanted: Range<i64>,
    /// The least ordinal that gets the revision `update`. Those below it keep `current`.
    partition: i64,
    current: Arc<Object>,
    update: Arc<Object>,
}

pub(super) fn sync(sync: &mut Sync<'_>) -> Result<(), Failure> {
    let set = sync.owner.clone();
    let spec = &set.value["spec"];
    let Some(history) = History::load(sync, "controller.kubernetes.io/hash")? else {
        return Ok(());
    };
    let ordinal = |pod: &Object| {
        let suffix = pod.name().strip_prefix(set.name())?.strip_prefix('-')?;
        suffix.parse::<u32>().ok().map(i64::from)
    };
    let pods = sync.claim_if(&PODS, |pod| ordinal(pod).is_some());
    let current = history
        .earlier
        .iter()
        .find(|revision| set.value["status"]["currentRevision"] == revision.name());
    let start = spec["ordinals"]["start"].int();
    let replicas = Replicas {
        pods: pods
            .into_iter()
            .filter_map(|pod| Some((ordinal(&pod)?, pod)))
            .collect(),
        wanted: start..start + spec["replicas"].int(),
        partition: start + spec["updateStrategy"]["rollingUpdate"]["partition"].int(),
        current: current.unwrap_or(&history.latest).clone(),
        update: history.latest.clone(),
    };

    let status = replicas.status(sync);
    sync.report(status)?;
    if set.is_terminating() {
        return Ok(());
    }
    for pod in replicas.pods.values() {
        follow_retention_policy(sync, pod.name());
    }
    replicas.step(sync)?;
    let mut in_use: BTreeSet<_> = replicas
        .pods
        .values()
        .map(|pod| revision_of(pod).to_owned())
        .collect();
    in_use.insert(replicas.current.name().into());
    history.truncate(sync, &in_use)
}

fn revision_of(pod: &Object) -> &str {
    pod.metadata()["labels"][POD_LABEL].text()
}

impl Replicas {
    fn status(&self, sync: &mut Sync<'_>) -> Value {
        let at = |revision: &Object| {
            count(self.pods.values(), |pod| {
                !pod.is_terminating() && revision_of(pod) == revision.name()
            })
        };
        let total = self.pods.len() as i64;
        let ready = count(self.pods.values(), |pod| is_ready(pod));
        let available = count(self.pods.values(), |pod| sync.is_available(pod));
        let set = &sync.owner.value;
        let is_rolled_out = set["spec"]["updateStrategy"]["type"] == "RollingUpdate"
            && [total, ready, at(&self.update)] == [set["spec"]["replicas"].int(); 3];
        let current = if is_rolled_out {
            &self.update
        } else {
            &self.current
        };
        json!({
            "observedGeneration": sync.owner.generation(),
            "replicas": total,
            "readyReplicas": ready,
            "availableReplicas": available,
            "currentRevision": current.name(),
            "currentReplicas": at(current),
            "updateRevision": self.update.name(),
            "updatedReplicas": at(&self.update),
            "collisionCount": set["status"]["collisionCount"].int(),
        })
    }

    fn step(&self, sync: &mut Sync<'_>) -> Result<(), Failure> {
        let is_ordered = sync.owner.value["spec"]["podManagementPolicy"] != "Parallel";
        let mut created = 0;
        for ordinal in self.wanted.clone() {
            match self.pods.get(&ordinal) {
                None => {
                    self.create(sync, ordinal)?;
                    created += 1;
                }
                Some(pod) if is_finished(&pod.value) => sync.delete(&PODS, pod)?,
                Some(pod) if !pod.is_terminating() && sync.is_available(pod) => continue,
                Some(_) => {}
            }
            if is_ordered || created == BURST {
                return Ok(());
            }
        }

        let surplus = self
            .pods
            .iter()
            .filter(|(ordinal, _)| !self.wanted.contains(ordinal));
        for (_, pod) in surplus.rev() {
            sync.delete(&PODS, pod)?;
            if is_ordered {
                return Ok(());
            }
        }

        if sync.owner.value["spec"]["updateStrategy"]["type"] == "OnDelete" {
            return Ok(());
        }
        for ordinal in (self.partition..self.wanted.end).rev() {
            match self.pods.get(&ordinal) {
                Some(pod) if revision_of(pod) != self.update.name() => {
                    return sync.delete(&PODS, pod);
                }
                Some(pod) if !pod.is_terminating() && sync.is_available(pod) => {}
                _ => break,
            }
        }
        Ok(())
    }

    fn create(&self, sync: &mut Sync<'_>, ordinal: i64) -> Result<(), Failure> {
        let set = sync.owner.clone();
        let spec = &set.value["spec"];
        let name = format!("{}-{ordinal}", set.name());
        let revision = if ordinal < self.partition {
            &self.current
        } else {
            &self.update
        };
        let mut pod = sync.pod_from(template_of(revision));
        pod.at("metadata").set("name", name.as_str());
        let labels = pod.at("metadata").at("labels");
        labels.set(POD_LABEL, revision.name());
        labels.set("statefulset.kubernetes.io/pod-name", name.as_str());
        labels.set("apps.kubernetes.io/pod-index", ordinal.to_string());

        let mut volumes = Vec::new();
        for template in spec["volumeClaimTemplates"].items() {
            let volume = template["metadata"]["name"].text();
            let claim = format!("{volume}-{name}");
            ensure_claim(sync, template, &claim)?;
            volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}));
        }
        for own in pod["spec"]["volumes"].items() {
            if volumes.iter().all(|volume| volume["name"] != own["name"]) {
                volumes.push(own.clone());
            }
        }
        let pod_spec = pod.at("spec");
        pod_spec.set("volumes", volumes);
        pod_spec.set("hostname", name);
        pod_spec.set("subdomain", spec["serviceName"].text());
        sync.create(&PODS, pod)?;
        Ok(())
    }
}

/// A claim that is to go with the set has the set as its owner.
fn follow_retention_policy(sync: &mut Sync<'_>, pod: &str) {
    let set = sync.owner.clone();
    let spec = &set.value["spec"];
    let should_own = spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    for template in spec["volumeClaimTemplates"].items() {
        let name = format!("{}-{pod}", template["metadata"]["name"].text());
        let Ok(claim) = sync.server.get(&CLAIMS, set.namespace(), &name) else {
            continue;
        };
        match claim.controller() {
            None if should_own => {
                sync.set_reference(&CLAIMS, &claim, Some(sync.reference()));
            }
            Some(owner) if !should_own && owner["uid"] == set.uid() => {
                sync.set_reference(&CLAIMS, &claim, None);
            }
            _ => {}
        }
    }
}

fn ensure_claim(sync: &mut Sync<'_>, template: &Value, name: &str) -> Result<(), Failure> {
    let set = &sync.owner;
    if sync.server.get(&CLAIMS, set.namespace(), name).is_ok() {
        return Ok(());
    }
    let mut metadata = template["metadata"].clone();
    metadata.set("name", name);
    metadata.unset("namespace");
    for (key, value) in set.value["spec"]["selector"]["matchLabels"].members() {
        metadata.at("labels").set(key, value.clone());
    }
    if set.value["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete" {
        metadata.push("ownerReferences", sync.reference());
    }
    sync.create(
        &CLAIMS,
        json!({"metadata": metadata, "spec": template["spec"]}),
    )?;
    Ok(())
}
