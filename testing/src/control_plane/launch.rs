//! The command lines of the programs, and the order in which they come up.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use kube::Client;
use serde_json::json;

use super::access::{self, Access};
use super::processes::Processes;

pub(super) const API_SERVER: &str = "kube-apiserver";

/// A port is free when we pick it, but anyone may take it before the program binds it.
const PORT_ATTEMPTS: u32 = 5;

/// kube-apiserver makes this pair before it reads its other keys, and keeps it across restarts. So
/// the key can also sign service account tokens, and we need no means of making one.
const CERTIFICATE: &str = "certs/apiserver.crt";
const KEY: &str = "certs/apiserver.key";

/// The loopback ports of one control plane.
pub(super) struct Ports {
    pub(super) etcd: u16,
    etcd_peer: u16,
    api_server: u16,
}

/// The processes of one control plane, and what it takes to start its API server again.
pub(super) struct Servers {
    pub(super) processes: Processes,
    api_server: PathBuf,
    api_port: u16,
    etcd_url: String,
}

impl Servers {
    pub(super) async fn start(etcd: &Path, api_server: &Path) -> io::Result<(Self, Access)> {
        retry_taken_ports(|| async { Self::start_on(etcd, api_server, free_ports()?).await }).await
    }

    pub(super) async fn start_on(
        etcd: &Path,
        api_server: &Path,
        ports: Ports,
    ) -> io::Result<(Self, Access)> {
        let servers = Self {
            processes: Processes::new()?,
            api_server: api_server.to_owned(),
            api_port: ports.api_server,
            etcd_url: format!("http://127.0.0.1:{}", ports.etcd),
        };
        servers.start_etcd(etcd, ports.etcd_peer).await?;

        let folder = servers.processes.folder();
        let token = access::secret()?;
        fs::write(
            folder.join("tokens.csv"),
            format!("{token},admin,admin,system:masters\n"),
        )?;
        servers.spawn_api_server()?;

        // The key is written second, so by then the certificate is whole.
        let has_key = || async { fs::metadata(folder.join(KEY)) };
        servers
            .processes
            .wait_until(API_SERVER, "write its certificate", has_key)
            .await?;
        let cluster = json!({
            "server": format!("https://127.0.0.1:{}", ports.api_server),
            "certificate-authority": folder.join(CERTIFICATE).to_string_lossy(),
        });
        let access = Access::create(
            folder.join("kubeconfig"),
            cluster,
            json!({ "token": token }),
        )
        .await?;
        servers.wait_until_ready(&access).await?;
        Ok((servers, access))
    }

    pub(super) async fn restart_api_server(&self, access: &Access) -> io::Result<()> {
        retry_taken_ports(|| async {
            self.spawn_api_server()?;
            self.wait_until_ready(access).await
        })
        .await
    }

    /// Starts a program that is a client of the API server.
    pub(super) async fn start_component(
        &self,
        name: &'static str,
        program: &Path,
        access: &Access,
        flags: &[&str],
    ) -> io::Result<()> {
        let mut command = Command::new(program);
        // Without an election it has no lease to lose, and so survives `kill_api_server`.
        command
            .args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"])
            .arg(&access.kubeconfig)
            .args(flags);
        self.processes.spawn(name, &mut command)?;
        self.processes.wait_for_log(name, "Starting").await
    }

    async fn start_etcd(&self, program: &Path, peer_port: u16) -> io::Result<()> {
        let peer_url = format!("http://127.0.0.1:{peer_port}");
        let mut command = Command::new(program);
        // etcd refuses to start if an ETCD_* variable of the environment repeats a flag.
        command
            .env_clear()
            .args([
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                "--quota-backend-bytes=8589934592",
            ])
            .args([
                format!("--listen-client-urls={}", self.etcd_url),
                format!("--advertise-client-urls={}", self.etcd_url),
                format!("--listen-peer-urls={peer_url}"),
                format!("--initial-advertise-peer-urls={peer_url}"),
                format!("--initial-cluster=default={peer_url}"),
            ]);
        self.processes.spawn("etcd", &mut command)?;
        // An answer on the port would not prove that the etcd behind it is ours.
        self.processes
            .wait_for_log("etcd", "ready to serve client requests")
            .await
    }

    fn spawn_api_server(&self) -> io::Result<()> {
        let mut command = Command::new(&self.api_server);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            // A loopback address is not valid in the endpoints of the `kubernetes` Service.
            "--endpoint-reconciler-type=none",
            // Nothing here creates the default service account that this plugin wants for every
            // Pod.
            "--disable-admission-plugins=ServiceAccount",
        ]);
        command.args([
            format!("--secure-port={}", self.api_port),
            format!("--etcd-servers={}", self.etcd_url),
            format!("--service-account-key-file={KEY}"),
            format!("--service-account-signing-key-file={KEY}"),
        ]);
        self.processes.spawn(API_SERVER, &mut command)
    }

    async fn wait_until_ready(&self, access: &Access) -> io::Result<()> {
        // The client's own retries would back off for far longer than we poll.
        let mut config = access.config.clone();
        config.default_retry = false;
        let client = Client::try_from(config).map_err(io::Error::other)?;
        let ready = || async {
            // The default namespace is created in the background, and readiness does not wait for
            // it.
            for path in ["/readyz", "/api/v1/namespaces/default"] {
                let request = http::Request::get(path)
                    .body(Vec::new())
                    .map_err(io::Error::other)?;
                client
                    .request_text(request)
                    .await
                    .map_err(io::Error::other)?;
            }
            Ok(())
        };
        self.processes
            .wait_until(API_SERVER, "become ready", ready)
            .await
    }
}

/// Repeats `attempt` while it fails because a port is in use, up to [`PORT_ATTEMPTS`] times.
async fn retry_taken_ports<T, F: Future<Output = io::Result<T>>>(
    attempt: impl Fn() -> F,
) -> io::Result<T> {
    for _ in 1..PORT_ATTEMPTS {
        match attempt().await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                tokio::time::sleep(Duration::from_secs(1)).await
            }
            outcome => return outcome,
        }
    }
    attempt().await
}

/// All three are bound at once, so that they differ.
pub(super) fn free_ports() -> io::Result<Ports> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let etcd = bind()?;
    let etcd_peer = bind()?;
    let api_server = bind()?;
    Ok(Ports {
        etcd: etcd.local_addr()?.port(),
        etcd_peer: etcd_peer.local_addr()?.port(),
        api_server: api_server.local_addr()?.port(),
    })
}
