//! A loopback server that lists and watches generated pods or custom resources, far more of them
//! and far faster than etcd could.
//!
//! It keeps one `resourceVersion` for each object and writes the object on demand. As
//! kube-apiserver does, it sends pods as protobuf to a client that asks for that first, and custom
//! resources only as JSON. It differs in ways that matter to a comparison: it has no TLS and no
//! compression, it lists in order of creation, and its protobuf is slower to write than its JSON.

mod json;
mod protobuf;
mod replies;
mod routes;
mod served;
mod state;
#[cfg(test)]
mod tests;
mod writer;

use std::convert::Infallible;
use std::fs;
use std::future::ready;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::protobuf::Protobuf;
use self::served::Served;
use self::state::{Encoded, Shared, State};
use crate::pods::Shape;

/// Stops serving when dropped.
pub(crate) struct Source {
    shared: Arc<Shared>,
    kubeconfig: NamedTempFile,
    _server: JoinSet<()>,
}

impl Source {
    pub(crate) async fn start(shape: Shape, pods: u64) -> Result<Self> {
        Self::of(Served::Pods(shape), pods, Encoded::new()).await
    }

    /// Like [`start`](Self::start), but first encodes every pod as protobuf and keeps that, so that
    /// a subject does not wait for the encoding.
    pub(crate) async fn encoded_ahead(shape: Shape, pods: u64) -> Result<Self> {
        let mut protobuf = Protobuf::new(shape, Arc::default());
        let snapshot = State::new(pods).snapshot();
        let mut encoded = Encoded::new();
        for change in snapshot.added(0..snapshot.versions.len()) {
            encoded.insert(change.version, protobuf.message(&change));
        }
        Self::of(Served::Pods(shape), pods, encoded).await
    }

    pub(crate) async fn of_databases(count: u64) -> Result<Self> {
        Self::of(Served::Databases, count, Encoded::new()).await
    }

    async fn of(served: Served, count: u64, encoded: Encoded) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let kubeconfig = NamedTempFile::with_prefix("trimtab-bench-")?;
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "source", "cluster": { "server": format!("http://{}", listener.local_addr()?) } }],
            "users": [{ "name": "source", "user": {} }],
            "contexts": [{ "name": "source", "context": { "cluster": "source", "user": "source" } }],
            "current-context": "source",
        });
        fs::write(&kubeconfig, document.to_string())?;

        let shared = Arc::new(Shared {
            served,
            encoded: Arc::new(encoded),
            state: Mutex::new(State::new(count)),
            changed: Notify::new(),
        });
        let mut server = JoinSet::new();
        server.spawn(serve(listener, shared.clone()));
        Ok(Self {
            shared,
            kubeconfig,
            _server: server,
        })
    }

    pub(crate) fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// Adds a pod and returns its key. A subject that has cached it has seen every earlier change
    /// too.
    pub(crate) fn create(&self) -> String {
        self.shared.served.key(self.change(State::create))
    }

    /// Changes the pod at this place among the present ones, oldest first, wrapping round.
    pub(crate) fn update(&self, place: u64) {
        self.change(|state| state.update(place));
    }

    pub(crate) fn delete_oldest(&self) {
        self.change(State::delete_oldest);
    }

    /// Ends every watch with a 410, and waits until someone has listed again and is watching from
    /// there.
    pub(crate) async fn force_relist(&self) -> Result<()> {
        self.await_watcher().await?;
        self.change(State::compact);
        self.await_watcher().await
    }

    async fn await_watcher(&self) -> Result<()> {
        let watched = async {
            while !self.shared.state.lock().watched {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_secs(600), watched)
            .await
            .context("the subject did not start to watch")
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.shared.state.lock());
        self.shared.changed.notify_waiters();
        outcome
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        // Nagle's algorithm would hold back single events, and show up as the subject's latency.
        let _ = socket.set_nodelay(true);
        let shared = shared.clone();
        let service = service_fn(move |request| {
            ready(Ok::<_, Infallible>(routes::answer(&shared, &request)))
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        while connections.try_join_next().is_some() {}
    }
}
