//! Finds the few faults that a failure needs.

use super::{plan::Plan, run::Outcome};
use crate::Result;

const MOST_RUNS: usize = 1000;

/// What two problems have in common if they are the same one: `the invariant "x" is broken`.
fn sort_of(outcome: &Outcome) -> Option<String> {
    let problem = outcome.journal.problem()?;
    Some(problem.lines().next()?.split(": ").next()?.to_owned())
}

/// Leaves out ever smaller runs of faults for as long as the problem stays the same. In the run
/// that it returns, no single fault can be left out, unless it has given up after `MOST_RUNS`.
pub(super) fn shrink(mut best: Outcome, run: impl Fn(Plan) -> Result<Outcome>) -> Result<Outcome> {
    let sort = sort_of(&best);
    let mut size = best.faults.steps.len();
    let mut start = 0;
    let mut has_shrunk = false;
    for _ in 0..MOST_RUNS {
        let count = best.faults.steps.len();
        if start >= count {
            if count == 0 || (size == 1 && !has_shrunk) {
                break;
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
    Ok(best)
}
