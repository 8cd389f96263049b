//! What Trimtab aims for. Nearly all are ratios within one run, so that they mean the same on any
//! machine.

use std::fmt::{self, Display, Formatter};

use self::Bound::{AtLeast, AtMost, Below};
use crate::report::{Metric, Report};
use crate::subjects::{
    CONTROLLER_RUNTIME, CONTROLLER_RUNTIME_TUNED, DOWNLOAD, FAKE, PEERS, TRIMTAB, TRIMTAB_DECODED,
};
use crate::workloads::{
    churn, custom, dispatch, fake_start, latency, operator, read, relist, scale, sharding, sync,
    webhook,
};

type Names = &'static [&'static str];

const CONTROLLER_RUNTIMES: Names = &[CONTROLLER_RUNTIME, CONTROLLER_RUNTIME_TUNED];

const TARGETS: &[Target] = &[
    Target::ratio(sync::PEAK, TRIMTAB, AtMost(1.0 / 8.0), PEERS),
    Target::ratio(sync::RECONCILED_PEAK, TRIMTAB, AtMost(1.0 / 8.0), PEERS),
    Target::ratio(sync::CPU, TRIMTAB, AtMost(0.5), CONTROLLER_RUNTIMES),
    Target::ratio(sync::TIME, TRIMTAB, AtMost(0.75), CONTROLLER_RUNTIMES),
    Target::ratio(sync::TIME, TRIMTAB, AtMost(1.2), &[DOWNLOAD]),
    Target::ratio(custom::PEAK, TRIMTAB, AtMost(1.0 / 4.0), PEERS),
    Target::ratio(custom::CPU, TRIMTAB, AtMost(1.0), PEERS),
    Target::ratio(operator::TIME, TRIMTAB, AtMost(1.0), PEERS),
    Target::ratio(operator::CPU, TRIMTAB, AtMost(1.0), PEERS),
    Target::ratio(operator::REQUESTS, TRIMTAB, AtMost(1.0), PEERS),
    Target::own(operator::REST_WRITES, TRIMTAB, AtMost(0.0)),
    Target::own(operator::RESTART_WRITE_RATE, TRIMTAB, AtMost(1.0)),
    Target::ratio(webhook::RATE, TRIMTAB, AtLeast(2.0), PEERS),
    Target::ratio(webhook::P99, TRIMTAB, AtMost(1.0), PEERS),
    Target::own(sharding::GAIN, TRIMTAB, AtLeast(3.4)),
    Target::own(sharding::BUSIEST, TRIMTAB, AtMost(1.25)),
    Target::ratio(read::REPEATED, TRIMTAB, AtMost(2.0), &[TRIMTAB_DECODED]),
    Target::ratio(read::LIST, TRIMTAB, AtMost(1.25), &[TRIMTAB_DECODED]),
    Target::ratio(dispatch::RATE, TRIMTAB, AtLeast(2.5), PEERS),
    Target::ratio(latency::P99, TRIMTAB, AtMost(1.0), PEERS),
    Target::own(scale::MILLION_PEAK, TRIMTAB, AtMost(0.9)),
    Target::own(relist::GROWTH, TRIMTAB, AtMost(1.1)),
    Target::own(scale::TIME_GROWTH, TRIMTAB, AtMost(12.0)),
    Target::own(scale::PEAK_GROWTH, TRIMTAB, AtMost(12.0)),
    // "Flat", with room for the allocator's own drift.
    Target::own(churn::GROWTH, TRIMTAB, AtMost(1.05)),
    Target::own(fake_start::LATER, FAKE, Below(5.0)),
];

struct Target {
    metric: Metric,
    subject: &'static str,
    bound: Bound,
    /// The bound is on the ratio to the best of these that ran. With none, it is on the figure
    /// itself.
    rivals: Names,
}

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
}

