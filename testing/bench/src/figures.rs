//! The `name=value` lines in which subjects answer, and the statistics taken over them.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

pub(crate) struct Figures(BTreeMap<String, f64>);

impl Figures {
    pub(crate) fn get(&self, name: &str) -> Result<f64> {
        self.0
            .get(name)
            .copied()
            .with_context(|| format!("the subject did not report {name}"))
    }
}

impl FromStr for Figures {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let pair = |word: &str| {
            word.split_once('=')
                .and_then(|(name, value)| Some((name.into(), value.parse().ok()?)))
        };
        let pairs = line.split_whitespace().map(pair).collect::<Option<_>>();
        pairs.map(Self).with_context(|| {
            format!("expected name=number pairs from the subject, but got {line:?}")
        })
    }
}

/// The smallest value that at least `share` of the values do not exceed.
pub(crate) fn percentile(values: &[f64], share: f64) -> Option<f64> {
    let rank = (share * values.len() as f64).ceil() as usize;
    sorted(values).get(rank.saturating_sub(1)).copied()
}

pub(crate) fn median(values: &[f64]) -> Option<f64> {
    let values = sorted(values);
    Some(
        values
            .get(values.len() / 2)?
            .midpoint(values[(values.len() - 1) / 2]),
    )
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_do_not_depend_on_order_and_need_a_value() {
        let values: Vec<_> = (1..=200).rev().map(f64::from).collect();
        assert_eq!(percentile(&values, 0.99), Some(198.0));
        assert_eq!(median(&values), Some(100.5));
        assert_eq!(median(&[3.0, 9.0, 1.0]), Some(3.0));
        assert_eq!((median(&[]), percentile(&[], 0.5)), (None, None));
    }
}
