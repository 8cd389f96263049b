//! A controller with no rights but those that are generated for it.

use k8s_openapi::api::{authorization::v1::SelfSubjectAccessReview, rbac::v1::PolicyRule};
use kube::{
    Api, Client, ResourceExt,
    core::{ApiResource, GroupVersionKind},
};
use serde_json::{from_value, json};
use trimtab::{IntoController, Manager};

use super::{Link, Server, control_plane};
use crate::world::until;

impl Server {
    /// Grants what `controller` asks for in the namespace, and gives the link no other rights.
    pub(crate) async fn under_rbac(mut self, controller: impl IntoController) -> Self {
        let namespace = &self.namespace;
        let user = format!("system:serviceaccount:{namespace}:operator");
        let client = match &self.fake {
            Some(cluster) => cluster.link("operator").impersonating(&user).client(),
            None => {
                let mut config = control_plane().config();
                config.auth_info.impersonate = Some(user);
                config.default_retry = false;
                Client::try_from(config).unwrap()
            }
        };
        let manager = Manager::without_cluster()
            .controller(controller.into_controller().namespaces([namespace]));
        let mut roles = Vec::new();
        for object in manager.rbac(namespace, "operator").unwrap() {
            let kind = GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap();
            let mut place = self.clone();
            place.namespace = object.namespace().unwrap_or_default();
            let objects = place.objects(ApiResource::from_gvk(&kind), object.namespace().is_some());
            objects.create(&object.name_any(), json!(object)).await;
            if let Ok(rule) = from_value::<PolicyRule>(object.data["rules"][0].clone()) {
                roles.push((place.namespace, rule));
            }
        }
        for (namespace, rule) in roles {
            until("the role counts", async || {
                allows(&client, &namespace, &rule).await
            })
            .await;
        }
        self.link = Link::new(client);
        self
    }

    pub(crate) fn as_admin(&self) -> Self {
        Self {
            link: Link::new(self.admin.clone()),
            ..self.clone()
        }
    }
}

async fn allows(client: &Client, namespace: &str, rule: &PolicyRule) -> bool {
    let first = |list: &Option<Vec<String>>| list.iter().flatten().next().cloned();
    let attributes = json!({
        "namespace": namespace,
        "verb": rule.verbs[0],
        "group": first(&rule.api_groups),
        "resource": first(&rule.resources),
        "name": first(&rule.resource_names),
    });
    let review: SelfSubjectAccessReview =
        from_value(json!({"spec": {"resourceAttributes": attributes}})).unwrap();
    let answer = Api::all(client.clone())
        .create(&Default::default(), &review)
        .await
        .unwrap();
    answer.status.unwrap().allowed
}
