//! What is measured. A Rust subject is a [`Start`] function, a [`Cache`], and a line in [`SUBJECTS`].
//!
//! All Rust subjects are in this one program, so they share its build, its tokio runtime and the system allocator.

pub(crate) mod download;
pub(crate) mod go;
mod kube_runtime;
mod trimtab;

use std::sync::Arc;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures::future::LocalBoxFuture;
use k8s_openapi::api::core::v1::Pod;
use kube::Config;

use crate::probe::Probe;

/// How many reconciles a subject's controller may run at once.
pub(crate) const WORKERS: u16 = 16;

// The names by which the targets know the subjects.
pub(crate) const TRIMTAB: &str = "trimtab";
pub(crate) const TRIMTAB_PACKED: &str = "trimtab-packed";
pub(crate) const KUBE_RUNTIME: &str = "kube-runtime";
pub(crate) const KUBE_RUNTIME_TUNED: &str = "kube-runtime-tuned";
pub(crate) const CONTROLLER_RUNTIME: &str = "controller-runtime";
pub(crate) const CONTROLLER_RUNTIME_TUNED: &str = "controller-runtime-tuned";
pub(crate) const DOWNLOAD: &str = "download";
/// The fake API server has a column in the report, but caches nothing and so is not among [`SUBJECTS`].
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

/// Starts caching all Pods, and returns once the cache has synced. Given a probe, it also runs a controller over
/// that cache, with [`WORKERS`] workers, whose reconcile is [`Probe::reconcile`].
pub(crate) type Start =
    fn(Config, Option<Arc<Probe>>) -> LocalBoxFuture<'static, Result<Box<dyn Cache>>>;

/// Reads one pod from a cache.
pub(crate) type Reader<'a> = Box<dyn Fn() -> Option<Arc<Pod>> + 'a>;

/// A subject's store. It is never dropped, so it can also hold whatever keeps the subject running.
pub(crate) trait Cache {
    fn len(&self) -> usize;

    /// Builds the store's own type of key ahead of time, so that only the read is timed.
    fn reader(&self, namespace: &str, name: &str) -> Reader<'_>;
}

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
