//! What is measured. A Rust subject is a [`Start`] function, a [`Cache`], and a line in
//! [`SUBJECTS`].
//!
//! All Rust subjects are in this one program, so they share its build, its tokio runtime and the
//! system allocator.

mod cache;
pub(crate) mod download;
pub(crate) mod go;
mod kube_runtime;
mod skim;
mod trimtab;

use clap::builder::{PossibleValuesParser, TypedValueParser};

pub(crate) use self::cache::Cache;
use self::cache::Start;

// The names by which the targets know the subjects.
pub(crate) const TRIMTAB: &str = "trimtab";
pub(crate) const TRIMTAB_PACKED: &str = "trimtab-packed";
pub(crate) const KUBE_RUNTIME: &str = "kube-runtime";
pub(crate) const KUBE_RUNTIME_TUNED: &str = "kube-runtime-tuned";
pub(crate) const CONTROLLER_RUNTIME: &str = "controller-runtime";
pub(crate) const CONTROLLER_RUNTIME_TUNED: &str = "controller-runtime-tuned";
pub(crate) const DOWNLOAD: &str = "download";
/// The fake API server has a column in the report, but caches nothing and so is not among
/// [`SUBJECTS`].
pub(crate) const FAKE: &str = "fake";

pub(crate) const PEERS: &[&str] = &[
    KUBE_RUNTIME,
    KUBE_RUNTIME_TUNED,
    CONTROLLER_RUNTIME,
    CONTROLLER_RUNTIME_TUNED,
];

/// In the order of the report's columns.
pub(crate) const SUBJECTS: &[Subject] = &[
    Subject::rust(TRIMTAB, |config, probe| {
        Box::pin(trimtab::start(config, probe, false))
    }),
    Subject::rust(TRIMTAB_PACKED, |config, probe| {
        Box::pin(trimtab::start(config, probe, true))
    }),
    Subject::rust(KUBE_RUNTIME, |config, probe| {
        Box::pin(kube_runtime::plain(config, probe))
    }),
    Subject::rust(KUBE_RUNTIME_TUNED, |config, probe| {
        Box::pin(kube_runtime::tuned(config, probe))
    }),
    Subject {
        name: CONTROLLER_RUNTIME,
        program: Program::Go { tuned: false },
    },
    Subject {
        name: CONTROLLER_RUNTIME_TUNED,
        program: Program::Go { tuned: true },
    },
    Subject {
        name: DOWNLOAD,
        program: Program::Download,
    },
];

pub(crate) struct Subject {
    pub(crate) name: &'static str,
    pub(crate) program: Program,
}

#[derive(Clone, Copy)]
pub(crate) enum Program {
    Rust(Start),
    Go {
        tuned: bool,
    },
    /// Keeps nothing, so it only takes part in `sync`.
    Download,
}

impl Subject {
    const fn rust(name: &'static str, start: Start) -> Self {
        Self {
            name,
            program: Program::Rust(start),
        }
    }

    pub(crate) fn parser() -> impl TypedValueParser<Value = &'static Self> {
        PossibleValuesParser::new(SUBJECTS.iter().map(|subject| subject.name)).map(|name| {
            SUBJECTS
                .iter()
                .find(|subject| subject.name == name)
                .expect("it is a possible value")
        })
    }
}
