//! Credentials from an exec plugin that stop working.

use std::fs;

use futures::future::join_all;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::Config;
use serde_json::{Value, from_value, json};
use tempfile::TempDir;
use tokio::time::{self, Instant};
use trimtab::{LeaderElection, Manager};
use trimtab_testing::{Fault, TestManager};

use super::{
    create,
    gateway::{Gateway, Identity, Visit},
    healthz,
};
use crate::world::{assert_mentions, seconds, until};

/// Counts its runs, waits while the file `hold` exists, and fails if the file `fail` does.
const SCRIPT: &str = r#"cd "$1" && printf . >>runs
while [ -e hold ]; do sleep 0.1; done
cat credential && [ ! -e fail ]"#;

struct Plugin(TempDir);

impl Plugin {
    /// It gives the token `first`.
    fn new() -> Self {
        let plugin = Self(TempDir::new().unwrap());
        plugin.give(json!({"token": "first"}));
        plugin
    }

    fn write(&self, name: &str, content: impl ToString) {
        fs::write(self.0.path().join(name), content.to_string()).unwrap();
    }

    fn give(&self, status: Value) {
        self.write("credential", json!({"status": status}));
    }

    fn give_certificate(&self, identity: &Identity, expires: Option<&str>) {
        self.give(json!({
            "clientCertificateData": identity.certificate,
            "clientKeyData": identity.key,
            "expirationTimestamp": expires,
        }));
    }

    fn runs(&self) -> u64 {
        fs::metadata(self.0.path().join("runs")).unwrap().len()
    }

    fn config(&self, gateway: &Gateway) -> Config {
        let args = json!(["-c", SCRIPT, "plugin", self.0.path()]);
        let exec = json!({"command": "sh", "args": args, "interactiveMode": "Never"});
        let mut config = gateway.config();
        config.auth_info = from_value(json!({"exec": exec})).unwrap();
        config
    }

    fn manager(&self, gateway: &Gateway) -> Manager {
        Manager::from_config(self.config(gateway)).unwrap()
    }
}

#[tokio::test]
async fn a_revoked_token_is_replaced_once_for_all_requests_and_each_write_lands_once() {
    let gateway = Gateway::start().await;
    let plugin = Plugin::new();
    let client = plugin.manager(&gateway).client();
    let runs_for_a_client = plugin.runs();
    create(&client, "before").await.unwrap();

    gateway.accept_token("second");
    plugin.give(json!({"token": "second"}));
    let names: Vec<_> = (0..20).map(|n| format!("after-{n}")).collect();
    for result in join_all(names.iter().map(|name| create(&client, name))).await {
        result.unwrap();
    }
    assert_eq!(gateway.cluster.requests().len(), 21);
    assert_eq!(plugin.runs(), 2 * runs_for_a_client);
}

#[tokio::test]
async fn a_leader_keeps_the_lease_when_its_token_is_revoked() {
    let gateway = Gateway::start().await;
    let plugin = Plugin::new();
    let manager = plugin.manager(&gateway);
    let manager = TestManager::start(manager.leader_election(LeaderElection::new("lock")));
    let lease = || gateway.cluster.get::<Lease>("default", "lock");
    until("it leads", async || lease().is_some()).await;

    plugin.give(json!({"token": "second"}));
    gateway.accept_token("second");
    let before = lease();
    until("it has renewed", async || lease() != before).await;
    manager.stop().await.unwrap();
}

#[tokio::test]
async fn a_write_that_may_have_happened_is_not_sent_again() {
    let gateway = Gateway::start().await;
    let client = Plugin::new().manager(&gateway).client();
    for (name, fault) in [("a", Fault::ActThenStatus(503)), ("b", Fault::LoseReply)] {
        let link = gateway.cluster.link("gateway");
        link.clear_faults();
        link.intercept(move |_| Some(fault));
        create(&client, name).await.unwrap_err();
    }
    assert_eq!(gateway.visits().len(), 2);
}

