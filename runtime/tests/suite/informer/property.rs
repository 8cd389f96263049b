//! Random writes and faults, from fixed seeds.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fastrand::Rng;
use trimtab::{Index, Key, Object, Query, informer::Event};
use trimtab_testing::{Fault, StreamingLists};

use crate::world::*;

in_each_mode![once_quiet_the_store_its_index_and_every_subscriber_agree_with_the_server];

static DIGITS: Index<Widget, char> = Index::new("digits", |widget| {
    widget.spec.size.to_string().chars().collect()
});

type State = BTreeMap<Key, (Option<String>, i64)>;

fn entry(widget: &Widget) -> (Key, (Option<String>, i64)) {
    (
        widget.key(),
        (widget.metadata.uid.clone(), widget.spec.size),
    )
}

fn state<'a>(widgets: impl IntoIterator<Item = &'a Arc<Widget>>) -> State {
    widgets.into_iter().map(|widget| entry(widget)).collect()
}

fn replay(seen: &mut State, events: Vec<Event<Widget>>) {
    for event in events {
        let (key, value) = entry(event.object());
        match event {
            Event::Added(_) => assert_eq!(seen.insert(key, value), None),
            Event::Updated { old, .. } => assert_eq!(seen.insert(key, value), Some(entry(&old).1)),
            Event::Deleted { .. } => assert!(seen.remove(&key).is_some()),
            _ => assert_eq!(seen.get(&key), Some(&value)),
        }
    }
}

async fn once_quiet_the_store_its_index_and_every_subscriber_agree_with_the_server(world: World) {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let lists = [
            StreamingLists::Served,
            StreamingLists::Refused,
            StreamingLists::RefusedInStream,
        ];
        let world = World::new(world.mode, random.choice(lists).unwrap());
        let factory = trimtab::InformerFactory::new(world.link.client());
        let informer = factory
            .informer(world.mode(trimtab::Watch::<Widget>::new()))
            .unwrap();
        let running = tokio::spawn(factory.run());
        let mut subscribers = vec![(informer.subscribe(), State::new())];
        let by_digit = |digit| informer.store().list(&Query::all().index(&DIGITS, digit));

        for _ in 0..120 {
            let (name, bytes) = (format!("w{}", random.u8(..6)), random.usize(..1500));
            match random.u8(..25) {
                0..8 => drop(world.put(&name, random.i64(..1000).rem_euclid(1000))),
                8..11 => drop(world.cluster.delete::<Widget>("default", &name)),
                11 => world.corrupt(&name),
                12 => world.link.drop_watches(),
                13 => world.link.cut_watches(),
                14 => world.link.expire_watches(),
                15 => world.link.silence_watches(),
                16 => world.link.partition(),
                17 => world.link.lag("*", Duration::from_millis(bytes as u64)),
                18 => world.cluster.compact(),
                19 => {
                    let faults = [
                        Fault::Status(503),
                        Fault::WatchError(410),
                        Fault::CutBody(bytes),
                        Fault::EndBody(bytes),
                    ];
                    world.fail(2, random.choice(faults).unwrap(), |_| true);
                }
                20 => subscribers.push((
                    informer.subscribe().resync(seconds(random.u64(..9))),
                    State::new(),
                )),
                21 => drop(by_digit('1')),
                22 => world.cluster.restart(),
                _ => world.link.heal(),
            }
            tokio::time::sleep(Duration::from_millis(
                random.choice([0, 0, 100, 5000]).unwrap(),
            ))
            .await;
            let (events, seen) = random.choice(&mut subscribers).unwrap();
            replay(seen, ready(events));
        }
        world.link.clear_faults();
        wait(200).await;
        // An undecodable object keeps its last state, so those are fixed before the comparison.
        informer
            .store()
            .undecodable()
            .iter()
            .for_each(|(key, _)| drop(world.put(key.name(), 7)));
        wait(1).await;

        let truth = world.cluster.list::<Widget>();
        assert_eq!(
            state(&informer.store().list(&Query::all())),
            state(&truth),
            "seed {seed}"
        );
        for digit in '0'..='9' {
            let scan = truth
                .iter()
                .filter(|widget| widget.spec.size.to_string().contains(digit));
            assert_eq!(state(&by_digit(digit)), state(scan), "seed {seed}");
        }
        for (events, seen) in &mut subscribers {
            replay(seen, ready(events));
            assert_eq!(*seen, state(&truth), "seed {seed}");
        }
        running.abort();
    }
}
