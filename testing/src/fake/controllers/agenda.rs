//! What the scheduler, the kubelets and the workload controllers have to do, and when.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{
    kubelet,
    pod_steps::PodStep,
    scheduler::{Usage, occupied_by},
    workloads::{self, Workloads},
};
use crate::fake::{
    base::Failure,
    kinds::{NODES, PODS, pod::node_of},
    server::Server,
    storage::{Change, Object, Place, Scope},
};

/// How long a workload's status is out of date after a change.
const SYNC_DELAY: Duration = Duration::from_millis(50);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Task {
    /// The kubelet of this Node reports for the first time.
    Join(String),
    Pod {
        place: Place,
        uid: String,
        step: PodStep,
    },
    /// The controller of this object looks at it.
    Sync(Place),
}

impl Task {
    /// The pod that this task would start.
    pub(crate) fn starts<'a>(&self, server: &'a Server) -> Option<&'a Arc<Object>> {
        match self {
            Self::Pod {
                place,
                step: PodStep::Start,
                ..
            } => server.storage.at(place),
            _ => None,
        }
    }
}

/// Each task with the earliest time for which it was added.
#[derive(Default)]
struct Timetable {
    due: BTreeMap<Task, Instant>,
    in_order: BTreeSet<(Instant, Task)>,
}

impl Timetable {
    fn add(&mut self, task: Task, delay: Duration) {
        let at = Instant::now() + delay;
        if let Some(&planned) = self.due.get(&task) {
            if planned <= at {
                return;
            }
            self.in_order.remove(&(planned, task.clone()));
        }
        self.due.insert(task.clone(), at);
        self.in_order.insert((at, task));
    }
}

/// It follows the changes, so that the work for one does not grow with the cluster.
///
/// - It must have seen every change before it takes a task.
/// - A task can be out of date when it is due, and then does nothing.
#[derive(Default)]
pub(crate) struct Agenda {
    timetable: Timetable,
    usage: Usage,
    by_node: BTreeMap<String, BTreeSet<Place>>,
    /// The steps of the pods that no node had room for.
    unschedulable: BTreeSet<Task>,
    /// The steps of the pods that a test holds.
    held: BTreeSet<Task>,
    workloads: Option<Workloads>,
}

impl Agenda {
    /// Starts from what is stored now.
    pub(crate) fn new(server: &Server, runs_workloads: bool) -> Self {
        let mut agenda = Self {
            workloads: runs_workloads.then(Workloads::default),
            ..Self::default()
        };
        for kind in workloads::watched_kinds() {
            for object in server.storage.list(&kind.collection, Scope::All) {
                let creation = Change {
                    collection: kind.collection.clone(),
                    before: None,
                    after: object.clone(),
                    deleted: false,
                    at: Instant::now(),
                };
                agenda.observe(server, &creation);
            }
        }
        agenda
    }

    /// Whether a change in this collection can concern an agenda.
    pub(crate) fn follows(collection: &Arc<str>) -> bool {
        *collection == NODES.collection
            || workloads::watched_kinds()
                .iter()
                .any(|kind| kind.collection == *collection)
    }

    pub(crate) fn observe(&mut self, server: &Server, change: &Change) {
        if change.collection == PODS.collection {
            self.observe_pod(server, change);
        } else if change.collection == NODES.collection {
            self.observe_node(server, change);
        }
        if let Some(workloads) = &mut self.workloads {
            for place in workloads.observe(&server.storage, change) {
                self.timetable.add(Task::Sync(place), SYNC_DELAY);
            }
        }
    }

    fn observe_pod(&mut self, server: &Server, change: &Change) {
        let place = Place::of(&PODS.collection, &change.after);
        let before = change.before.as_deref();
        let after = (!change.deleted).then_some(&*change.after);
        if let Some(pod) = before {
            self.usage.remove(pod);
            if let Some(pods) = node_of(&pod.value).and_then(|node| self.by_node.get_mut(node)) {
                pods.remove(&place);
            }
        }
        if let Some(pod) = after {
            self.usage.add(pod);
            if let Some(node) = node_of(&pod.value) {
                self.by_node
                    .entry(node.into())
                    .or_default()
                    .insert(place.clone());
            }
            self.plan(server, place);
        }
        if before.and_then(occupied_by).is_some() && after.and_then(occupied_by).is_none() {
            self.retry_unschedulable();
        }
    }

    fn observe_node(&mut self, server: &Server, change: &Change) {
        if change.before.is_none() || change.deleted {
            let pods = self.by_node.get(change.after.name()).cloned();
            for place in pods.unwrap_or_default() {
                self.plan(server, place);
            }
        }
        self.retry_unschedulable();
    }

    fn plan(&mut self, server: &Server, place: Place) {
        if let Some(pod) = server.storage.at(&place)
            && let Some(step) = PodStep::next_for(pod, server)
        {
            let uid = pod.uid().into();
            self.timetable
                .add(Task::Pod { place, uid, step }, step.delay());
        }
    }

    fn retry_unschedulable(&mut self) {
        for task in std::mem::take(&mut self.unschedulable) {
            self.timetable.add(task, Duration::ZERO);
        }
    }

    pub(crate) fn welcome(&mut self, node: String) {
        self.timetable.add(Task::Join(node), Duration::ZERO);
    }

    /// Puts a task aside until [`Self::release`].
    pub(crate) fn hold(&mut self, task: Task) {
        self.held.insert(task);
    }

    pub(crate) fn release(&mut self) {
        for task in std::mem::take(&mut self.held) {
            self.timetable.add(task, PodStep::Start.delay());
        }
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.timetable.in_order.first().map(|(at, _)| *at)
    }

    pub(crate) fn pop_due(&mut self) -> Option<Task> {
        if self.next_due()? > Instant::now() {
            return None;
        }
        let (_, task) = self.timetable.in_order.pop_first()?;
        self.timetable.due.remove(&task);
        Some(task)
    }

    pub(crate) fn take(&mut self, server: &mut Server, task: Task) -> Result<(), Failure> {
        match &task {
            Task::Join(node) => kubelet::join(server, node),
            Task::Pod { place, uid, step } => {
                let is_current = |pod: &&Arc<Object>| {
                    pod.uid() == uid && PodStep::next_for(pod, server) == Some(*step)
                };
                let Some(pod) = server.storage.at(place).filter(is_current).cloned() else {
                    return Ok(());
                };
                step.take(server, &pod, &self.usage)?;
                if server
                    .storage
                    .at(place)
                    .is_some_and(|pod| node_of(&pod.value).is_none())
                {
                    self.unschedulable.insert(task);
                }
            }
            Task::Sync(place) => {
                if let Some(delay) = self
                    .workloads
                    .as_ref()
                    .and_then(|workloads| workloads.sync(server, place))
                {
                    self.timetable.add(task, delay);
                }
            }
        }
        Ok(())
    }
}
