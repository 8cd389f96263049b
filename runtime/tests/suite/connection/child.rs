//! Runs `Manager::infer` in a child process, which has only the environment that a test gives it.

use std::{env, fs, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;
use trimtab::Manager;

use super::gateway::Gateway;
use crate::world::{assert_mentions, capture_logs, logs};

/// The test below is also the child's `main`, when this variable is set.
const IS_CHILD: &str = "TRIMTAB_TEST_IS_CHILD";
const MAIN: &str = "connection::child::the_chosen_server_is_logged_without_credentials";

pub(super) const CONNECTED: &str = "connected, in the namespace shop";

/// The child's home and working directory.
pub(super) struct Home(TempDir);

impl Home {
    /// It holds the gateway's certificate authority.
    pub(super) fn new(gateway: &Gateway) -> Self {
        let home = Self(TempDir::new().unwrap());
        home.write("ca.crt", gateway.authority());
        home
    }

    pub(super) fn write(&self, name: &str, content: impl ToString) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
    }

    pub(super) fn kubeconfig(&self, server: &str) -> Value {
        let authority = self.0.path().join("ca.crt");
        let cluster = json!({"server": server, "certificate-authority": authority});
        let context = json!({"cluster": "c", "user": "u", "namespace": "shop"});
        json!({
            "current-context": "x",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": "first"}}],
            "contexts": [{"name": "x", "context": context}],
        })
    }

    /// What the child has logged, and how it has fared.
    pub(super) async fn infer(&self, variables: &[(&str, &str)]) -> String {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args([MAIN, "--exact", "--nocapture"])
            .current_dir(self.0.path())
            .env_clear()
            .env("HOME", self.0.path())
            .env(IS_CHILD, "1")
            .envs(variables.iter().copied());
        let output = tokio::task::spawn_blocking(move || command.output());
        let output = output.await.unwrap().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

async fn infer_and_connect() -> String {
    let client = match Manager::infer().await {
        Ok(manager) => manager.client(),
        Err(error) => return format!("{:?}: {error}", error.kind()),
    };
    // Nothing may leave the machine, not even the lookup of a name.
    if !logs().contains("127.0.0.1") {
        return "neither the server nor a proxy is on loopback".to_owned();
    }
    client.apiserver_version().await.unwrap();
    format!("connected, in the namespace {}", client.default_namespace())
}

#[tokio::test]
async fn the_chosen_server_is_logged_without_credentials() {
    if env::var_os(IS_CHILD).is_some() {
        capture_logs();
        let outcome = infer_and_connect().await;
        println!("{}{outcome}", logs());
        return;
    }
    let gateway = Gateway::start().await;
    let home = Home::new(&gateway);
    let server = format!("https://me:hunter2@{}", gateway.address);
    home.write("config", home.kubeconfig(&server));
    let output = home.infer(&[("KUBECONFIG", "config")]).await;
    let logged = format!("server=\"{}\"", gateway.address);
    assert_mentions(&output, &[&logged, CONNECTED]);
    assert!(!output.contains("hunter2"), "{output}");
}
