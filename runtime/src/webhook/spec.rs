//! All that a user has declared about a manager's webhooks.

use std::{any::Any, collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use http::Uri;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{ApiResource, Selector};

use super::{certificates::Lifetimes, conversion::Conversions, review::Handler};
use crate::{
    cluster::{Cluster, Scope, is_dns_label},
    error::{Error, Result},
};

/// Its Service is called `NAME-webhooks`.
const LONGEST_NAME: usize = 54;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Mutate,
    Validate,
    ValidateDelete,
}

/// One admission webhook.
pub(super) struct Declared {
    /// Its path without the slash, and the first part of its name.
    pub(super) id: String,
    pub(super) role: Role,
    pub(super) resource: ApiResource,
    pub(super) handler: Arc<dyn Handler>,
    pub(super) labels: Selector,
    pub(super) ignores_failure: bool,
    pub(super) sees_every_update: bool,
    pub(super) timeout_seconds: u64,
}

pub(super) type MakeCache =
    Box<dyn Fn(&Cluster) -> Result<Arc<dyn Any + Send + Sync>> + Send + Sync>;

pub(crate) struct Spec {
    pub(crate) name: String,
    /// Where writes are admitted, if not everywhere.
    pub(crate) only_in: Vec<String>,
    pub(super) admission: Vec<Declared>,
    pub(super) conversions: Conversions,
    /// By name, with every version and the hub as the one that is stored.
    pub(super) crds: BTreeMap<String, CustomResourceDefinition>,
    pub(super) reads: Vec<(Scope, MakeCache)>,
    pub(crate) url: Option<String>,
    pub(crate) listen: Option<String>,
    pub(crate) certificate_files: Option<PathBuf>,
    pub(super) lifetimes: Lifetimes,
    pub(super) shutdown_delay: Duration,
    /// The first one that the builder noticed.
    pub(super) mistake: Option<String>,
}

impl Spec {
    pub(super) fn new(name: &str) -> Self {
        const DAY: i64 = 86_400;
        Self {
            name: name.to_owned(),
            only_in: Vec::new(),
            admission: Vec::new(),
            conversions: Conversions::default(),
            crds: BTreeMap::new(),
            reads: Vec::new(),
            url: None,
            listen: None,
            certificate_files: None,
            lifetimes: Lifetimes {
                authority: 365 * DAY,
                leaf: 7 * DAY,
            },
            shutdown_delay: Duration::from_secs(5),
            mistake: None,
        }
    }

    pub(crate) fn note_mistake(&mut self, mistake: impl Into<String>) {
        self.mistake.get_or_insert(mistake.into());
    }

    pub(crate) fn converts(&self, crd: &str) -> bool {
        self.crds.contains_key(crd)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let name = &self.name;
        let is_valid = is_dns_label(name)
            && name.len() <= LONGEST_NAME
            && name.starts_with(char::is_alphabetic);
        let mistake = match &self.mistake {
            Some(mistake) => mistake.clone(),
            _ if !is_valid => format!(
                "their name must be 1 to {LONGEST_NAME} small letters, digits or `-`, a letter first"
            ),
            _ if self.admits_its_own_crds() => {
                "a webhook on CRDs beside `convert` needs `labels` or \
                 `ignore_failure`, or no replica could put its CA into its own CRD"
                    .to_owned()
            }
            _ => return self.parsed_url().map(drop),
        };
        Err(Error::config(format!("webhooks {name:?}: {mistake}")))
    }

    fn admits_its_own_crds(&self) -> bool {
        let blocks = |webhook: &Declared| {
            webhook.resource.plural == "customresourcedefinitions"
                && !matches!(webhook.role, Role::ValidateDelete)
                && !webhook.ignores_failure
                && webhook.labels.selects_all()
        };
        !self.crds.is_empty() && self.admission.iter().any(blocks)
    }

    pub(super) fn parsed_url(&self) -> Result<Option<Uri>> {
        let Some(text) = &self.url else {
            return Ok(None);
        };
        let is_plain = |url: &Uri| {
            let host = url.host().filter(|host| !host.is_empty());
            let authority = host.map(|host| match url.port_u16() {
                Some(port) if port > 0 => format!("https://{host}:{port}"),
                _ => format!("https://{host}"),
            });
            authority.as_deref() == Some(text.strip_suffix('/').unwrap_or(text))
        };
        match text.parse().ok().filter(is_plain) {
            Some(url) => Ok(Some(url)),
            None => Err(Error::config(
                "the webhooks' URL must be https://HOST or https://HOST:PORT, with no path",
            )),
        }
    }
}
