//! Writes, deletions, re-creations and reads, all at once.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use parking_lot::Mutex;
use trimtab::prelude::*;
use trimtab_testing::{Fault, TestManager};

use super::{millis, world_with};
use crate::{probe::*, world::*};

const KEYS: usize = 12;

#[tokio::test(start_paused = true)]
async fn a_successor_that_arrives_while_a_run_waits_comes_after_the_deletion() {
    let world = world_with(1);
    let reconcile: Hook = hook!(|widget, cx, runs| {
        runs.note(widget.spec.size);
        if widget.spec.size == 0 {
            cx.set_status(noted("seen")).await?;
            return Ok(Action::requeue_after(millis(10)));
        }
    });
    world.link.hold("widgets");
    let (_manager, runs) = world.start(reconcile, Controller::on_deleted).await;
    world.delete("w0");
    world.put("w0", 1);
    world.link.release("*");
    world.settle().await;
    assert_eq!(runs.take()[..5], ["w0", "0", "deleted w0", "w0", "1"]);
}

/// What the hooks know of one key.
#[derive(Default)]
struct Known {
    is_running: bool,
    /// The object that was reconciled last, until its `on_deleted`.
    uid: Option<String>,
    size: i64,
    /// What the last write left in the key's ConfigMap. `None` after a write that failed.
    written: Option<Option<String>>,
}

#[derive(Default)]
struct Ledger {
    keys: BTreeMap<String, Known>,
    breaches: Vec<String>,
    verified_reads: usize,
}

#[derive(Reconciler)]
#[reconciler(kind = Widget, workers = 8, on_deleted, reads(ConfigMap, labels = "cached"), writes(ConfigMap))]
struct Auditor {
    ledger: Arc<Mutex<Ledger>>,
    random: Mutex<fastrand::Rng>,
}

impl Auditor {
    /// `step` returns whether the guarantee held.
    fn audit(&self, cx: &Context<Widget>, guarantee: &str, step: impl FnOnce(&mut Known) -> bool) {
        let mut ledger = self.ledger.lock();
        if !step(ledger.keys.entry(cx.key().name().to_owned()).or_default()) {
            ledger.breaches.push(format!("{}: {guarantee}", cx.key()));
        }
    }

    fn note_written(&self, cx: &Context<Widget>, written: Option<Option<String>>) {
        let mut ledger = self.ledger.lock();
        ledger.keys.get_mut(cx.key().name()).unwrap().written = written;
    }

    async fn read(&self, cx: &Context<Widget>) -> Result<(), Failure> {
        let by_list = self.random.lock().bool();
        let found = if by_list {
            let maps = cx
                .scan(Query::<ConfigMap>::all().label("cached", "yes"))
                .await?;
            maps.into_iter().find(|map| map.key() == *cx.key())
        } else {
            cx.get::<ConfigMap>(cx.key().clone()).await?
        };
        let seen = found.map(|map| map.annotations()["value"].clone());
        self.audit(cx, "a read shows every earlier write", |known| {
            known
                .written
                .as_ref()
                .is_none_or(|written| *written == seen)
        });
        self.ledger.lock().verified_reads += 1;
        Ok(())
    }

    async fn write(&self, cx: &Context<Widget>) -> Result<(), Failure> {
        self.note_written(cx, None);
        let value = self.random.lock().u32(..);
        let mut child = map(cx.key().name());
        child
            .annotations_mut()
            .insert("value".into(), value.to_string());
        let written = match value % 4 {
            0 => cx.delete(&child).await.map(|_| None)?,
            // Without the label it leaves the cache.
            1 => cx.apply(child).await.map(|_| None)?,
            _ => {
                child.labels_mut().insert("cached".into(), "yes".into());
                cx.apply(child).await.map(|_| Some(value.to_string()))?
            }
        };
        self.note_written(cx, Some(written));
        Ok(())
    }

    async fn work(&self, widget: &Widget, cx: &Context<Widget>) -> Result<(), Failure> {
        let status = noted(widget.spec.size);
        let is_done = widget
            .status
            .as_ref()
            .is_some_and(|it| it.note == status.note);
        self.read(cx).await?;
        if !is_done {
            for _ in 0..2 {
                self.write(cx).await?;
                self.read(cx).await?;
            }
            cx.set_status(status).await?;
        }
        Ok(())
    }
}

impl Reconcile<Widget> for Auditor {
    async fn reconcile(&self, widget: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        self.audit(cx, "a key is with one worker", |known| {
            !std::mem::replace(&mut known.is_running, true)
        });
        self.audit(cx, "a deletion comes before the successor", |known| {
            let before = std::mem::replace(&mut known.uid, widget.uid());
            before.is_none() || before == known.uid
        });
        self.audit(cx, "a key never goes back in time", |known| {
            std::mem::replace(&mut known.size, widget.spec.size) <= widget.spec.size
        });
        let result = self.work(&widget, cx).await;
        self.audit(cx, "a key is with one worker", |known| {
            std::mem::take(&mut known.is_running)
        });
        result.map(|()| Action::done())
    }
}

impl OnDeleted<Widget> for Auditor {
    async fn on_deleted(&self, last: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        self.audit(cx, "deletions come in order", |known| {
            known.uid.take().is_none_or(|uid| Some(uid) == last.uid()) && !known.is_running
        });
        Ok(Action::done())
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_guarantees_hold_on_several_threads() {
    for seed in 0..4 {
        let world = World::new(
            Mode::ALL[seed as usize % Mode::ALL.len()],
            Default::default(),
        );
        let mut random = fastrand::Rng::with_seed(seed);
        let mut faults = random.fork();
        world.link.intercept(move |request| match faults.u8(..40) {
            0 if request.is_write() => Some(Fault::LoseReply),
            1..4 => Some(Fault::Delay(millis(2))),
            _ => None,
        });
        let ledger = Arc::<Mutex<Ledger>>::default();
        let auditor = Auditor {
            ledger: ledger.clone(),
            random: Mutex::new(random.fork()),
        };
        let controller = Controller::new(auditor)
            .cache::<Widget>(|watch| world.mode(watch))
            .cache::<ConfigMap>(|watch| world.mode(watch));
        let manager = TestManager::start(world.link.manager().controller(controller));

        let mut size = 0;
        while size < 120 || ledger.lock().verified_reads < 1000 {
            size += 1;
            let name = format!("w{}", random.usize(..KEYS));
            match random.u16(..300) {
                // Only once each, because an informer backs off from watches that keep ending.
                _ if size == 40 => world.link.expire_watches(),
                _ if size == 80 => world.link.drop_watches(),
                0..10 => world.link.lag("*", millis(random.u64(..10))),
                10..130 if world.widget(&name).is_some() => {
                    world.delete(&name);
                    if random.bool() {
                        world.put(&name, size);
                    }
                }
                _ => drop(world.put(&name, size)),
            }
            tokio::time::sleep(millis(random.u64(..3))).await;
        }
        until("the last state of every key has been handled", async || {
            let ledger = ledger.lock();
            assert_eq!(ledger.breaches, NONE, "seed {seed}");
            (0..KEYS).map(|number| format!("w{number}")).all(|name| {
                let known = ledger.keys.get(&name).and_then(|known| known.uid.clone());
                let Some(widget) = world.widget(&name) else {
                    return known.is_none();
                };
                let note = widget.status.as_ref().and_then(|it| it.note.as_ref());
                known == widget.uid() && note == Some(&widget.spec.size.to_string())
            })
        })
        .await;
        manager.stop().await.unwrap();
    }
}
