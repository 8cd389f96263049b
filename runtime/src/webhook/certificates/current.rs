//! The certificate that new connections get.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus::{IntCounter, Registry};
use tokio_rustls::rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{error::Result, metrics::Group};

/// Nothing else is locked while one of its locks is.
pub(crate) struct Current {
    key: Mutex<Option<Arc<CertifiedKey>>>,
    /// Why the API server cannot call this replica yet. Once it can, that stays so.
    problem: Mutex<Option<String>>,
    loads: IntCounter,
    errors: IntCounter,
}

impl Current {
    pub(crate) fn new(registry: &Registry) -> Result<Self> {
        let mut group = Group::new(&[]);
        let current = Self {
            key: Mutex::default(),
            problem: Mutex::new(Some("it is being made".to_owned())),
            loads: group.counter(
                "certwatcher_read_certificate_total",
                "Certificates loaded or made.",
            ),
            errors: group.counter(
                "certwatcher_read_certificate_errors_total",
                "Failures to keep the certificate.",
            ),
        };
        group.register(registry, "the webhooks' certificate", || {})?;
        Ok(current)
    }

    pub(super) fn set(&self, key: CertifiedKey) {
        self.loads.inc();
        *self.key.lock() = Some(Arc::new(key));
    }

    pub(super) fn note_trusted(&self) {
        *self.problem.lock() = None;
    }

    pub(super) fn note_error(&self, error: &str) {
        tracing::warn!(error, "cannot keep the webhooks' certificate; retrying");
        self.errors.inc();
        if let Some(problem) = &mut *self.problem.lock() {
            error.clone_into(problem);
        }
    }

    pub(crate) fn problem(&self) -> Option<String> {
        let problem = self.problem.lock().clone()?;
        Some(format!(
            "the webhooks have no certificate that the API server trusts: {problem}"
        ))
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.key.lock().clone()
    }
}

impl fmt::Debug for Current {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Current").finish_non_exhaustive()
    }
}
