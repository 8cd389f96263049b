//! The manager's methods for webhooks.

use std::sync::Arc;

use futures::FutureExt;
use kube::{
    CustomResourceExt,
    core::{ApiResource, DynamicObject},
};

use super::Manager;
use crate::{
    cluster::Kind,
    error::Error,
    webhook::{self, Migration, Prepared, Webhooks},
};

impl Manager {
    /// Serves webhooks, on every replica, from before the caches sync until after the controllers
    /// have stopped. `/readyz` then waits for their certificate and their `reads`, and not for other caches or the
    /// Lease, which may themselves be waiting for a webhook.
    pub fn webhooks(mut self, Webhooks(mut spec): Webhooks) -> Self {
        if self.spec.webhooks.is_some() {
            spec.note_mistake("a manager has one `Webhooks`, which can hold any number");
        }
        if let Some(host) = self.host.take() {
            let hosted = Prepared::new(&spec, &self.spec.factory.0)
                .map_err(|error| error.to_string())
                .and_then(|prepared| {
                    // A test's objects are in `default`, which must not be spared as the operator's own.
                    let namespace = match self.spec.factory.0.transport.default_namespace() {
                        "default" => &spec.name,
                        own => own,
                    };
                    let objects =
                        webhook::objects(&spec, namespace).map_err(|error| error.to_string())?;
                    let handlers = prepared.clone();
                    let review = move |target, body| handlers.clone().review(target, body).boxed();
                    host(
                        objects,
                        Arc::new(review),
                        Arc::new(move |object, desired| prepared.convert(object, desired)),
                    )
                });
            self.spec.hosted = Some(hosted);
        }
        self.spec.webhooks = Some(spec);
        self
    }

    /// Has the API server call the [`webhooks`](Self::webhooks), which must have been added, at
    /// `https://HOST:PORT` and not through a Service. For a process outside the cluster. It listens
    /// on that port, with a certificate for that host.
    pub fn webhook_url(mut self, url: &str) -> Result<Self, Error> {
        let Some(spec) = &mut self.spec.webhooks else {
            return Err(Error::config(
                "the manager has no webhooks to serve at a URL",
            ));
        };
        spec.url = Some(url.to_owned());
        spec.check()?;
        Ok(self)
    }

    /// What makes the API server call the webhooks of an operator in `namespace`: the CRDs that have
    /// a conversion, a Service and the webhook configurations.
    ///
    /// The Service selects the pods whose label `app.kubernetes.io/name` is the webhooks' name, and
    /// their port `webhooks`.
    pub fn webhook_objects(&self, namespace: &str) -> Result<Vec<DynamicObject>, Error> {
        let Some(spec) = &self.spec.webhooks else {
            return Ok(Vec::new());
        };
        let objects = webhook::objects(spec, namespace)?
            .into_iter()
            .map(serde_json::from_value);
        Ok(objects
            .collect::<Result<_, _>>()
            .expect("every Kubernetes object is a valid DynamicObject"))
    }

    /// Finishes a change of the storage version to that of `K`. When the controllers start, every
    /// object is written again if the CRD's `storedVersions` has another, which is then trimmed.
    ///
    /// It also removes the entries of `managedFields` whose version is no longer served.
    pub fn migrate_storage<K: Kind<DynamicType = ()> + CustomResourceExt>(mut self) -> Self {
        let migration = Migration {
            resource: ApiResource::erase::<K>(&()),
            crd: K::crd_name(),
        };
        self.grants.extend(migration.grants());
        let cluster = self.spec.factory.0.clone();
        self.leader_task("storage migration", async move |shutdown| {
            tokio::select! {
                biased;
                () = shutdown.requested() => {}
                () = migration.run(cluster) => {}
            }
            Ok(())
        })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn webhook_spec(&self) -> Option<&webhook::Spec> {
        self.spec.webhooks.as_ref()
    }
}
