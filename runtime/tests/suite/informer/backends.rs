//! The backends that have nothing to do with Kubernetes.

use std::sync::Arc;

use parking_lot::Mutex;
use trimtab::{
    informer::{Event, Informer, Subscription},
    source::{Memory, Poll},
};

use crate::{probe::NONE, world::*};

in_each_mode![
    a_memory_watch_that_falls_behind_lists_again,
    polling_turns_differences_into_events_and_survives_failures
];

fn lines(events: &mut Subscription<Disk>) -> Vec<String> {
    let line = |event: Event<Disk>| match event {
        Event::Deleted { last, .. } => format!("-{}", last.id),
        event => format!("{}={}", event.object().id, event.object().size),
    };
    ready(events).into_iter().map(line).collect()
}

async fn a_memory_watch_that_falls_behind_lists_again(world: World) {
    let disks = Memory::new();
    (1..=3).for_each(|id| disks.insert(Disk { id, size: 0 }));
    let informer = world.build(Informer::builder("disks", disks.clone()));
    assert_mentions(informer.health().unwrap_err(), &["disks is not synced"]);
    let mut events = informer.subscribe();
    tokio::spawn(informer.run());
    wait(1).await;
    assert_eq!(lines(&mut events), ["1=0", "2=0", "3=0"]);

    disks.remove(&1);
    (1..=10_000).for_each(|size| disks.insert(Disk { id: 2, size }));
    wait(1).await;
    assert_eq!(lines(&mut events), ["-1", "2=10000"]);
}

async fn polling_turns_differences_into_events_and_survives_failures(world: World) {
    let cloud = Arc::new(Mutex::new(Ok(vec![
        Disk { id: 1, size: 1 },
        Disk { id: 2, size: 1 },
    ])));
    let inventory = cloud.clone();
    let poll = Poll::new(seconds(10), move || {
        let answer: Result<Vec<Disk>, &str> = inventory.lock().clone();
        async move {
            match answer {
                Err("hang") => std::future::pending().await,
                Err("panic") => panic!("in the user's function"),
                answer => Ok(answer?),
            }
        }
    });
    let informer = world.build(Informer::builder("disks", poll));
    let (mut events, registry) = (informer.subscribe(), trimtab::prometheus::Registry::new());
    informer.register_metrics(&registry).unwrap();
    tokio::spawn(informer.run());
    wait(100).await;
    assert_eq!(lines(&mut events), ["1=1", "2=1"]);

    for trouble in ["down", "hang", "panic"] {
        *cloud.lock() = Err(trouble);
        wait(200).await;
        assert_eq!(lines(&mut events), NONE);
        assert!(
            metric(&registry, "trimtab_informer_last_heard_seconds", "") >= 200.0,
            "{trouble}"
        );
    }
    assert_mentions(informer.health().unwrap_err(), &["panicked"]);
    *cloud.lock() = Ok(vec![Disk { id: 2, size: 5 }, Disk { id: 3, size: 1 }]);
    wait(100).await;
    assert_eq!(lines(&mut events), ["-1", "2=5", "3=1"]);
    assert!(informer.health().is_ok());
}
