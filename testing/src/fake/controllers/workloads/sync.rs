//! One run of a controller for one workload, and the writes that it can make.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fake::{
    base::{Failure, Json, selects},
    kinds::{Form, Kind, PODS},
    server::{DeleteOptions, Part, Server, Submission, Validation, Write},
    storage::{Object, Place},
};

const MANAGER: &str = "kube-controller-manager";
/// The most pods that one sync creates or deletes.
pub(super) const BURST: usize = 500;
const MOST_PODS: usize = 10_000;
/// A later time is approached in steps of this many seconds.
const LONGEST_WAIT: i64 = 86_400;

pub(super) type Objects = Vec<Arc<Object>>;

pub(super) struct Sync<'a> {
    pub(super) server: &'a mut Server,
    /// The workload, as it is stored.
    pub(super) owner: Arc<Object>,
    /// A Unix time.
    pub(super) now: i64,
    kind: &'a Arc<Kind>,
    orphans: Option<&'a BTreeSet<Place>>,
    /// When something is due that no change will announce.
    alarm: Option<i64>,
    /// How many pods the workload has, finished ones included.
    pods: usize,
}

/// A raw object can hold what its type cannot, such as a count beyond 32 bits.
pub(super) fn is_well_formed(kind: &Kind, object: &Object) -> bool {
    matches!(kind.form, Form::Builtin(of) if of.check_types(&object.value).is_ok())
}

impl<'a> Sync<'a> {
    pub(super) fn new(
        server: &'a mut Server,
        kind: &'a Arc<Kind>,
        owner: Arc<Object>,
        orphans: Option<&'a BTreeSet<Place>>,
    ) -> Self {
        Self {
            now: server.clock.now().as_second(),
            server,
            owner,
            kind,
            orphans,
            alarm: None,
            pods: 0,
        }
    }

    /// Whether `seconds` have passed since a time. If not, the workload is synced again then.
    pub(super) fn has_passed(&mut self, seconds: i64, since: &Value) -> bool {
        let since = since.text().parse().map_or(0, Timestamp::as_second);
        let due = since.saturating_add(seconds);
        if due > self.now {
            self.alarm = Some(self.alarm.map_or(due, |alarm| alarm.min(due)));
        }
        due <= self.now
    }

    pub(super) fn wait(&self) -> Option<Duration> {
        let seconds = (self.alarm? - self.now).min(LONGEST_WAIT);
        Some(Duration::from_secs(seconds.unsigned_abs()))
    }

    /// What makes the workload an object's controller.
    pub(super) fn reference(&self) -> Value {
        json!({
            "apiVersion": self.kind.api_version, "kind": self.kind.kind,
            "name": self.owner.name(), "uid": self.owner.uid(),
            "controller": true, "blockOwnerDeletion": true,
        })
    }

    /// The workload's objects of a kind. It adopts the orphans that it selects, and lets go of
    /// those that it no longer does.
    pub(super) fn claim(&mut self, kind: &Kind) -> Objects {
        self.claim_if(kind, |_| true)
    }

    pub(super) fn claim_if(&mut self, kind: &Kind, belongs: impl Fn(&Object) -> bool) -> Objects {
        let owner = self.owner.clone();
        let storage = &self.server.storage;
        let mut places: BTreeSet<_> = storage.dependents(owner.uid()).collect();
        places.extend(self.orphans.into_iter().flatten());
        places.retain(|place| place.collection == kind.collection);
        let mut candidates: Objects = places
            .into_iter()
            .filter_map(|place| storage.at(place))
            .cloned()
            .collect();
        candidates.retain(|object| {
            object.namespace() == owner.namespace()
                && (kind.is(&PODS) || is_well_formed(kind, object))
        });

        let mut claimed = Vec::new();
        for object in candidates {
            let is_selected = selects(
                &owner.value["spec"]["selector"],
                &object.metadata()["labels"],
            ) && belongs(&object);
            match object.controller() {
                Some(controller) if controller["uid"] != owner.uid() => {}
                Some(_) if is_selected => claimed.push(object),
                _ if owner.is_terminating() => {}
                Some(_) => {
                    self.set_reference(kind, &object, None);
                }
                None if is_selected && !object.is_terminating() => {
                    claimed.push(self.set_reference(kind, &object, Some(self.reference())));
                }
                None => {}
            }
        }
        if kind.is(&PODS) {
            self.pods = claimed.len();
        }
        claimed
    }

