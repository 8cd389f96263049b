//! The completion indexes of an Indexed Job.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use crate::fake::{base::Json, storage::Object};

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub(super) fn index_of(pod: &Object) -> Option<i32> {
    pod.metadata()["annotations"][INDEX]
        .text()
        .parse::<i32>()
        .ok()
        .filter(|index| *index >= 0)
}

/// Makes a pod the one for an index.
pub(super) fn assign(pod: &mut Value, job: &str, index: i32) {
    let metadata = pod.at("metadata");
    metadata.set("generateName", format!("{job}-{index}-"));
    for key in ["labels", "annotations"] {
        metadata.at(key).set(INDEX, index.to_string());
    }
    let spec = pod.at("spec");
    spec.set("hostname", format!("{job}-{index}"));
    let source = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}});
    for key in ["initContainers", "containers"] {
        for container in spec.items_mut(key) {
            if container["env"]
                .items()
                .iter()
                .all(|variable| variable["name"] != "JOB_COMPLETION_INDEX")
            {
                container.push(
                    "env",
                    json!({"name": "JOB_COMPLETION_INDEX", "valueFrom": source}),
                );
            }
        }
    }
}

/// A set that is spelled like `0-2,5`. It holds the last index of each run under the first.
#[derive(Clone, Default)]
pub(super) struct Indexes(BTreeMap<i32, i32>);

impl Indexes {
    pub(super) fn parse(text: &str) -> Self {
        let run = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            Some((first.parse::<i32>().ok()?, last.parse::<i32>().ok()?))
        };
        let mut runs = BTreeMap::<i32, i32>::new();
        for (first, last) in text
            .split(',')
            .filter_map(run)
            .filter(|(first, last)| first <= last)
        {
            match runs.last_entry() {
                Some(mut earlier) if *earlier.get() >= first - 1 => {
                    *earlier.get_mut() = last.max(*earlier.get())
                }
                _ => {
                    runs.insert(first, last);
                }
            }
        }
        Self(runs)
    }

    pub(super) fn count(&self) -> i64 {
        self.0
            .iter()
            .map(|(first, last)| i64::from(last - first) + 1)
            .sum()
    }

    pub(super) fn insert(&mut self, index: i32) {
        let first = match self.0.range(..=index).next_back() {
            Some((_, &last)) if last >= index => return,
            Some((&first, &last)) if last + 1 == index => first,
            _ => index,
        };
        let last = index.checked_add(1).and_then(|next| self.0.remove(&next));
        self.0.insert(first, last.unwrap_or(index));
    }

    /// Keeps the indexes below `count`.
    pub(super) fn truncate(&mut self, count: i64) {
        let highest = i32::try_from(count - 1).unwrap_or(i32::MAX);
        self.0.retain(|first, last| {
            *last = highest.min(*last);
            *first <= highest
        });
    }

    /// Adds the least index that it lacks, and returns it.
    pub(super) fn take_next(&mut self) -> i32 {
        let index = self.0.get(&0).map_or(0, |last| last.saturating_add(1));
        self.insert(index);
        index
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |(first, last): (&i32, &i32)| match last - first {
            0 => first.to_string(),
            1 => format!("{first},{last}"),
            _ => format!("{first}-{last}"),
        };
        f.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join(","))
    }
}
