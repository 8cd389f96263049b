//! Code that holds its thread. These run on the real clock and count steps, of which a slow machine
//! only makes fewer.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    time::Duration,
};

use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;
use trimtab::{LeaderElection, Watch, prelude::*};
use trimtab_testing::TestManager;

use super::{millis, world_with};
use crate::{probe::*, world::*};

#[expect(clippy::disallowed_methods, reason = "it stands for work on the CPU")]
fn hold_the_thread(duration: Duration) {
    std::thread::sleep(duration);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn reconciles_that_never_wait_delay_no_renewal_and_no_shutdown() {
    const WORKERS: usize = 32;
    let world = world_with(700);
    let reconcile: Hook = hook!(|_, _, runs| {
        runs.note("run");
        hold_the_thread(millis(50))
    });
    let (controller, runs) = probe(Mode::Default, reconcile, IDLE);
    let at_renewals = Arc::new(Mutex::new(Vec::new()));
    let (noted, counted) = (at_renewals.clone(), runs.clone());
    world.link.intercept(move |request| {
        if request.verb == "update" {
            noted.lock().push(counted.count("run"));
        }
        None
    });
    let election = LeaderElection::new("lock").timings(seconds(60), seconds(50), millis(200));
    let manager = world.link.manager().controller(controller.workers(WORKERS));
    let manager = TestManager::start(manager.leader_election(election.unwrap()));
    runs.reach("run", 120).await;
    let at_stop = runs.count("run");
    manager.stop().await.unwrap();

    assert!(
        runs.count("run") <= at_stop + 16,
        "{} after {at_stop}",
        runs.count("run")
    );
    // Every worker has one run before it is known to hold its thread. After that, two threads do 8
    // runs in a retry period.
    let mut at_renewals = at_renewals.lock().clone();
    at_renewals.retain(|runs| *runs > WORKERS);
    assert!(at_renewals.len() >= 3, "{at_renewals:?}");
    assert!(
        at_renewals
            .windows(2)
            .all(|pair| pair[1] - pair[0] < WORKERS),
        "{at_renewals:?}"
    );
}

/// The first call of `block` after `arm` stays until the test has made its read.
struct Trap {
    is_armed: AtomicBool,
    is_sprung: AtomicBool,
    release: Mutex<Option<mpsc::Receiver<()>>>,
}

static TRAP: Trap = Trap {
    is_armed: AtomicBool::new(false),
    is_sprung: AtomicBool::new(false),
    release: Mutex::new(None),
};

impl Trap {
    fn arm(&self) -> mpsc::Sender<()> {
        let (release, released) = mpsc::channel();
        *self.release.lock() = Some(released);
        self.is_sprung.store(false, SeqCst);
        self.is_armed.store(true, SeqCst);
        release
    }

    fn block(&self) {
        if self.is_armed.swap(false, SeqCst) {
            let released = self.release.lock().take().unwrap();
            self.is_sprung.store(true, SeqCst);
            // The sender is dropped, also by a failing test. Other tasks leave this thread.
            tokio::task::block_in_place(|| released.recv().unwrap_err());
        }
    }
}

static TRAPPED: Index<ConfigMap, u8> = Index::new("trapped", |_| {
    TRAP.block();
    vec![1]
});

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_predicate_or_an_index_that_blocks_holds_up_no_read_and_no_subscriber() {
    let reconcile: Hook = hook!(|widget, cx, runs| {
        if widget.spec.size == 9 {
            cx.list(Query::all().index(&TRAPPED, 1)).await?;
        }
        cx.get::<ConfigMap>(key(cx.key().name())).await?;
        runs.note("read")
    });
    for is_predicate in [true, false] {
        let world = world_with(1);
        world.put_map("w0", json!({}));
        let predicate = Predicate::new(|_: &ConfigMap, _| {
            TRAP.block();
            false
        });
        let (controller, runs) = probe(Mode::Default, reconcile, IDLE);
        let manager = world.link.manager();
        let maps = manager.informers().informer(Watch::<ConfigMap>::new());
        let _manager = TestManager::start(manager.controller(controller.reads(Some(predicate))));
        runs.reach("read", 1).await;

        let _release = TRAP.arm();
        if is_predicate {
            world.put_map("w0", json!({"data": {"x": "1"}}));
        } else {
            world.put("w0", 9);
        }
        until("it blocks", async || TRAP.is_sprung.load(SeqCst)).await;
        world.put("unrelated", 0);
        runs.reach("read", 2).await;
        assert_eq!(ready(&mut maps.unwrap().subscribe()).len(), 1);
    }
}

#[tokio::test]
async fn a_drain_with_much_to_tell_lets_timers_run() {
    let world = world_with(1);
    for number in 0..200 {
        world.put_map(&format!("m{number}"), json!({}));
    }
    let told = Arc::new(AtomicUsize::new(0));
    let counter = told.clone();
    // As long as waking 10,000 readers takes.
    let mapper = move |_: &ConfigMap, _: &_| {
        counter.fetch_add(1, SeqCst);
        hold_the_thread(millis(3));
        Vec::new()
    };
    let (controller, runs) = probe(Mode::Default, IDLE, IDLE);
    let manager = world
        .link
        .manager()
        .controller(controller.watches(None, mapper));
    let _manager = TestManager::start(manager);
    runs.reach("w0", 1).await;

    world.link.hold("configmaps");
    for number in 0..200 {
        let name = format!("m{number}");
        world.cluster.delete::<ConfigMap>("default", &name).unwrap();
    }
    world.link.expire_watches();
    let mut before = 0;
    while before < 200 {
        sleep(millis(1)).await;
        let now = told.load(SeqCst);
        assert!(now - before <= 5, "{now} after {before}");
        before = now;
    }
}