    pub(super) fn set_reference(
        &mut self,
        kind: &Kind,
        object: &Arc<Object>,
        reference: Option<Value>,
    ) -> Arc<Object> {
        let others = object
            .owners()
            .iter()
            .filter(|owner| owner["uid"] != self.owner.uid());
        let mut value = object.value.clone();
        value.at("metadata").set(
            "ownerReferences",
            Value::from_iter(others.cloned().chain(reference)),
        );
        kind.normalize(&mut value);
        self.server.amend(kind, object, value)
    }

    pub(super) fn create(
        &mut self,
        kind: &Arc<Kind>,
        value: Value,
    ) -> Result<Arc<Object>, Failure> {
        if kind.is(&PODS) {
            self.pods += 1;
            if self.pods > MOST_PODS {
                return Err(Failure::new(
                    403,
                    format!("the fake cluster makes at most {MOST_PODS} pods for one workload"),
                ));
            }
        }
        self.write(kind, "", Submission::Create(value))
    }

    /// Writes an object if `edit` changes it.
    pub(super) fn update(
        &mut self,
        kind: &Arc<Kind>,
        object: &Arc<Object>,
        edit: impl FnOnce(&mut Value),
    ) -> Result<Arc<Object>, Failure> {
        let mut value = object.value.clone();
        edit(&mut value);
        if value == object.value {
            return Ok(object.clone());
        }
        self.write(kind, object.name(), Submission::Update(value))
    }

    fn write(
        &mut self,
        kind: &Arc<Kind>,
        name: &str,
        mut submission: Submission,
    ) -> Result<Arc<Object>, Failure> {
        if let Submission::Create(value) | Submission::Update(value) = &mut submission {
            value.set("apiVersion", kind.api_version.as_str());
            value.set("kind", kind.kind.as_str());
        }
        let write = Write {
            part: Part::Main,
            validation: Validation::Ignore,
            ..Write::internal(kind, self.owner.namespace(), name, MANAGER)
        };
        Ok(self.server.write(write, submission)?.object)
    }

    pub(super) fn delete(&mut self, kind: &Kind, object: &Arc<Object>) -> Result<(), Failure> {
        if !object.is_terminating() {
            self.server
                .delete(kind, object, &DeleteOptions::default())?;
        }
        Ok(())
    }

    pub(super) fn report(&mut self, status: Value) -> Result<(), Failure> {
        self.report_with(|workload| workload.set("status", status))
    }

    /// Writes the workload through its status subresource.
    pub(super) fn report_with(&mut self, edit: impl FnOnce(&mut Value)) -> Result<(), Failure> {
        let mut value = self.owner.value.clone();
        edit(&mut value);
        self.owner = self.server.report(self.kind, &self.owner, MANAGER, value)?;
        Ok(())
    }

    /// Records that the name which follows from the template's hash is taken, which changes it.
    pub(super) fn note_collision(&mut self) -> Result<(), Failure> {
        let count = self.owner.value["status"]["collisionCount"]
            .int()
            .saturating_add(1);
        self.report_with(|workload| workload.at("status").set("collisionCount", count))
    }
}

/// A number, or a percentage of `total` in hundredths, for the caller to round.
pub(super) fn hundredths(amount: &Value, total: i64) -> i64 {
    match amount.text().strip_suffix('%') {
        Some(percent) => percent
            .parse::<i32>()
            .map_or(0, |percent| i64::from(percent).saturating_mul(total)),
        None => amount.int().saturating_mul(100),
    }
}

pub(super) fn rounded_up(amount: &Value, total: i64) -> i64 {
    hundredths(amount, total).saturating_add(99) / 100
}

pub(super) fn count<T>(items: impl IntoIterator<Item = T>, holds: impl FnMut(&T) -> bool) -> i64 {
    items.into_iter().filter(holds).count() as i64
}
