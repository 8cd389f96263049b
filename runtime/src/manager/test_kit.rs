//! What `trimtab-testing` asks of a manager. None of it is part of the API. All of it exists without
//! the feature `webhooks` too, because the kit cannot know whether a program turns that on.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::DynamicObject;

use super::{Manager, in_process::Host};
use crate::error::Error;

#[doc(hidden)]
impl Manager {
    /// The fake takes the webhooks through this, in place of a server.
    pub fn __host_webhooks(mut self, host: Host) -> Self {
        self.host = Some(host);
        self
    }

    /// The declared CRDs that have no conversion.
    pub fn __plain_crds(&self) -> Vec<CustomResourceDefinition> {
        self.plain_crds().cloned().collect()
    }

    /// Serves any webhooks at `url` and nowhere else, with certificates of their own, and returns
    /// the objects that make the API server call them.
    #[cfg_attr(not(feature = "webhooks"), expect(unused_variables))]
    pub fn __serve_webhooks_at(
        &mut self,
        url: &str,
        namespace: &str,
    ) -> Result<Vec<DynamicObject>, Error> {
        #[cfg(feature = "webhooks")]
        if let Some(webhooks) = &mut self.spec.webhooks {
            webhooks.url = Some(url.to_owned());
            webhooks.listen = None;
            webhooks.certificate_files = None;
            return self.webhook_objects(namespace);
        }
        Ok(Vec::new())
    }
}
