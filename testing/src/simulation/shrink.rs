//! Finds the few faults that a failure needs.

use super::{plan::Plan, run::Outcome};
use crate::Result;

const MOST_RUNS: usize = 1000;

/// What two problems have in common if they are the same one: `the invariant "x" is broken`.
fn sort_of(outcome: &Outcome) -> Option<String> {
    let problem = outcome.journal.problem()?;
    Some(problem.lines().next()?.split(": ").next()?.to_owned())
}

pub(super) struct Shrunk {
    pub(super) outcome: Outcome,
    /// Whether no single fault can be left out. False if the runs were used up first.
    pub(super) is_least: bool,
}

/// Leaves out ever smaller runs of faults for as long as the problem stays the same.
pub(super) fn shrink(mut best: Outcome, run: impl Fn(Plan) -> Result<Outcome>) -> Result<Shrunk> {
    let sort = sort_of(&best);
    let mut size = best.faults.steps.len();
    let mut start = 0;
    let mut has_shrunk = false;
    for _ in 0..MOST_RUNS {
        let count = best.faults.steps.len();
        if start >= count {
            if count == 0 || (size == 1 && !has_shrunk) {
                return Ok(Shrunk {
                    outcome: best,
                    is_least: true,
                });
            }
            size = size.min(count).div_ceil(2);
            start = 0;
            has_shrunk = false;
        }
        let mut fewer = best.faults.clone();
        fewer.steps.drain(start..count.min(start + size));
        let outcome = run(fewer)?;
        if sort_of(&outcome) == sort {
            best = outcome;
            has_shrunk = true;
        } else {
            start += size;
        }
    }
    Ok(Shrunk {
        outcome: best,
        is_least: false,
    })
}
