//! Accepts connections, and bounds their number.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
    task::{AbortHandle, JoinSet},
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};

use super::{
    body::LARGE_BODIES,
    connection::{self, Shared, Stage},
};
use crate::webhook::certificates::crypto;
use crate::{
    error::{Error, Result},
    webhook::{certificates::Current, router::Router},
};

/// One more closes the oldest that has sent no request, or else the oldest.
const MOST_CONNECTIONS: usize = 512;

pub(crate) fn bind(address: &str) -> Result<TcpListener> {
    let bind = || {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener)
    };
    bind()
        .map_err(|error| Error::config(format!("cannot serve the webhooks on {address}: {error}")))
}

pub(crate) struct Server {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Open {
    task: AbortHandle,
    has_asked: Arc<AtomicBool>,
}

impl Server {
    pub(crate) fn new(
        listener: TcpListener,
        router: Arc<Router>,
        certificate: Arc<Current>,
        stage: watch::Receiver<Stage>,
    ) -> Result<Self> {
        let mut config = ServerConfig::builder_with_provider(Arc::new(crypto()))
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::config(format!("cannot set up TLS: {error}")))?
            .with_no_client_auth()
            .with_cert_resolver(certificate);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        let shared = Shared {
            acceptor: TlsAcceptor::from(Arc::new(config)),
            router,
            large_bodies: Semaphore::new(LARGE_BODIES),
            stage,
        };
        Ok(Self {
            listener,
            shared: Arc::new(shared),
        })
    }

    /// Ends when the stage is `Closing` and the requests in flight have their replies.
    pub(crate) async fn run(self) {
        let Self { listener, shared } = self;
        let mut stage = shared.stage.clone();
        let mut tasks = JoinSet::new();
        // Oldest first.
        let mut open = VecDeque::<Open>::new();
        loop {
            let is_closing = async {
                stage
                    .wait_for(|stage| *stage == Stage::Closing)
                    .await
                    .is_ok()
            };
            let accepted = tokio::select! {
                biased;
                _ = is_closing => break,
                accepted = listener.accept() => accepted,
            };
            let stream = match accepted {
                Ok((stream, _)) => stream,
                Err(error) => {
                    // Most likely the process is out of file descriptors, which spinning would not fix.
                    tracing::warn!(%error, "cannot accept a connection to the webhooks");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            while tasks.try_join_next().is_some() {}
            open.retain(|connection| !connection.task.is_finished());
            if open.len() >= MOST_CONNECTIONS {
                let silent = open
                    .iter()
                    .position(|connection| !connection.has_asked.load(SeqCst));
                if let Some(evicted) = open.remove(silent.unwrap_or(0)) {
                    evicted.task.abort();
                }
            }
            let has_asked = Arc::new(AtomicBool::new(false));
            let task = tasks.spawn(connection::serve(stream, shared.clone(), has_asked.clone()));
            open.push_back(Open { task, has_asked });
        }
        drop(listener);
        while tasks.join_next().await.is_some() {}
    }
}
