//! The cluster on a loopback socket, for `kubectl` and other programs.

use std::{io::Write, net::Ipv4Addr, path::Path, time::Duration};

use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};

use super::{FakeCluster, Link};
use crate::{Error, Result};

/// A [`FakeCluster`] that is being served over HTTP. Dropping it closes the port and every
/// connection.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Served {
    url: String,
    task: JoinHandle<()>,
}

impl FakeCluster {
    /// Serves the cluster on `127.0.0.1`, without TLS or authentication. Port 0 takes a free one.
    ///
    /// Requests come through the link `served`, so faults can be injected there. Use a running
    /// clock: a paused one jumps ahead whenever the runtime waits for a socket.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let served = trimtab_testing::FakeCluster::new().serve(0).await?;
    /// let client = kube::Client::try_from(kube::Config::new(served.url().parse()?))?;
    /// assert_eq!(client.apiserver_version().await?.major, "1");
    /// # Ok(()) }
    /// ```
    pub async fn serve(&self, port: u16) -> Result<Served> {
        let failed = |source| Error::Io {
            action: format!("listen on 127.0.0.1:{port}"),
            source,
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(failed)?;
        let url = format!("http://{}", listener.local_addr().map_err(failed)?);
        Ok(Served {
            url,
            task: tokio::spawn(accept(listener, self.link("served"))),
        })
    }
}

async fn accept(listener: TcpListener, link: Link) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                // Watch events are small, and must not wait for more to fill a packet.
                let _ = socket.set_nodelay(true);
                let service = TowerToHyperService::new(link.clone());
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
            Err(error) => {
                // Most likely the process is out of file descriptors, which trying again at once
                // would not fix.
                tracing::warn!(%error, "the fake API server cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        // Forget the connections that have ended.
        while connections.try_join_next().is_some() {}
    }
}

impl Served {
    /// Such as `http://127.0.0.1:41234`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Writes a kubeconfig for this server, replacing the file. Nobody can see it half written.
    ///
    /// A symbolic link or a named pipe is written through, and a pipe makes this wait for its reader.
    pub fn write_kubeconfig(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let config = format!(
            "apiVersion: v1
kind: Config
current-context: trimtab-fake
clusters:
- name: trimtab-fake
  cluster:
    server: {}
users:
- name: trimtab-fake
  user: {{}}
contexts:
- name: trimtab-fake
  context:
    cluster: trimtab-fake
    user: trimtab-fake
    namespace: default
",
            self.url
        );
        let write = || {
            // A link, a pipe or a device leads somewhere, and must stay.
            if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
                return std::fs::write(path, &config);
            }
            let folder = path
                .parent()
                .filter(|folder| !folder.as_os_str().is_empty());
            let mut file = tempfile::NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
            file.write_all(config.as_bytes())?;
            file.persist(path)?;
            Ok(())
        };
        write().map_err(|source| Error::Io {
            action: format!("write {}", path.display()),
            source,
        })
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.task.abort();
    }
}
