use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Add(u8, bool),
    Delay(u8, u64),
    Take,
    Release(usize),
    Wait(u64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        (0..6u8, any::<bool>()).prop_map(|(key, high)| Step::Add(key, high)),
        (0..6u8, 0..50u64).prop_map(|(key, ms)| Step::Delay(key, ms)),
        Just(Step::Take),
        any::<usize>().prop_map(Step::Release),
        (0..30u64).prop_map(Step::Wait),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    /// The model is the earliest time at which each key is owed to a worker, and the keys that
    /// workers have.
    #[test]
    fn no_key_is_lost_early_or_with_two_workers(steps in prop::collection::vec(step(), 0..200)) {
        let mut state = State::new();
        let mut now = Instant::now();
        let mut owed = BTreeMap::<u8, Instant>::new();
        let mut held = Vec::new();
        let ending = [vec![Step::Release(0); 6], vec![Step::Wait(100)], vec![Step::Take; 6]];
        for step in steps.into_iter().chain(ending.concat()) {
            let mut owe = |key, at: Instant| {
                owed.entry(key).and_modify(|due| *due = at.min(*due)).or_insert(at);
            };
            match step {
                Step::Add(key, high) => {
                    state.add(key, if high { Priority::High } else { Priority::Low }, now);
                    owe(key, now);
                }
                Step::Delay(key, ms) => {
                    state.add_at(key, now + Duration::from_millis(ms));
                    owe(key, now + Duration::from_millis(ms));
                }
                Step::Take => match state.take(now) {
                    Some(Taken { key, .. }) => {
                        prop_assert!(!held.contains(&key), "two workers have {key}");
                        let was_due = owed.remove(&key).is_some_and(|due| due <= now);
                        prop_assert!(was_due, "{key} was not due");
                        held.push(key);
                    }
                    None => {
                        for (key, due) in &owed {
                            prop_assert!(*due > now || held.contains(key));
                        }
                    }
                },
                Step::Release(which) if !held.is_empty() => {
                    state.release(&held.remove(which % held.len()), now);
                }
                Step::Release(_) => {}
                Step::Wait(ms) => now += Duration::from_millis(ms),
            }
        }
        prop_assert!(owed.is_empty(), "lost {owed:?}");
        prop_assert_eq!(state.tracked(), held.len());
    }
}

#[test]
fn a_key_delayed_a_million_times_has_one_timer_the_earliest() {
    let mut state = State::new();
    let now = Instant::now();
    for round in 0..1_000_000u64 {
        state.add_at(
            "key",
            now + Duration::from_millis(1 + (round * 7919 + 5) % 100_000),
        );
    }
    assert_eq!(state.timers.len(), 1);
    assert_eq!(state.next_due(), Some(now + Duration::from_millis(1)));
}

#[test]
fn changes_go_first_and_ten_thousand_initial_keys_still_get_a_share() {
    let mut state = State::new();
    let now = Instant::now();
    for key in 0..10_000 {
        state.add(key, Priority::Low, now);
    }
    let mut taken = Vec::new();
    for change in 10_000..11_000 {
        state.add(change, Priority::High, now);
        taken.push(state.take(now).unwrap().key);
    }
    assert_eq!(taken[0], 10_000);
    assert_eq!(taken.iter().filter(|&&key| key < 10_000).count(), 100);
}

#[test]
fn a_change_moves_a_waiting_key_ahead() {
    let mut state = State::new();
    let now = Instant::now();
    state.add("a", Priority::Low, now);
    state.add("b", Priority::Low, now);
    state.add("b", Priority::High, now);
    assert_eq!(
        std::iter::from_fn(|| Some(state.take(now)?.key)).collect::<Vec<_>>(),
        ["b", "a"]
    );
}
