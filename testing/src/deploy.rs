//! Installs an operator as its manifests would, and starts it as its ServiceAccount.

use std::{collections::BTreeSet, net::TcpListener, time::Duration};

use k8s_openapi::{
    api::core::v1::Namespace,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    core::{ApiResource, GroupVersionKind},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use trimtab::{Failure, Manager};

use crate::{ControlPlane, FakeCluster, TestManager, control_plane::check_served};

const DEADLINE: Duration = Duration::from_secs(60);
/// The server learns of a webhook configuration by a watch.
const SETTLING: Duration = Duration::from_millis(500);

impl FakeCluster {
    /// Installs an operator's CRDs, RBAC and webhooks, and starts it with only that RBAC, on the link
    /// called `controller`.
    ///
    /// It takes what `trimtab::cli::main` takes. `name` is that of the operator's Namespace and
    /// ServiceAccount. The namespaces in which it has Roles are created too. To restart the operator,
    /// drop it and call this again.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use trimtab::{k8s_openapi::api::core::v1::ConfigMap, prelude::*};
    /// # #[derive(Reconciler)] #[reconciler(kind = ConfigMap)] struct Settings;
    /// # impl Reconcile<ConfigMap> for Settings {
    /// #     async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context<ConfigMap>) -> Outcome { Ok(Action::done()) }
    /// # }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Failure> {
    /// let cluster = trimtab_testing::FakeCluster::new();
    /// let operator = cluster.deploy("settings", |manager| manager.controller(Settings))?;
    /// cluster.load_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")?;
    /// cluster.settle().await?;
    /// assert_eq!(operator.metric("controller_runtime_reconcile_total", &[]), 1.0);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn deploy(
        &self,
        name: &str,
        build: impl FnOnce(Manager) -> Manager,
    ) -> Result<TestManager, Failure> {
        let link = self.link("controller").impersonating(&account(name));
        let manager = build(link.manager_in(name));
        for crd in manager.__plain_crds() {
            self.install_crd(&crd)?;
        }
        let roles = manager.rbac(name, name)?;
        for namespace in namespaces(name, &roles) {
            if self.get::<Namespace>("", namespace).is_none() {
                self.load_yaml(&namespace_object(namespace).to_string())?;
            }
        }
        for object in roles {
            self.insert_any(json!(object))?;
        }
        Ok(TestManager::start(manager))
    }
}

impl ControlPlane {
    /// Does what [`FakeCluster::deploy`] does, and returns when the operator is ready, or fails with
    /// the reasons after a minute. Its webhooks are served on a free loopback port, with certificates
    /// of their own. A garbage collector then knows every CRD.
    ///
    /// ```no_run
    /// # fn operator(manager: trimtab::Manager) -> trimtab::Manager { manager }
    /// # async fn test() -> Result<(), trimtab::Failure> {
    /// let plane = trimtab_testing::ControlPlane::start().await?;
    /// let _operator = plane.deploy("websites", operator).await?;
    /// # Ok(()) }
    /// ```
    pub async fn deploy(
        &self,
        name: &str,
        build: impl FnOnce(Manager) -> Manager,
    ) -> Result<TestManager, Failure> {
        let mut config = self.config();
        config.auth_info.impersonate = Some(account(name));
        config.default_namespace = name.to_owned();
        let mut manager = build(Manager::from_config(config)?);
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let webhooks = manager.__serve_webhooks_at(&format!("https://{address}"), name)?;
        let roles = manager.rbac(name, name)?;

        let mut objects: Vec<Value> = namespaces(name, &roles).map(namespace_object).collect();
        objects.extend(manager.__plain_crds().iter().map(|crd| json!(crd)));
        objects.extend(roles.iter().chain(&webhooks).map(|object| json!(object)));
        let mut kinds = Vec::new();
        for object in objects {
            if object["kind"] == "CustomResourceDefinition" {
                kinds.extend(stored_kind(serde_json::from_value(object.clone())?));
            }
            self.apply(serde_json::from_value(object)?).await?;
        }

        let manager = TestManager::start(manager);
        let deadline = Instant::now() + DEADLINE;
        while let Err(problem) = self.check_started(&manager, &kinds).await {
            if manager.task.is_finished() {
                manager.stop().await?;
                return Err(format!("{name} has stopped").into());
            }
            if Instant::now() > deadline {
                return Err(format!("{name} is not ready after {DEADLINE:?}: {problem}").into());
            }
            sleep(Duration::from_millis(25)).await;
        }
        self.refresh_garbage_collector().await?;
        if !webhooks.is_empty() {
            sleep(SETTLING).await;
        }
        Ok(manager)
    }

    async fn check_started(
        &self,
        manager: &TestManager,
        kinds: &[ApiResource],
    ) -> Result<(), Failure> {
        manager.check_ready()?;
        for kind in kinds {
            check_served(&self.client(), kind).await?;
        }
        Ok(())
    }

    async fn apply(&self, object: DynamicObject) -> Result<(), Failure> {
        let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default())?;
        let resource = ApiResource::from_gvk(&kind);
        let api: Api<DynamicObject> = match object.namespace() {
            Some(namespace) => Api::namespaced_with(self.client(), &namespace, &resource),
            None => Api::all_with(self.client(), &resource),
        };
        let name = object.name_any();
        let options = PatchParams::apply("trimtab-testing").force();
        match api.patch(&name, &options, &Patch::Apply(&object)).await {
            Ok(_) => Ok(()),
            Err(error) => Err(format!("cannot apply {} {name}: {error}", kind.kind).into()),
        }
    }
}

fn account(name: &str) -> String {
    format!("system:serviceaccount:{name}:{name}")
}

/// The operator's own, and those of its roles.
fn namespaces<'a>(own: &'a str, roles: &'a [DynamicObject]) -> impl Iterator<Item = &'a str> {
    let mut names = BTreeSet::from([own]);
    names.extend(
        roles
            .iter()
            .filter_map(|role| role.metadata.namespace.as_deref()),
    );
    names.into_iter()
}

fn namespace_object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn stored_kind(crd: CustomResourceDefinition) -> Option<ApiResource> {
    let spec = crd.spec;
    let mut versions = spec.versions.iter();
    let version = versions.find(|version| version.storage && version.served)?;
    let kind = GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind);
    Some(ApiResource::from_gvk_with_plural(&kind, &spec.names.plural))
}
