//! Chooses nodes. This is a pure function of its arguments.

use std::collections::BTreeMap;

/// A node that can take workers.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Machine {
    pub(crate) name: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) free: i64,
}

/// A job that waits. `gpus` is at least 1.
#[derive(Clone, Debug)]
pub(crate) struct Demand {
    pub(crate) workers: usize,
    pub(crate) gpus: i64,
    pub(crate) selector: BTreeMap<String, String>,
    /// The GPUs on each node that its own old pods are about to free.
    pub(crate) leaving: BTreeMap<String, i64>,
}

/// What the nodes that match a job have left, after the older jobs that fit.
#[derive(Debug, PartialEq)]
pub(crate) struct Shortfall {
    pub(crate) nodes: usize,
    pub(crate) free_gpus: i64,
    pub(crate) room_for_workers: usize,
}

/// A node for each worker of `demand`, or none.
pub(crate) fn place(machines: &[Machine], demand: &Demand) -> Result<Vec<String>, Shortfall> {
    let nodes =
        |(at, workers): (usize, usize)| std::iter::repeat_n(machines[at].name.clone(), workers);
    Ok(fit(machines, demand)?.into_iter().flat_map(nodes).collect())
}

/// Takes the GPUs that `demand` would get away from younger jobs: none if it does not fit.
pub(crate) fn reserve(machines: &mut [Machine], demand: &Demand) {
    for (at, workers) in fit(machines, demand).unwrap_or_default() {
        let own = demand.leaving.get(&machines[at].name).unwrap_or(&0);
        machines[at].free -= (workers as i64 * demand.gpus - own).max(0);
    }
}

/// How many workers go on which machine. The fullest machine that has room stays the fullest until
/// it has none, so filling them in that order is best fit for every worker.
fn fit(machines: &[Machine], demand: &Demand) -> Result<Vec<(usize, usize)>, Shortfall> {
    let matches = |machine: &Machine| {
        demand
            .selector
            .iter()
            .all(|(key, value)| machine.labels.get(key) == Some(value))
    };
    let free =
        |machine: &Machine| (machine.free + demand.leaving.get(&machine.name).unwrap_or(&0)).max(0);
    let matching = machines
        .iter()
        .enumerate()
        .filter(|(_, machine)| matches(machine));
    let mut candidates: Vec<_> = matching
        .map(|(at, machine)| (free(machine), &machine.name, at))
        .collect();
    candidates.sort_unstable();

    let (mut chosen, mut left) = (Vec::new(), demand.workers);
    for &(free, _, at) in &candidates {
        let workers = left.min((free / demand.gpus) as usize);
        chosen.extend((workers > 0).then_some((at, workers)));
        left -= workers;
    }
    if left == 0 {
        return Ok(chosen);
    }
    let free_gpus = candidates.iter().map(|(free, ..)| free).sum();
    Err(Shortfall {
        nodes: candidates.len(),
        free_gpus,
        room_for_workers: demand.workers - left,
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn pool(fast: bool) -> BTreeMap<String, String> {
        fast.then(|| ("gpu".to_owned(), "h100".to_owned()))
            .into_iter()
            .collect()
    }

    fn machines(shapes: &[(i64, bool)]) -> Vec<Machine> {
        let machine = |(at, &(free, fast))| Machine {
            name: format!("n{at}"),
            labels: pool(fast),
            free,
        };
        shapes.iter().enumerate().map(machine).collect()
    }

    fn demand((workers, gpus, fast): (usize, i64, bool)) -> Demand {
        Demand {
            workers,
            gpus,
            selector: pool(fast),
            leaving: BTreeMap::new(),
        }
    }

    /// The rule as it is stated: one worker at a time, on the node that it leaves with the fewest
    /// GPUs.
    fn one_by_one(machines: &mut Vec<Machine>, demand: &Demand) -> Option<Vec<String>> {
        let mut trial = machines.clone();
        let worker = |_| {
            let usable = |machine: &&mut Machine| {
                machine.free >= demand.gpus && machine.labels.len() >= demand.selector.len()
            };
            let best = trial
                .iter_mut()
                .filter(usable)
                .min_by_key(|machine| (machine.free, machine.name.clone()))?;
            best.free -= demand.gpus;
            Some(best.name.clone())
        };
        let nodes = (0..demand.workers).map(worker).collect::<Option<_>>()?;
        *machines = trial;
        Some(nodes)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_job_of_a_queue_gets_the_best_fit_or_nothing_and_no_gpu_goes_twice(
            shapes in prop::collection::vec((-2..12i64, any::<bool>()), 0..6),
            queue in prop::collection::vec((1..5usize, 1..6i64, any::<bool>()), 1..6),
        ) {
            let (machines, queue) = (machines(&shapes), queue.into_iter().map(demand).collect::<Vec<_>>());
            let (mut model, mut given) = (machines.clone(), BTreeMap::<String, i64>::new());
            let mut left = machines.clone();
            for demand in &queue {
                let nodes = place(&left, demand).ok();
                reserve(&mut left, demand);
                prop_assert_eq!(&nodes, &one_by_one(&mut model, demand));
                nodes.into_iter().flatten().for_each(|node| *given.entry(node).or_default() += demand.gpus);
            }
            prop_assert!(machines.iter().all(|machine| given.get(&machine.name).is_none_or(|gpus| *gpus <= machine.free)));
        }
    }

    #[test]
    fn an_older_job_keeps_its_turn_while_its_old_pods_leave() {
        let restarting = Demand {
            leaving: [("n0".to_owned(), 4)].into(),
            ..demand((2, 4, false))
        };
        let mut machines = machines(&[(4, false)]);
        reserve(&mut machines, &restarting);
        let shortfall = place(&machines, &demand((1, 4, false))).unwrap_err();
        assert_eq!(
            shortfall,
            Shortfall {
                nodes: 1,
                free_gpus: 0,
                room_for_workers: 0
            }
        );
    }
}
