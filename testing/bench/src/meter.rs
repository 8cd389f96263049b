//! Has a real API server count the requests of one subject.
//!
//! The subject gets a service account of its own, and two FlowSchemas match that account: one its
//! writes, and one the rest. The server counts each request under its FlowSchema as it begins,
//! whatever the outcome, so a watch is one request. Nothing stands between the subject and the
//! server, and the requests of the harness and of the server itself match neither. Both have the
//! priority level `exempt`, so the server queues nothing.

use std::fs;
use std::ops::Sub;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::flowcontrol::v1::{
    FlowSchema, FlowSchemaSpec, NonResourcePolicyRule, PolicyRulesWithSubjects,
    PriorityLevelConfigurationReference, ResourcePolicyRule, ServiceAccountSubject, Subject,
};
use k8s_openapi::api::rbac::v1::{self as rbac, ClusterRoleBinding, RoleRef};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::time::{sleep, timeout};
use trimtab_testing::ControlPlane;

const NAMESPACE: &str = "kube-system";
const ACCOUNT: &str = "operator";

const WRITES: &str = "operator-writes";
const READS: &str = "operator-reads";
const WRITE_VERBS: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];
const COUNTER: &str = "apiserver_flowcontrol_dispatched_requests_total";

pub(crate) struct Meter {
    admin: Client,
    kubeconfig: NamedTempFile,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Traffic {
    /// All of them, including the writes.
    pub(crate) requests: f64,
    pub(crate) writes: f64,
}

impl Meter {
    /// Returns once the account may do anything, and its requests are counted.
    pub(crate) async fn install(plane: &ControlPlane) -> Result<Self> {
        let admin = plane.client();
        let token = create_account(&admin).await?;
        // The lower precedence is tried first.
        for schema in [
            flow_schema(WRITES, 100, WRITE_VERBS),
            flow_schema(READS, 101, &["*"]),
        ] {
            let schemas = Api::all(admin.clone());
            schemas.create(&PostParams::default(), &schema).await?;
        }

        let mut document: Value = serde_json::from_slice(&fs::read(plane.kubeconfig())?)?;
        document["users"][0]["user"]["token"] = token.as_str().into();
        let kubeconfig = NamedTempFile::new()?;
        fs::write(&kubeconfig, document.to_string())?;
        let meter = Self { admin, kubeconfig };

        let mut config = plane.config();
        config.auth_info.token = Some(token.into());
        let in_force = meter.await_in_force(config.try_into()?);
        timeout(Duration::from_secs(30), in_force)
            .await
            .with_context(|| format!("the server does not count requests in {COUNTER}"))??;
        Ok(meter)
    }

    /// The kubeconfig whose requests are counted.
    pub(crate) fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// The counts so far. They do not start at zero, so take a difference.
    pub(crate) async fn read(&self) -> Result<Traffic> {
        let request = http::Request::get("/metrics").body(Vec::new())?;
        Traffic::parse(&self.admin.request_text(request).await?)
    }

    /// Roles and FlowSchemas take effect in the background. So this sends a read and a write as the
    /// account, until both succeed and are counted as just that.
    async fn await_in_force(&self, account: Client) -> Result<()> {
        let api = Api::<ServiceAccount>::namespaced(account, NAMESPACE);
        let no_change = Patch::Merge(ServiceAccount::default());
        let expected = Traffic {
            requests: 2.0,
            writes: 1.0,
        };
        loop {
            let before = self.read().await?;
            let read = api.get(ACCOUNT).await;
            let write = api
                .patch(ACCOUNT, &PatchParams::default(), &no_change)
                .await;
            if read.is_ok() && write.is_ok() && self.read().await? - before == expected {
                return Ok(());
            }
            sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Traffic {
    fn parse(metrics: &str) -> Result<Self> {
        let count = |schema| {
            let series = format!("{COUNTER}{{flow_schema=\"{schema}\",");
            // A series appears with its first request.
            let Some(line) = metrics.lines().find(|line| line.starts_with(&series)) else {
                return Ok(0.0);
            };
            let value = line.rsplit(' ').next().and_then(|it| it.parse().ok());
            value.with_context(|| format!("cannot parse the metric {line:?}"))
        };
        let writes = count(WRITES)?;
        let requests = writes + count(READS)?;
        Ok(Self { requests, writes })
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            requests: self.requests - earlier.requests,
            writes: self.writes - earlier.writes,
        }
    }
}

/// Returns its token.
async fn create_account(admin: &Client) -> Result<String> {
    let params = PostParams::default();
    let accounts = Api::namespaced(admin.clone(), NAMESPACE);
    let account = ServiceAccount {
        metadata: named(ACCOUNT),
        ..Default::default()
    };
    accounts.create(&params, &account).await?;

    let binding = ClusterRoleBinding {
        metadata: named(ACCOUNT),
        role_ref: RoleRef {
            kind: "ClusterRole".into(),
            name: "cluster-admin".into(),
            ..Default::default()
        },
        subjects: Some(vec![rbac::Subject {
            kind: "ServiceAccount".into(),
            name: ACCOUNT.into(),
            namespace: Some(NAMESPACE.into()),
            ..Default::default()
        }]),
    };
    Api::all(admin.clone()).create(&params, &binding).await?;

    let request = TokenRequest {
        spec: Some(TokenRequestSpec {
            expiration_seconds: Some(24 * 3600),
            ..Default::default()
        }),
        ..Default::default()
    };
    let issued = accounts
        .create_token_request(ACCOUNT, &params, &request)
        .await?;
    let token = issued.status.and_then(|status| status.token);
    token.context("the server issued no token")
}

/// Matches every request of the account that has one of these verbs.
fn flow_schema(name: &str, precedence: i32, verbs: &[&str]) -> FlowSchema {
    let any = || vec!["*".to_owned()];
    let verbs: Vec<_> = verbs.iter().map(|&verb| verb.to_owned()).collect();
    let rule = PolicyRulesWithSubjects {
        subjects: vec![Subject {
            kind: "ServiceAccount".into(),
            service_account: Some(ServiceAccountSubject {
                name: ACCOUNT.into(),
                namespace: NAMESPACE.into(),
            }),
            ..Default::default()
        }],
        resource_rules: Some(vec![ResourcePolicyRule {
            verbs: verbs.clone(),
            api_groups: any(),
            resources: any(),
            namespaces: Some(any()),
            cluster_scope: Some(true),
        }]),
        non_resource_rules: Some(vec![NonResourcePolicyRule {
            verbs,
            non_resource_urls: any(),
        }]),
    };
    FlowSchema {
        metadata: named(name),
        spec: FlowSchemaSpec {
            matching_precedence: Some(precedence),
            priority_level_configuration: PriorityLevelConfigurationReference {
                name: "exempt".into(),
            },
            rules: Some(vec![rule]),
            ..Default::default()
        },
        ..Default::default()
    }
}

fn named(name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_accounts_flow_schemas_are_counted() {
        let line = |schema, count| {
            format!("{COUNTER}{{flow_schema=\"{schema}\",priority_level=\"exempt\"}} {count}\n")
        };
        let mut metrics = line("exempt", "70") + &line(READS, "12");
        let reads = Traffic::parse(&metrics).unwrap();
        assert_eq!((reads.requests, reads.writes), (12.0, 0.0));

        metrics += &line(WRITES, "1e+06");
        let all = Traffic::parse(&metrics).unwrap();
        assert_eq!((all.requests, all.writes), (1_000_012.0, 1e6));
    }
}
