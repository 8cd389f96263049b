//! Asks the server which resources an API version has. That needs no permission.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::core::{ApiResource, GroupVersionKind};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    api::version_path,
    client::{Call, Transport, code},
};
use crate::error::{Error, Result};

/// The partitions of one cache share an answer.
const JUST_NOW: Duration = Duration::from_secs(1);
/// The plural and the scope of a kind change only if its CRD is replaced.
const LATELY: Duration = Duration::from_secs(60);

/// Remembers the last answer for each API version. Nothing else is locked while its
/// lock is.
pub(crate) struct Discovery {
    transport: Transport,
    answers: Mutex<BTreeMap<String, Answer>>,
}

#[derive(Clone)]
struct Answer {
    asked: Instant,
    resources: Arc<[APIResource]>,
}

/// A kind as the server has it.
pub(crate) struct Discovered {
    pub(crate) resource: ApiResource,
    pub(crate) is_namespaced: bool,
}

impl Discovery {
    pub(super) fn new(transport: Transport) -> Self {
        Self {
            transport,
            answers: Mutex::default(),
        }
    }

    pub(crate) async fn is_served(&self, resource: &ApiResource) -> Result<bool> {
        let served = self
            .resources(&resource.group, &resource.version, JUST_NOW)
            .await?;
        Ok(served.iter().any(|served| served.name == resource.plural))
    }

    pub(crate) async fn find(&self, api_version: &str, kind: &str) -> Result<Discovered> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        // No escaping keeps these from meaning another path.
        let is_valid = !matches!(version, "" | "." | "..") && !matches!(group, "." | "..");
        for age in [LATELY, Duration::ZERO].into_iter().filter(|_| is_valid) {
            let served = self.resources(group, version, age).await?;
            let mut served = served.iter().filter(|served| !served.name.contains('/'));
            if let Some(found) = served.find(|served| served.kind == kind) {
                let names = GroupVersionKind::gvk(group, version, kind);
                return Ok(Discovered {
                    resource: ApiResource::from_gvk_with_plural(&names, &found.name),
                    is_namespaced: found.namespaced,
                });
            }
        }
        Err(Error::config(format!(
            "the server has no kind {kind:?} in {api_version:?}; is its CRD installed?"
        )))
    }

    async fn resources(
        &self,
        group: &str,
        version: &str,
        age: Duration,
    ) -> Result<Arc<[APIResource]>> {
        let path = version_path(group, version);
        let known = self.answers.lock().get(&path).cloned();
        if let Some(known) = known.filter(|known| known.asked.elapsed() < age) {
            return Ok(known.resources);
        }
        let asked = Instant::now();
        let call = Call::new(format!("discover {path}"), Method::GET, path.clone());
        let resources: Arc<[_]> = match call.run(|request| self.transport.send(request)).await {
            Ok(APIResourceList { resources, .. }) => resources.into(),
            Err(error) if code(&error) == Some(404) => Arc::default(),
            Err(error) => return Err(error),
        };
        let mut answers = self.answers.lock();
        // API versions can come from users' objects, so old answers must not pile up.
        answers.retain(|_, answer| answer.asked.elapsed() < LATELY);
        let answer = Answer {
            asked,
            resources: resources.clone(),
        };
        answers.insert(path, answer);
        Ok(resources)
    }
}
