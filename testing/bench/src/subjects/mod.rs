//! What is measured. A Rust subject is a [`Library`], a [`Cache`], and a line in [`SUBJECTS`].
//!
//! All Rust subjects are in this one program, so they share its build, its tokio runtime and the
//! system allocator.

mod cache;
pub(crate) mod download;
pub(crate) mod go;
mod kube_runtime;
mod operator;
pub(crate) mod shard;
mod skim;
mod trimtab;
pub(crate) mod webhook;

use std::sync::Arc;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use kube::Config;

pub(crate) use self::cache::Cache;
use self::cache::Cached;
pub(crate) use self::operator::Tally;
use self::trimtab::Storage;
use crate::probe::Probe;

// The names by which the targets know the subjects.
pub(crate) const TRIMTAB: &str = "trimtab";
pub(crate) const TRIMTAB_PACKED: &str = "trimtab-packed";
pub(crate) const TRIMTAB_DECODED: &str = "trimtab-decoded";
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
    Subject::rust(TRIMTAB, Library::Trimtab(Storage::Default)),
    Subject::rust(TRIMTAB_PACKED, Library::Trimtab(Storage::Packed)),
    Subject::rust(TRIMTAB_DECODED, Library::Trimtab(Storage::Decoded)),
    Subject::rust(KUBE_RUNTIME, Library::KubeRuntime { tuned: false }),
    Subject::rust(KUBE_RUNTIME_TUNED, Library::KubeRuntime { tuned: true }),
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
    Rust(Library),
    Go {
        tuned: bool,
    },
    /// Keeps nothing, so it only takes part in `sync`.
    Download,
}

#[derive(Clone, Copy)]
pub(crate) enum Library {
    Trimtab(Storage),
    KubeRuntime { tuned: bool },
}

impl Library {
    /// Starts caching all objects of a kind, and returns once the cache has synced. Given a probe,
    /// it also runs a controller over that cache, with [`cache::WORKERS`] workers, whose reconcile
    /// is [`Probe::reconcile`].
    pub(crate) async fn start<K: Cached>(
        self,
        config: Config,
        probe: Option<Arc<Probe>>,
    ) -> Result<Box<dyn Cache>> {
        match self {
            Self::Trimtab(storage) => trimtab::start::<K>(config, probe, storage).await,
            Self::KubeRuntime { tuned: false } => kube_runtime::plain::<K>(config, probe).await,
            Self::KubeRuntime { tuned: true } => kube_runtime::tuned::<K>(config, probe).await,
        }
    }

    /// Runs the library's [`operator`], which has no variants, until it fails.
    pub(crate) async fn operate(self, config: Config, tally: Arc<Tally>) -> Result<()> {
        match self {
            Self::Trimtab(_) => operator::trimtab::run(config, tally).await,
            Self::KubeRuntime { .. } => operator::kube_runtime::run(config, tally).await,
        }
    }
}

impl Subject {
    const fn rust(name: &'static str, library: Library) -> Self {
        Self {
            name,
            program: Program::Rust(library),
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
