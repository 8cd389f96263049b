//! A manager whose webhooks a real API server calls.

use std::{io, net::TcpListener, time::Duration};

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    core::{ApiResource, GroupVersionKind},
};
use tokio::time::{Instant, sleep};
use trimtab::Manager;

use crate::{ControlPlane, TestManager};

const DEADLINE: Duration = Duration::from_secs(60);
/// The server learns of a configuration by a watch.
const SETTLING: Duration = Duration::from_millis(500);

impl ControlPlane {
    /// Starts a manager that has webhooks, and has the server call them on a free loopback port. It
    /// installs their CRDs and configurations, and returns once those are in force.
    pub async fn start_with_webhooks(&self, manager: Manager) -> io::Result<TestManager> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let manager = manager
            .webhook_url(&format!("https://{address}"))
            .map_err(io::Error::other)?;
        // No namespace but that one is left out, so the configurations must wait for the CA's Secret.
        let objects = manager
            .webhook_objects("kube-system")
            .map_err(io::Error::other)?;
        let (crds, configurations): (Vec<_>, Vec<_>) = objects
            .iter()
            .partition(|object| object.data.get("spec").is_some());
        for crd in &crds {
            self.apply(crd).await?;
        }
        let manager = TestManager::start(manager);
        until(async || manager.check_ready()).await?;
        for configuration in configurations {
            self.apply(configuration).await?;
        }
        for object in &objects {
            let api = self.api_of(object)?;
            until(async || {
                let stored = api
                    .get(&object.name_any())
                    .await
                    .map_err(|error| error.to_string())?;
                let has_bundle = stored.data.to_string().contains("\"caBundle\":");
                has_bundle
                    .then_some(())
                    .ok_or(format!("{} has no caBundle", object.name_any()))
            })
            .await?;
        }
        sleep(SETTLING).await;
        Ok(manager)
    }

    fn api_of(&self, object: &DynamicObject) -> io::Result<Api<DynamicObject>> {
        let types = object.types.clone().unwrap_or_default();
        let kind = GroupVersionKind::try_from(types).map_err(io::Error::other)?;
        Ok(Api::all_with(self.client(), &ApiResource::from_gvk(&kind)))
    }

    async fn apply(&self, object: &DynamicObject) -> io::Result<()> {
        let options = PatchParams::apply("trimtab-testing").force();
        let api = self.api_of(object)?;
        api.patch(&object.name_any(), &options, &Patch::Apply(object))
            .await
            .map_err(io::Error::other)?;
        Ok(())
    }
}

async fn until(check: impl AsyncFn() -> Result<(), String>) -> io::Result<()> {
    let deadline = Instant::now() + DEADLINE;
    loop {
        match check().await {
            Ok(()) => return Ok(()),
            Err(problem) if Instant::now() > deadline => {
                return Err(io::Error::other(format!(
                    "the webhooks did not start in {DEADLINE:?}: {problem}"
                )));
            }
            Err(_) => sleep(Duration::from_millis(25)).await,
        }
    }
}
