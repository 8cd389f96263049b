//! Collects the figures of all runs, and prints their medians as Markdown.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};
use std::{fs, thread};

use crate::figures::median;
use crate::subjects::{FAKE, SUBJECTS};

/// One row of the table.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Metric {
    pub(crate) label: &'static str,
    unit: &'static str,
    decimals: usize,
}

impl Metric {
    pub(crate) const fn new(label: &'static str, unit: &'static str, decimals: usize) -> Self {
        Self {
            label,
            unit,
            decimals,
        }
    }

    pub(crate) fn format(self, value: f64) -> String {
        format!("{value:.*} {}", self.decimals, self.unit)
    }
}

struct Row {
    metric: Metric,
    /// The figure of each run, by subject.
    runs: BTreeMap<&'static str, Vec<f64>>,
}

#[derive(Default)]
pub(crate) struct Report {
    /// In the order first recorded.
    rows: Vec<Row>,
    notes: Vec<String>,
    failures: Vec<String>,
}

impl Report {
    pub(crate) fn record(&mut self, metric: Metric, subject: &'static str, value: f64) {
        match self.rows.iter_mut().find(|row| row.metric == metric) {
            Some(row) => row.runs.entry(subject).or_default().push(value),
            None => self.rows.push(Row {
                metric,
                runs: BTreeMap::from([(subject, vec![value])]),
            }),
        }
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub(crate) fn fail(&mut self, run: String, error: &anyhow::Error) {
        let failure = format!("Failed: {run}: {error:#}");
        eprintln!("{failure}");
        self.failures.push(failure);
    }

    pub(crate) fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    pub(crate) fn median(&self, metric: Metric, subject: &str) -> Option<f64> {
        let row = self.rows.iter().find(|row| row.metric == metric)?;
        median(row.runs.get(subject)?)
    }

    pub(crate) fn write_medians(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        let names = SUBJECTS.iter().map(|subject| subject.name).chain([FAKE]);
        let names: Vec<_> = names
            .filter(|name| self.rows.iter().any(|row| row.runs.contains_key(name)))
            .collect();
        writeln!(f, "| median | runs | {} |", names.join(" | "))?;
        writeln!(f, "| --- | ---: |{}", " ---: |".repeat(names.len()))?;
        for Row { metric, runs } in &self.rows {
            let counts = || runs.values().map(Vec::len);
            let fewest = counts().min().unwrap_or(0);
            let most = counts().max().unwrap_or(0);
            let runs = if fewest == most {
                most.to_string()
            } else {
                format!("{fewest} to {most}")
            };
            write!(f, "| {} ({}) | {runs} |", metric.label, metric.unit)?;
            for name in &names {
                match self.median(*metric, name) {
                    Some(value) => write!(f, " {value:.*} |", metric.decimals)?,
                    None => write!(f, " |")?,
                }
            }
            writeln!(f)?;
        }
        writeln!(f)
    }

    pub(crate) fn write_notes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "- Machine: {}.", machine())?;
        for line in self.notes.iter().chain(&self.failures) {
            writeln!(f, "- {line}")?;
        }
        Ok(())
    }
}

fn machine() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus
        .lines()
        .find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    format!(
        "{cores} cores of {}",
        model.unwrap_or(std::env::consts::ARCH)
    )
}
