//! The three forms in which a server is handed out: a kubeconfig file, a `Config` and a `Client`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};

pub(super) struct Access {
    pub(super) kubeconfig: PathBuf,
    pub(super) config: Config,
    pub(super) client: Client,
}

impl Access {
    /// Writes a kubeconfig with one `cluster` and one `user`, and reads it back so that all three
    /// forms agree.
    pub(super) async fn create(
        kubeconfig: PathBuf,
        cluster: Value,
        user: Value,
    ) -> io::Result<Self> {
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "test", "user": user }],
            "contexts": [{
                "name": "test",
                "context": { "cluster": "test", "user": "test", "namespace": "default" },
            }],
            "current-context": "test",
        });
        fs::write(&kubeconfig, format!("{document:#}\n"))?;
        let parsed = Kubeconfig::read_from(&kubeconfig).map_err(io::Error::other)?;
        let mut config = Config::from_custom_kubeconfig(parsed, &KubeConfigOptions::default())
            .await
            .map_err(io::Error::other)?;
        // `kube` takes HTTPS_PROXY from the environment, but no proxy can reach our loopback.
        config.proxy_url = None;
        let client = Client::try_from(config.clone()).map_err(io::Error::other)?;
        Ok(Self {
            kubeconfig,
            config,
            client,
        })
    }
}

/// 128 bits from the operating system, in hex. Other users of the machine can reach a loopback
/// port.
pub(super) fn secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
