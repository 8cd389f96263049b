//! What Trimtab aims for. Nearly all are ratios within one run, so that they mean the same on any
//! machine.

use std::fmt::{self, Display, Formatter};

use self::Bound::{Above, AtLeast, AtMost, Below};
use crate::report::{Metric, Report};
use crate::subjects::{
    CONTROLLER_RUNTIME, CONTROLLER_RUNTIME_TUNED, DOWNLOAD, FAKE, KUBE_RUNTIME, KUBE_RUNTIME_TUNED,
    PEERS, TRIMTAB, TRIMTAB_PACKED,
};
use crate::workloads::{churn, dispatch, fake_start, latency, relist, scale, sync};

type Names = &'static [&'static str];

const BOTH_STORES: Names = &[TRIMTAB, TRIMTAB_PACKED];
const KUBE_RUNTIMES: Names = &[KUBE_RUNTIME, KUBE_RUNTIME_TUNED];
const CONTROLLER_RUNTIMES: Names = &[CONTROLLER_RUNTIME, CONTROLLER_RUNTIME_TUNED];

const TARGETS: &[Target] = &[
    Target::ratio(sync::PEAK, &[TRIMTAB_PACKED], AtMost(1.0 / 8.0), PEERS),
    Target::ratio(sync::PEAK, &[TRIMTAB], AtMost(1.0 / 3.0), &[KUBE_RUNTIME]),
    Target::ratio(sync::PEAK, &[TRIMTAB], Below(1.0), &[KUBE_RUNTIME_TUNED]),
    Target::ratio(sync::CPU, &[TRIMTAB], AtMost(0.4), &[KUBE_RUNTIME]),
    Target::ratio(
        sync::CPU,
        &[TRIMTAB_PACKED],
        AtMost(1.0),
        CONTROLLER_RUNTIMES,
    ),
    Target::ratio(sync::TIME, BOTH_STORES, AtMost(1.2), &[DOWNLOAD]),
    Target::own(relist::GROWTH, BOTH_STORES, AtMost(1.1)),
    Target::ratio(dispatch::RATE, &[TRIMTAB], AtLeast(3.0), KUBE_RUNTIMES),
    Target::ratio(dispatch::RATE, &[TRIMTAB], Above(1.0), CONTROLLER_RUNTIMES),
    Target::ratio(latency::P99, &[TRIMTAB], AtMost(1.0), PEERS),
    Target::own(scale::TIME_GROWTH, BOTH_STORES, AtMost(12.0)),
    Target::own(scale::PEAK_GROWTH, BOTH_STORES, AtMost(12.0)),
    Target::own(scale::MILLION_PEAK, &[TRIMTAB_PACKED], AtMost(1.2)),
    // "Flat", with room for the allocator's own drift.
    Target::own(churn::GROWTH, BOTH_STORES, AtMost(1.05)),
    Target::own(fake_start::LATER, &[FAKE], Below(5.0)),
];

struct Target {
    metric: Metric,
    subjects: Names,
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
    Above(f64),
}

impl Target {
    const fn ratio(metric: Metric, subjects: Names, bound: Bound, rivals: Names) -> Self {
        Self {
            metric,
            subjects,
            bound,
            rivals,
        }
    }

    const fn own(metric: Metric, subjects: Names, bound: Bound) -> Self {
        Self::ratio(metric, subjects, bound, &[])
    }

    /// `None` unless the figures that it needs were measured.
    fn row(&self, subject: &str, report: &Report) -> Option<String> {
        let Self { metric, bound, .. } = *self;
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
                AtLeast(_) | Above(_) => rivals.max_by(|a, b| a.0.total_cmp(&b.0))?,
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
            Above(limit) => value > limit,
        }
    }
}

impl Display for Bound {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (words, limit) = match *self {
            AtMost(limit) => ("at most", limit),
            Below(limit) => ("below", limit),
            AtLeast(limit) => ("at least", limit),
            Above(limit) => ("above", limit),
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
    let rows = TARGETS.iter().flat_map(|target| {
        target
            .subjects
            .iter()
            .map(|subject| target.row(subject, report))
    });
    let rows: Vec<_> = rows.collect();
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

    #[test]
    fn a_median_is_held_against_the_best_rival_that_ran() {
        let mut report = Report::default();
        for (subject, mib) in [(KUBE_RUNTIME, 1000.0), (CONTROLLER_RUNTIME_TUNED, 400.0)] {
            report.record(sync::PEAK, subject, mib);
        }
        for mib in [90.0, 40.0, 39.0] {
            report.record(sync::PEAK, TRIMTAB_PACKED, mib);
        }
        for (subject, rate) in [
            (TRIMTAB, 500.0),
            (KUBE_RUNTIME, 100.0),
            (KUBE_RUNTIME_TUNED, 200.0),
        ] {
            report.record(dispatch::RATE, subject, rate);
        }
        let text = WithTargets(&report).to_string();
        assert!(
            text.contains(
                "| trimtab-packed | 0.100 x controller-runtime-tuned | at most 0.125 | yes |"
            ),
            "{text}"
        );
        assert!(
            text.contains("| trimtab | 2.500 x kube-runtime-tuned | at least 3 | **no** |"),
            "{text}"
        );
        assert!(
            text.contains("did not measure 18 of the 20 targets"),
            "{text}"
        );
    }
}