impl Target {
    const fn ratio(metric: Metric, subject: &'static str, bound: Bound, rivals: Names) -> Self {
        Self {
            metric,
            subject,
            bound,
            rivals,
        }
    }

    const fn own(metric: Metric, subject: &'static str, bound: Bound) -> Self {
        Self::ratio(metric, subject, bound, &[])
    }

    /// `None` unless the figures that it needs were measured.
    fn row(&self, report: &Report) -> Option<String> {
        let Self {
            metric,
            subject,
            bound,
            ..
        } = *self;
        let value = report.median(metric, subject)?;
        let (value, reached) = if self.rivals.is_empty() {
            (value, metric.format(value))
        } else {
            let rivals = self
                .rivals
                .iter()
                .filter_map(|rival| Some((report.median(metric, rival)?, rival)));
            let (best, rival) = match bound {
                AtMost(_) | Below(_) => rivals.min_by(|a, b| a.0.total_cmp(&b.0))?,
                AtLeast(_) => rivals.max_by(|a, b| a.0.total_cmp(&b.0))?,
            };
            (value / best, format!("{:.3} x {rival}", value / best))
        };
        let met = if bound.holds(value) { "yes" } else { "**no**" };
        Some(format!(
            "| {} | {subject} | {reached} | {bound} | {met} |",
            metric.label
        ))
    }
}

impl Bound {
    fn holds(self, value: f64) -> bool {
        match self {
            AtMost(limit) => value <= limit,
            Below(limit) => value < limit,
            AtLeast(limit) => value >= limit,
        }
    }
}

impl Display for Bound {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (words, limit) = match *self {
            AtMost(limit) => ("at most", limit),
            Below(limit) => ("below", limit),
            AtLeast(limit) => ("at least", limit),
        };
        write!(f, "{words} {}", (limit * 1e3).round() / 1e3)
    }
}

/// A report as Markdown, with the targets between its medians and its notes.
pub(crate) struct WithTargets<'a>(pub(crate) &'a Report);

impl Display for WithTargets<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.write_medians(f)?;
        write_targets(self.0, f)?;
        self.0.write_notes(f)
    }
}

fn write_targets(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let rows: Vec<_> = TARGETS.iter().map(|target| target.row(report)).collect();
    let unmeasured = rows.iter().filter(|row| row.is_none()).count();
    if unmeasured < rows.len() {
        writeln!(
            f,
            "| work | subject | reached | target | met |\n| --- | --- | --- | --- | --- |"
        )?;
        for row in rows.iter().flatten() {
            writeln!(f, "{row}")?;
        }
        writeln!(f)?;
    }
    if unmeasured > 0 {
        writeln!(
            f,
            "- This run did not measure {unmeasured} of the {} targets.",
            rows.len()
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subjects::{KUBE_RUNTIME, KUBE_RUNTIME_TUNED};

    #[test]
    fn a_median_is_held_against_the_best_rival_that_ran() {
        let mut report = Report::default();
        for (subject, mib) in [(KUBE_RUNTIME, 1000.0), (CONTROLLER_RUNTIME_TUNED, 400.0)] {
            report.record(sync::PEAK, subject, mib);
        }
        for mib in [90.0, 40.0, 39.0] {
            report.record(sync::PEAK, TRIMTAB, mib);
        }
        for (subject, rate) in [
            (TRIMTAB, 400.0),
            (KUBE_RUNTIME, 100.0),
            (KUBE_RUNTIME_TUNED, 200.0),
        ] {
            report.record(dispatch::RATE, subject, rate);
        }
        let text = WithTargets(&report).to_string();
        assert!(
            text.contains("| trimtab | 0.100 x controller-runtime-tuned | at most 0.125 | yes |"),
            "{text}"
        );
        assert!(
            text.contains("| trimtab | 2.000 x kube-runtime-tuned | at least 2.5 | **no** |"),
            "{text}"
        );
        assert!(
            text.contains("did not measure 24 of the 26 targets"),
            "{text}"
        );
    }
}
