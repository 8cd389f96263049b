//! Runs the subjects of one workload, and records what they find.

use anyhow::Result;

use crate::plan::Workload;
use crate::report::{Metric, Report};
use crate::subjects::Subject;

/// What one run of one subject found.
pub(super) type Sample = Vec<(Metric, f64)>;

/// Takes the subjects through one workload. A run that fails is reported, and the others go on.
pub(super) struct Runner<'a> {
    pub(super) workload: Workload,
    pub(super) turns: Vec<&'static Subject>,
    pub(super) report: &'a mut Report,
}

impl Runner<'_> {
    pub(super) async fn each(&mut self, run: impl AsyncFn(&Subject) -> Result<Sample>) {
        for subject in self.turns.clone() {
            self.record(subject, run(subject).await);
        }
    }

    pub(super) fn record(&mut self, subject: &Subject, outcome: Result<Sample>) {
        let run = format!("{}, {}", self.workload.name(), subject.name);
        match outcome {
            Ok(sample) => {
                let figures: Vec<_> = sample
                    .iter()
                    .map(|(metric, value)| metric.format(*value))
                    .collect();
                eprintln!("{run}: {}", figures.join(", "));
                for (metric, value) in sample {
                    self.report.record(metric, subject.name, value);
                }
            }
            Err(error) => self.report.fail(run, &error),
        }
    }
}