#[tokio::test]
async fn a_certificate_that_the_plugin_said_would_expire_is_not_used_afterwards() {
    let gateway = Gateway::start().await;
    let plugin = Plugin::new();
    plugin.give_certificate(&gateway.issue(3000), Some("2000-01-01T00:00:00Z"));
    let client = plugin.manager(&gateway).client();

    let renewed = gateway.issue(3000);
    plugin.give_certificate(&renewed, Some("3000-01-01T00:00:00Z"));
    create(&client, "a").await.unwrap();
    assert_eq!(gateway.visits()[0].certificate, Some(renewed.certificate));
}

#[tokio::test]
async fn a_certificate_that_is_refused_in_the_handshake_is_replaced() {
    let gateway = Gateway::start().await;
    let plugin = Plugin::new();
    plugin.give_certificate(&gateway.issue(2000), None);
    let client = plugin.manager(&gateway).client();

    plugin.give_certificate(&gateway.issue(3000), None);
    create(&client, "a").await.unwrap_err();
    until("a write passes", async || {
        create(&client, "a").await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn a_plugin_that_does_not_help_is_run_seldom_and_then_the_liveness_probe_fails() {
    let gateway = Gateway::start().await;
    let plugin = Plugin::new();
    let manager = plugin.manager(&gateway);
    let runs_for_a_client = plugin.runs();
    gateway.accept_token("second");

    let start = Instant::now();
    for _ in 0..50 {
        assert_mentions(create(&manager.client(), "a").await.unwrap_err(), &["401"]);
    }
    let rebuilds = plugin.runs() / runs_for_a_client - 1;
    assert!((1..=1 + start.elapsed().as_secs()).contains(&rebuilds));

    plugin.write("fail", "");
    for _ in 0..4 {
        time::pause();
        time::advance(seconds(31)).await;
        time::resume();
        create(&manager.client(), "a").await.unwrap_err();
    }
    let (code, reason) = healthz(&manager.endpoints()).await;
    assert_eq!(code, 503);
    assert_mentions(reason, &["accepted no credentials"]);
}

/// The runtime has one thread, so this also shows that the plugin does not block it.
#[tokio::test]
async fn a_write_that_waits_for_the_plugin_is_not_sent_once_the_lease_is_gone() {
    let gateway = Gateway::start().await;
    let plugin = Plugin::new();
    let manager = plugin.manager(&gateway);
    let client = manager.client();
    let manager = TestManager::start(manager.leader_election(LeaderElection::new("lock")));
    let lease = || gateway.cluster.get::<Lease>("default", "lock");
    until("it leads", async || lease().is_some()).await;

    plugin.write("hold", "");
    plugin.give(json!({"token": "second"}));
    gateway.accept_token("second");
    let write = tokio::spawn(async move { create(&client, "late").await });
    let is_the_write = |visit: &Visit| visit.path.ends_with("/configmaps");
    until("it is refused", async || {
        gateway.visits().iter().any(is_the_write)
    })
    .await;
    manager.stop().await.unwrap();

    fs::remove_file(plugin.0.path().join("hold")).unwrap();
    assert_mentions(
        write.await.unwrap().unwrap_err(),
        &["no longer holds the lease"],
    );
    assert!(gateway.cluster.list::<ConfigMap>().is_empty());
}

#[tokio::test]
async fn the_output_of_a_plugin_that_fails_is_in_no_error() {
    let gateway = Gateway::start().await;
    let plugin = Plugin::new();
    let error = || {
        Manager::from_config(plugin.config(&gateway))
            .unwrap_err()
            .to_string()
    };

    plugin.write("credential", r#"{"status": "hunter2"}"#);
    let unparsed = error();
    assert_mentions(&unparsed, &["not an ExecCredential"]);
    plugin.write("fail", "");
    let failed = error();
    assert_mentions(&failed, &["the exec plugin sh failed"]);
    assert!(!unparsed.contains("hunter2") && !failed.contains("hunter2"));
}

#[tokio::test]
async fn a_token_that_cannot_be_a_header_is_an_error() {
    let mut config = Gateway::start().await.config();
    config.auth_info.token = Some("first\n".into());
    let error = Manager::from_config(config).unwrap_err();
    assert_mentions(error, &["cannot make a client"]);
}
