//! Checks that an operator has made the children that it was meant to.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::children::{config_map, deployment, disruption_budget, service, service_account};
use super::types::App;

/// Fails unless every app controls its five children, and each has all the fields that it should.
pub(crate) async fn verify_children(client: Client) -> Result<()> {
    let apps = Api::<App>::default_namespaced(client.clone());
    let apps = apps.list(&ListParams::default()).await?.items;
    verify_kind(&client, &apps, service_account).await?;
    verify_kind(&client, &apps, config_map).await?;
    verify_kind(&client, &apps, deployment).await?;
    verify_kind(&client, &apps, service).await?;
    verify_kind(&client, &apps, disruption_budget).await
}

async fn verify_kind<K>(client: &Client, apps: &[App], wanted: fn(&App) -> K) -> Result<()>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    K: Clone + Debug + DeserializeOwned + Serialize,
{
    let api = Api::<K>::default_namespaced(client.clone());
    let children = api.list(&ListParams::default()).await?.into_iter();
    let children: BTreeMap<_, _> = children.map(|child| (child.name_any(), child)).collect();
    let kind = K::kind(&());
    for app in apps {
        let name = app.name_any();
        let stored = children
            .get(&name)
            .with_context(|| format!("the {kind} {name} is missing"))?;
        let stored = serde_json::to_value(stored)?;

        let mut wanted = wanted(app);
        wanted.meta_mut().owner_references = app.controller_owner_ref(&()).map(|owner| vec![owner]);
        let wanted = serde_json::to_value(wanted)?;
        ensure!(
            contains(&stored, &wanted),
            "the {kind} {name} should contain {wanted}, but is {stored}"
        );
    }
    Ok(())
}

/// Whether `stored` is `wanted` with, at most, more fields, such as the server's defaults.
fn contains(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(name, wanted)| contains(&stored[name], wanted)),
        (Value::Array(stored), Value::Array(wanted)) => {
            let mut pairs = stored.iter().zip(wanted);
            stored.len() == wanted.len() && pairs.all(|(stored, wanted)| contains(stored, wanted))
        }
        _ => stored == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_child_may_have_more_fields_but_no_other_values_or_items() {
        let wanted = json!({ "ports": [{ "port": 80 }] });
        let defaulted = json!({ "ports": [{ "port": 80, "protocol": "TCP" }], "type": "A" });
        assert!(contains(&defaulted, &wanted));
        for stored in [
            json!({}),
            json!({ "ports": [{ "port": 81 }] }),
            json!({ "ports": [{ "port": 80 }, { "port": 81 }] }),
        ] {
            assert!(!contains(&stored, &wanted), "{stored}");
        }
    }
}
